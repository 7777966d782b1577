"""Writing tables/, figures/ and the self-contained report.html."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from orthoray.output.derived import DerivedFiles
from orthoray.output.folder import OutputFolder
from orthoray.report.arcs import draw_tree
from orthoray.report.examples import examples
from orthoray.report.figures import all_plots
from orthoray.report.findings import cautions, findings
from orthoray.report.lettering import choose_fonts
from orthoray.report.similarity import similarities
from orthoray.report.table import Table
from orthoray.results.analysis import Analysis
from orthoray.results.comparisons import comparisons

_SUFFIXES = "pdf", "png"
_METADATA = {"pdf": {"CreationDate": None}, "png": {}}
"""Without a date, the same figure is the same file."""
_OPENING = "comparison relative_depth training_steps languages transfer adapting".split()
_OPENING += "best_layers layers parsing by_edge_length by_relation".split()
_TEMPLATES = Environment(loader=PackageLoader("orthoray.report", "."), autoescape=True)


def preload() -> None:
    """Load the fonts and the file writers, as a first figure would."""
    figure = Figure(figsize=(1, 1))
    figure.add_subplot(yscale="log")
    for suffix in _SUFFIXES:
        figure.savefig(io.BytesIO(), format=suffix)


def _lay_out(figure: Figure) -> None:
    """Fix the figure's layout.

    Once for both files. While a figure has a layout engine, each save draws it twice.
    """
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    figure.set_layout_engine(None)


def _in_order(tables: list[Table], plots: list[dict[str, Any]]) -> list[Any]:
    """Return the page's sections: those of `_OPENING`, then the other tables, then the figures."""

    def rank(section: Any) -> int:
        name = section["name"] if isinstance(section, dict) else section.name
        stem = name.rstrip("_0123456789")
        return _OPENING.index(stem) if stem in _OPENING else len(_OPENING)

    return sorted([*tables, *plots], key=rank)


def write_page(analysis: Analysis, tables: list[Table]) -> list[Path]:
    """Write the tables, the figures and report.html, and return their paths."""
    contents: dict[str, str | bytes] = {
        "comparisons.csv": comparisons(analysis).to_csv(index=False),
        "similarity.csv": similarities(analysis).to_csv(index=False),
    }
    for table in tables:
        contents[f"tables/{table.name}.csv"] = table.csv()
        contents[f"tables/{table.name}.tex"] = table.latex()

    plots = []
    for plot in all_plots(analysis):
        plot = replace(plot, caption=plot.caption + choose_fonts(plot.figure))
        _lay_out(plot.figure)
        for suffix in _SUFFIXES:
            image = io.BytesIO()
            plot.figure.savefig(image, format=suffix, dpi=150, metadata=_METADATA[suffix])
            contents[f"figures/{plot.name}.{suffix}"] = image.getvalue()
        png, width = base64.b64encode(image.getvalue()).decode(), 100 * plot.figure.get_figwidth()
        plots.append(vars(plot) | {"png": png, "width": round(width)})

    shown = examples(analysis)
    trees = [draw_tree(e.words, e.predicted, e.directed, e.gold) for e in shown]
    contents |= {f"figures/tree_{number}.svg": tree for number, tree in enumerate(trees, 1)}
    contents["report.html"] = _TEMPLATES.get_template("report.html.j2").render(
        analysis=analysis,
        findings=list(findings(analysis)),
        cautions=list(cautions(analysis)),
        sections=_in_order([t for t in tables if not t.name.startswith("tree_")], plots),
        trees=trees,
        parser=f"{shown[0].probe} ({shown[0].solver} solver)" if shown else "",
    )
    return DerivedFiles(OutputFolder(analysis.results.folder).guarded).write(contents)
