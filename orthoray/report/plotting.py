"""What the figures share. Series differ in marker and dash as well as in colour. The colours are
Okabe and Ito's, so that they can be told apart in print and by the colour-blind."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

from orthoray.results.analysis import METRIC_NAMES, baseline_title, shortened

if TYPE_CHECKING:  # matplotlib takes a second to import, and a run may have nothing to draw.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", "--", "-.", ":")
MOST_PANELS = 16


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: "Figure"


def style_of(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "markersize": 4,
    }


def new_panels(
    titles: Sequence[str], x: str, y: str, height: float = 2.5, columns: int = 2
) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(4.2 + 2.2 * columns, 0.7 + height * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set(xlabel=x, ylabel=y)
        wrapped = fill(title, 60 if columns == 1 else 40, break_on_hyphens=False)
        panel.set_title(wrapped, fontsize=11, y=1)  # Without y, each draw searches for a place.
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
        panel.set_axisbelow(True)
    return figure, panels


def in_legend(name: object) -> dict[str, Any]:
    """Return the options that give a line its name in `add_legend`.

    Matplotlib's own `label` would hide a name that starts with an underscore.
    """
    return {"gid": str(name)}


def add_legend(figure: "Figure") -> None:
    lines = (line for panel in figure.axes for line in panel.get_lines())
    shown = {name: line for line in lines if (name := line.get_gid())}
    columns = max(1, min(6, 95 // (8 + max(map(cell_len, shown), default=0))))
    figure.set_figheight(figure.get_figheight() + 0.22 * ((len(shown) - 1) // columns))
    if shown:
        figure.legend(
            shown.values(), list(shown), loc="outside lower center", ncols=columns, frameon=False
        )


def panel_rows(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows by their panel's title: an objective, on a treebank if there are several."""
    return dict(list(rows.groupby(_panel_titles(rows), sort=False))[:MOST_PANELS])


def _panel_titles(rows: pd.DataFrame) -> pd.Series:
    return rows["objective"] + (" on " + rows["treebank"] if rows["treebank"].nunique() > 1 else "")


def panels_left_out(rows: pd.DataFrame) -> str:
    return shortened(MOST_PANELS, _panel_titles(rows).nunique(), "panels")


def axis_name(metric: str) -> str:
    return {"spearman": "Spearman's ρ", "dims": "Dimensions"}.get(
        metric
    ) or f"{METRIC_NAMES[metric]} (%)"


def draw_curve(
    panel: "Axes", x: pd.Series, rows: pd.DataFrame, label: str, style: dict[str, Any]
) -> None:
    """Draw means with their intervals, or else with one standard deviation over seeds."""
    mean, std = rows["mean"], rows["std"]
    band = x, rows["ci_low"].fillna(mean - std), rows["ci_high"].fillna(mean + std)
    panel.plot(x, mean, **in_legend(label), **style)
    panel.fill_between(*band, color=style["color"], alpha=0.1, lw=0)
    if len(rows) == 1:
        panel.vlines(*band, color=style["color"])


def band_caption(rows: pd.DataFrame) -> str:
    known, seeds = rows["ci_low"].notna(), "one standard deviation over seeds"
    if not known.any():
        return f"The band is {seeds}."
    return "The band is a 95% interval over sentences" + (
        "." if known.all() else f", or else {seeds}."
    )


def draw_baseline(panel: "Axes", rows: pd.DataFrame, vertical: bool = False) -> None:
    if (known := rows.dropna(subset="baseline")).empty:
        return
    label = baseline_title(known["objective"].iloc[0])
    line = panel.axvline if vertical else panel.axhline
    line(known["baseline"].iloc[0], color="0.35", linestyle=(0, (1, 1)), **in_legend(label))


def curves(
    rows: pd.DataFrame, x: str, axis: str, series: Iterable[str], height: float = 2.5
) -> "Figure":
    """Return panels with a curve for each series in the rows. Styles go in `series`' order."""
    by_panel, styles = panel_rows(rows), {name: style_of(i) for i, name in enumerate(series)}
    figure, panels = new_panels(list(by_panel), axis, "", height)
    for own, panel in zip(by_panel.values(), panels, strict=True):
        for name, line in own.groupby("series", sort=False):
            line = line.sort_values(x)
            draw_curve(panel, line[x], line, str(name), styles[str(name)])
        draw_baseline(panel, own)
        panel.set_ylabel(axis_name(own["metric"].iloc[0]))
    add_legend(figure)
    return figure


def heat_map(
    values: pd.DataFrame,
    label: str,
    digits: int,
    bold: Sequence[Sequence[bool]] = (),
    limits: tuple[float, float] | None = None,
) -> "Figure":
    """Return the values as coloured cells, with their numbers where there is room."""
    from matplotlib.figure import Figure

    rows, columns = values.shape
    figure = Figure(
        figsize=(min(10, 3.4 + 0.62 * columns), 1.4 + 0.32 * rows), layout="constrained"
    )
    panel = figure.add_subplot()
    image = panel.imshow(values.to_numpy(float), cmap="cividis", aspect="auto", clim=limits)
    slanted = max(map(len, values.columns)) > 5
    panel.set_xticks(
        range(columns), values.columns, rotation=35 * slanted, ha="right" if slanted else "center"
    )
    panel.set_yticks(range(rows), values.index)
    for (row, column), value in np.ndenumerate(values.to_numpy(float)):
        if columns <= 14 and not np.isnan(value):
            style = {
                "color": "black" if np.asarray(image.norm(value)) > 0.55 else "white",
                "fontsize": 8,
            }
            weight = "bold" if bold and bold[row][column] else "normal"
            panel.text(
                column, row, f"{value:.{digits}f}", style, weight=weight, ha="center", va="center"
            )
    figure.colorbar(image, label=label)
    return figure
