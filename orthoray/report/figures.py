"""TEMPORARY: import these from report.contents."""

from orthoray.report.contents import all_plots as all_plots
