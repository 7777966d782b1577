"""A figure as the files that users get."""

import io
from typing import NamedTuple

from orthoray.report.rendering.lettering import choose_fonts
from orthoray.report.rendering.plotting import Plot

_DPI = 150


class RenderedPlot(NamedTuple):
    name: str
    title: str
    caption: str
    position: int
    width: int
    """Its width on the page, in pixels."""
    png: bytes
    pdf: bytes


def rendered(plot: Plot) -> RenderedPlot:
    figure = plot.figure
    caption = plot.caption + choose_fonts(figure)
    # While a figure has a layout engine, each save draws it twice. So it is laid out once.
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    figure.set_layout_engine(None)
    pdf = io.BytesIO()
    # Without a date, the same figure is the same file.
    figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    width = round(100 * figure.get_figwidth())
    return RenderedPlot(
        plot.name, plot.title, caption, plot.position, width, png.getvalue(), pdf.getvalue()
    )
