"""TEMPORARY: import these from report.rendering."""

from orthoray.report.rendering.plotting import *  # noqa: F403
