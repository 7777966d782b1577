"""`python -m scripts.studies RUNS`: the docs' tables and figures, from the output folders in RUNS.

docs/development.md has the commands that fill them. A folder that is absent changes nothing.
"""

import re
import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Arc

import orthoray
from orthoray.api.publishing import publish
from orthoray.evaluation.trees import spanning_tree
from orthoray.output.folder import OutputFolder
from orthoray.report import findings, languages
from orthoray.report.plotting import COLOURS
from orthoray.report.table import interval_text
from orthoray.report.tables import all_tables
from orthoray.results.analysis import METRIC_NAMES, Analysis
from scripts.places import fill

DOCS = Path(__file__).parents[1] / "docs"
_FIGURES = {
    "models/figures/relative_depth.png": "models.png",
    "multilingual/figures/transfer_1.png": "transfer.png",
    "multilingual/figures/adapting_1.png": "adapting.png",
    "labels/figures/similarity_1.png": "similarity.png",
    "erase-bert/erasure.png": "erasure.png",
    "tutorial/figures/layers.png": "tutorial.png",
}
_WORDS = "The old farmer saw a cat in the garden".split()
_OFFSETS = {0: (0, -15), 2: (-8, -15), 6: (-8, -14)}
_HEADS = [2, 2, 3, -1, 5, 3, 8, 8, 3]


@cache
def _analysis(folder: Path) -> Analysis:
    return publish(OutputFolder(folder), force=True)


def _markdown(rows: list[list[str]]) -> str:
    header, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _table(
    name: str,
) -> Callable[[Path], str]:
    def text(folder: Path) -> str:
        table = next(own for own in all_tables(_analysis(folder)) if own.name == name)
        rows = [
            [
                row,
                *(
                    f"{c.text} <sub>{' '.join(c.note.split())}</sub>" if c.note else c.text
                    for c in cells
                ),
            ]
            for row, cells in table.grid.items()
        ]
        caption = re.sub(r" Underlined: .*? sentences\.", "", table.caption)  # Nothing is, here.
        return f"{_markdown([['', *table.columns], *rows])}\n\n{caption}"

    return text


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _labelled_trees(folder: Path) -> str:
    rows = _analysis(folder).summary.query("split == 'test' and family != 'A'")
    metrics = ["uuas", "uas", "las", "label_accuracy"]
    lines = [["", *(METRIC_NAMES[metric] for metric in metrics)]]
    for probe, own in rows.groupby("probe", sort=False):
        scores = (
            own[own["metric"].isin(metrics)].set_index("metric").loc[metrics].to_dict("records")
        )
        lines.append(
            [str(probe), *(f"{s['mean']:.1f} <sub>{interval_text(s, 1)}</sub>" for s in scores)]
        )
    usual = rows.groupby("metric")["baseline"].first()[metrics]
    lines.append(
        ["word order; the commonest label", *("" if pd.isna(v) else f"{v:.1f}" for v in usual)]
    )
    return _markdown(lines)


def _similarity(folder: Path) -> str:
    rows = _analysis(folder).results.similarity.query("probe == 'A' and layer_a == 7")
    rows = rows[(rows[["objective_a", "objective_b"]] == "dep_distance").any(axis=1)]
    lines = [["`dep_distance` at layer 7, beside", "dimensions", "similarity", "chance"]]
    for row in rows.to_dict("records"):
        other = ({row["objective_a"], row["objective_b"]} - {"dep_distance"} or {""}).pop()
        name = {"seeds": "another seed", "layers": f"layer {row['layer_b']}"}.get(
            row["compared"], f"`{other}`"
        )
        sides = "ab" if row["objective_a"] == "dep_distance" else "ba"
        dims = ", ".join(str(row[f"dims_{side}"]) for side in sides)
        lines.append([name, dims, f"{row['similarity']:.2f}", f"{row['chance']:.2f}"])
    return _markdown(lines)


