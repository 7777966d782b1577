"""TEMPORARY: import these from report.rendering."""

from orthoray.report.rendering.numbers import interval_text as interval_text
from orthoray.report.rendering.numbers import mean_and_std as mean_and_std
from orthoray.report.rendering.table import Table as Table
