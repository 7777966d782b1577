"""TEMPORARY: import these from report.rendering."""

from orthoray.report.rendering.lettering import choose_fonts as choose_fonts