def _erasure(folder: Path) -> str:
    rows = pd.read_csv(folder / "erasure.csv").query("erased != 'none'")
    lines = [["objective", "erased", "dimensions", "variance", "rise in loss", "KL"]]
    for (objective, erased), own in rows.groupby(["objective", "erased"], sort=False):
        values = [
            f"{v['value']:.2f} <sub>{interval_text(v, 2)}</sub>" for v in own.to_dict("records")
        ]
        size = [str(own["dims"].iloc[0]), f"{own['variance'].iloc[0]:.1%}"]
        lines.append([f"`{objective}`", f"`{erased}`", *size, *values])
    return _markdown(lines)


def draw_probe(folder: Path, path: Path) -> None:
    """Draw a sentence's tree beside its words in the probe's subspace, for the README."""
    [trial] = _analysis(folder).results.find(
        objectives="dep_distance", kind="orthogonal", layer=7, seed=0
    )
    probe = orthoray.Probe.load(trial)
    [vectors] = orthoray.embed(probe.origin["model"], [[*_WORDS, "."]], layer=7)
    y = probe(vectors[:-1])
    left, sizes, _ = torch.linalg.svd(y - y.mean(0), full_matrices=False)
    points, everything = (left * sizes)[:, :2].numpy(), torch.ones(len(y), dtype=torch.bool)
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    tree, space = figure.subplots(1, 2)
    for word, head in enumerate(spanning_tree(probe.distances(vectors[:-1]), everything).tolist()):
        tree.text(word, -0.1, _WORDS[word], ha="center", va="top")
        space.annotate(
            _WORDS[word], points[word], _OFFSETS.get(word, (5, 4)), textcoords="offset points"
        )
        if (gap := abs(_HEADS[word] - word)) and _HEADS[word] >= 0:
            tree.add_patch(
                Arc(((word + _HEADS[word]) / 2, 0), gap, gap, theta2=180, color=COLOURS[0], lw=1.5)
            )
        if head >= 0:
            space.plot(*points[[word, head]].T, "o-", color=COLOURS[1])
    tree.set(xlim=(-0.6, len(y) - 0.4), ylim=(-0.8, 2.8), title="A sentence's dependency tree")
    space.set_title(
        "BERT's words after the probe (two principal axes),\nwith their minimum spanning tree"
    )
    space.margins(0.12)
    for panel in (tree, space):
        panel.set_axis_off()
    figure.savefig(path, dpi=120)


_PLACES: dict[str, tuple[str, Callable[[Path], str]]] = {
    "models": ("models", _table("comparison")),
    "model_findings": ("models", lambda f: _bullets(list(findings.findings(_analysis(f))))),
    "solvers": ("solvers", _table("best_layers")),
    "languages": ("multilingual", _table("languages_1")),
    "language_findings": (
        "multilingual",
        lambda f: _bullets(list(languages.findings(_analysis(f)))),
    ),
    "labelled_trees": ("labels", _labelled_trees),
    "similarity": ("labels", _similarity),
    "erase_bert": ("erase-bert", _erasure),
    "erase_gpt2": ("erase-gpt2", _erasure),
    "tutorial_table": ("tutorial", _table("comparison")),
    "tutorial_findings": ("tutorial", lambda f: _bullets(list(findings.findings(_analysis(f))))),
}


def main(runs: Path) -> None:
    def text_of(name: str) -> str | None:
        folder, make = _PLACES.get(name, ("", None))
        return make(runs / folder) if make and (runs / folder).is_dir() else None

    for page in DOCS.glob("*.md"):
        page.write_text(fill(page, text_of), encoding="utf-8")
    if (runs / "labels").is_dir():
        draw_probe(runs / "labels", DOCS / "figures/probe.png")
    for source, name in _FIGURES.items():
        if (runs / source).exists():
            shutil.copyfile(runs / source, DOCS / "figures" / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
