"""Drawing rows of an analysis's summary, with a panel for each objective and treebank."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from orthoray.report.rendering.plotting import (
    BASELINE_STYLE,
    MOST_PANELS,
    add_legend,
    draw_curve,
    in_legend,
    new_panels,
    style_of,
)
from orthoray.report.sections.wording import shortened
from orthoray.results.analysis import Analysis
from orthoray.results.metrics import axis_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def rows_by_panel(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows under their panel's title, for as many panels as a figure has room for."""
    return dict(list(rows.groupby(_panel_titles(rows), sort=False))[:MOST_PANELS])


def _panel_titles(rows: pd.DataFrame) -> pd.Series:
    if rows["treebank"].nunique() > 1:
        return rows["objective"] + " on " + rows["treebank"]
    return rows["objective"]


def panels_left_out(rows: pd.DataFrame) -> str:
    return shortened(MOST_PANELS, _panel_titles(rows).nunique(), "panels")


def score_axis(analysis: Analysis, rows: pd.DataFrame) -> str:
    """Return the label of an axis that shows these rows, which all have one metric."""
    metric = rows["metric"].iloc[0]
    return axis_title(metric, analysis.metric_titles.get(metric, metric))


def draw_baseline(panel: "Axes", rows: pd.DataFrame, vertical: bool = False) -> None:
    for row in rows.dropna(subset="baseline").head(1).to_dict("records"):
        draw_line = panel.axvline if vertical else panel.axhline
        draw_line(row["baseline"], **BASELINE_STYLE, **in_legend(row["baseline_title"]))
        panel.autoscale_view()  # Or a line just inside the margin would be hidden by the axis.


def curves(
    analysis: Analysis,
    rows: pd.DataFrame,
    x: str,
    x_label: str,
    series: Iterable[str],
    height: float = 2.5,
) -> "Figure":
    """Return panels with a curve for each value of the column `series`, styled in that order."""
    by_panel = rows_by_panel(rows)
    styles = {name: style_of(number) for number, name in enumerate(series)}
    figure, panels = new_panels(list(by_panel), x_label, "", height)
    for shown, panel in zip(by_panel.values(), panels, strict=True):
        for name, points in shown.groupby("series", sort=False):
            line = points.sort_values(x)
            draw_curve(panel, line[x], line, str(name), styles[str(name)])
        draw_baseline(panel, shown)
        panel.set_ylabel(score_axis(analysis, shown))
    add_legend(figure)
    return figure
