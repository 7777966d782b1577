"""Writing the tests' CSV files, tables/, figures/ and the self-contained report.html."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader

from orthoray.output.derived import DerivedFiles
from orthoray.report.arcs import draw_tree
from orthoray.report.contents import all_findings, all_plots
from orthoray.report.rendering.images import RenderedPlot, rendered
from orthoray.report.rendering.latex import latex_table
from orthoray.report.rendering.table import Table
from orthoray.report.sections.cautions import cautions
from orthoray.report.sections.trees import example_trees
from orthoray.results.analysis import Analysis
from orthoray.results.layer_tests import LAYER_COMPARISONS, layer_tests
from orthoray.results.paired_tests import COMPARISONS, paired_tests
from orthoray.results.similarity import similarities

_TEMPLATES = Environment(loader=PackageLoader("orthoray.report", "rendering"), autoescape=True)
_TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()


def write_page(analysis: Analysis, tables: list[Table]) -> list[Path]:
    """Write all of these files, and return their paths."""
    contents: dict[str, str | bytes] = {
        "comparisons.csv": paired_tests(analysis)[COMPARISONS].to_csv(index=False),
        "layer_comparisons.csv": layer_tests(analysis)[LAYER_COMPARISONS].to_csv(index=False),
        "similarity.csv": similarities(analysis).to_csv(index=False),
    }
    for table in tables:
        contents[f"tables/{table.name}.csv"] = table.csv()
        contents[f"tables/{table.name}.tex"] = latex_table(table)

    plots = [rendered(plot) for plot in all_plots(analysis)]
    for plot in plots:
        contents[f"figures/{plot.name}.pdf"] = plot.pdf
        contents[f"figures/{plot.name}.png"] = plot.png

    examples = example_trees(analysis)
    trees = [draw_tree(tree.words, tree.predicted, tree.directed, tree.gold) for tree in examples]
    contents |= {f"figures/tree_{number}.svg": tree for number, tree in enumerate(trees, 1)}

    sections: list[Table | RenderedPlot] = [*(t for t in tables if t.is_on_page), *plots]
    contents["report.html"] = _TEMPLATES.get_template("report.html.j2").render(
        analysis=analysis,
        findings=list(all_findings(analysis)),
        cautions=list(cautions(analysis)),
        sections=sorted(sections, key=lambda section: section.position),
        trees=trees,
        parser=examples[0].probe if examples else "",
    )
    return DerivedFiles(analysis.folder.guarded).write(contents)
