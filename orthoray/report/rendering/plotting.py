"""What the figures share.

Series differ in marker and dash as well as in colour. The colours are Okabe and Ito's, so that they
can be told apart in print and by the colour-blind.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

if TYPE_CHECKING:  # matplotlib takes a second to import, and a run may have nothing to draw.
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BASELINE_STYLE: dict[str, Any] = {"color": "0.35", "linestyle": (0, (1, 1))}
FULL_WIDTH = 8.6
"""The width of a figure with two columns of panels, in inches."""
MOST_PANELS = 16
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", "--", "-.", ":")
_MOST_NUMBERED_COLUMNS = 14


@dataclass(frozen=True)
class Plot:
    name: str
    """The stem of its files in figures/."""
    title: str
    caption: str
    figure: "Figure"
    position: int = 0
    """The number of the section that made it, by which the page is ordered."""


def style_of(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "markersize": 4,
    }


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def new_panels(
    titles: Sequence[str], x: str, y: str, height: float = 2.5, columns: int = 2
) -> tuple["Figure", list["Axes"]]:
    """Return a figure with a panel for each title. `x` and `y` are the labels of their axes."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = new_figure(4.2 + 2.2 * columns, 0.7 + height * rows)
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set(xlabel=x, ylabel=y)
        wrapped = fill(title, 60 if columns == 1 else 40, break_on_hyphens=False)
        panel.set_title(wrapped, fontsize=11, y=1)  # Without y, each draw searches for a position.
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
        panel.set_axisbelow(True)
    return figure, panels


def in_legend(name: object) -> dict[str, Any]:
    """Return the options that give a line its name in `add_legend`.

    Matplotlib's `label` would hide a name that starts with an underscore.
    """
    return {"gid": str(name)}


def add_legend(figure: "Figure") -> None:
    lines = (line for panel in figure.axes for line in panel.get_lines())
    shown = {name: line for line in lines if (name := line.get_gid())}
    if not shown:
        return
    columns = max(1, min(6, 95 // (8 + max(map(cell_len, shown)))))
    figure.set_figheight(figure.get_figheight() + 0.22 * ((len(shown) - 1) // columns))
    figure.legend(
        shown.values(), list(shown), loc="outside lower center", ncols=columns, frameon=False
    )


def draw_curve(
    panel: "Axes", x: pd.Series, rows: pd.DataFrame, label: str, style: dict[str, Any]
) -> None:
    """Draw means with their intervals, or else with one standard deviation over seeds."""
    mean = rows["mean"]
    low = rows["ci_low"].fillna(mean - rows["std"])
    high = rows["ci_high"].fillna(mean + rows["std"])
    panel.plot(x, mean, **in_legend(label), **style)
    panel.fill_between(x, low, high, color=style["color"], alpha=0.1, lw=0)
    if len(rows) == 1:
        panel.vlines(x, low, high, color=style["color"])


def band_sentence(rows: pd.DataFrame) -> str:
    """Return the sentence that explains the bands which `draw_curve` gives these rows."""
    has_interval = rows["ci_low"].notna()
    if has_interval.all():
        return "A band is a 95% interval over sentences."
    if has_interval.any():
        return "A band is a 95% interval over sentences, or else one standard deviation over seeds."
    return "A band is one standard deviation over seeds."


def heat_map(
    values: pd.DataFrame,
    label: str,
    digits: int,
    bold: Sequence[Sequence[bool]] = (),
    limits: tuple[float, float] | None = None,
) -> "Figure":
    """Return the values as coloured cells, with their numbers where there is room."""
    rows, columns = values.shape
    figure = new_figure(min(10, 3.4 + 0.62 * columns), 1.4 + 0.32 * rows)
    panel = figure.add_subplot()
    image = panel.imshow(values.to_numpy(float), cmap="cividis", aspect="auto", clim=limits)
    if max(map(len, values.columns)) > 5:
        panel.set_xticks(range(columns), values.columns, rotation=35, ha="right")
    else:
        panel.set_xticks(range(columns), values.columns)
    panel.set_yticks(range(rows), values.index)
    for (row, column), value in np.ndenumerate(values.to_numpy(float)):
        if columns <= _MOST_NUMBERED_COLUMNS and not np.isnan(value):
            style = {
                "color": "black" if np.asarray(image.norm(value)) > 0.55 else "white",
                "weight": "bold" if bold and bold[row][column] else "normal",
                "fontsize": 8,
            }
            panel.text(column, row, f"{value:.{digits}f}", style, ha="center", va="center")
    figure.colorbar(image, label=label)
    return figure
