"""The blocks of docs/constituency.md and docs/graphs.md that `scripts.studies` fills."""

import json
from collections.abc import Callable
from functools import partial

import pandas as pd

from orthoray.corpus.families import generate_families
from orthoray.report.rendering.numbers import interval_text, mean_and_std
from orthoray.results.analysis import Analysis
from orthoray.results.metrics import digits_of
from orthoray.results.similarity import similarities
from scripts.markdown import markdown, table_text

_DEPENDENCY = "dep_distance"
_CONSTITUENCY = "con_distance"
_BRACKET_SCORES = ["bracket_precision", "bracket_recall", "bracket_f1"]
_CAPTION = "± is the standard deviation over {} seeds. Brackets hold a 95% interval over sentences."


def _cell(rows: pd.DataFrame, objective: str, metric: str) -> str:
    """Return the one score that these rows have of an objective and a metric, if they have it."""
    found = rows[(rows["objective"] == objective) & (rows["metric"] == metric)]
    if found.empty:
        return ""
    [row] = found.to_dict("records")
    digits = digits_of(metric)
    return f"{mean_and_std(row, digits)} <sub>{interval_text(row, digits)}</sub>"


def _baseline_lines(
    analysis: Analysis, rows: pd.DataFrame, measures: list[tuple[str, str]]
) -> list[list[str]]:
    lines = []
    baselines = analysis.for_each_baseline(rows)
    for title, of_baseline in baselines.groupby("baseline_title", sort=False):
        values = of_baseline.groupby(["objective", "metric"])["baseline"].first()
        cells = [f"{values[m]:.{digits_of(m[1])}f}" if m in values else "" for m in measures]
        if any(cells):
            lines.append([str(title), *cells])
    return lines


def _of_probes_with(analysis: Analysis, objectives: int) -> pd.DataFrame:
    """Return the test scores of the probes that have so many objectives."""
    rows = analysis.summary.query("split == 'test'")
    return rows[rows["objective_names"].map(len) == objectives]


def _brackets(analysis: Analysis) -> str:
    rows = _of_probes_with(analysis, 1)
    measures = [(_CONSTITUENCY, metric) for metric in [*_BRACKET_SCORES, "spearman"]]
    lines = [["the probe", *(_cell(rows, *measure) for measure in measures)]]
    lines += _baseline_lines(analysis, rows, measures)
    header = [f"`{_CONSTITUENCY}` on test", "precision", "recall", "F1", "ρ"]
    others = [("con_depth", "spearman"), ("con_label", "label_accuracy")]
    depth, label = (_cell(rows, *measure) for measure in others)
    word_order, commonest = (
        rows[(rows["objective"] == objective) & (rows["metric"] == metric)]["baseline"].item()
        for objective, metric in others
    )
    return (
        f"{markdown(header, lines)}\n\n{_CAPTION.format(rows['n'].max())} `con_depth` reaches a ρ "
        f"of {depth}, where word order has {word_order:.3f}. `con_label` is right for {label} "
        f"percent of the words, and each form's commonest label for {commonest:.1f}."
    )


def _apart_and_jointly(analysis: Analysis) -> str:
    measures = [
        (_DEPENDENCY, "uuas"),
        (_DEPENDENCY, "spearman"),
        (_CONSTITUENCY, "bracket_f1"),
        (_CONSTITUENCY, "spearman"),
    ]
    lines = [
        [title, *(_cell(_of_probes_with(analysis, size), *measure) for measure in measures)]
        for title, size in (("apart", 1), ("jointly", 2))
    ]
    return markdown(["trained", "UUAS", "dependency ρ", "bracket F1", "constituency ρ"], lines)


def _shared(analysis: Analysis) -> str:
    """Return what `con_distance` shares with each other objective, in one probe and apart."""
    overlap = analysis.overlap[analysis.overlap["objective_names"].map(len) > 2]
    overlap = overlap[overlap["objective"] == _CONSTITUENCY]
    means = overlap.groupby("other")[["shared_dims", "share"]].mean()
    sizes = analysis.overlap[analysis.overlap["objective_names"].map(len) > 2]
    sizes = sizes.query("objective == other").groupby("other")["shared_dims"].mean()
    apart = similarities(analysis).query("probe == 'A'")
    apart = {frozenset([r["objective_a"], r["objective_b"]]): r for r in apart.to_dict("records")}

    def similarity(other: str) -> list[str]:
        row = apart.get(frozenset([_CONSTITUENCY, other]))
        return [f"{row['similarity']:.2f}", f"{row['chance']:.2f}"] if row else ["", ""]

    lines = [
        [
            f"`{other}`",
            f"{sizes[_CONSTITUENCY]:.0f}, {sizes[other]:.0f}",
            f"{means['shared_dims'][other]:.0f}",
            f"{means['share'][other]:.0%}",
            *similarity(other),
        ]
        for other in (_DEPENDENCY, "pos_distance", "rnd_distance")
    ]
    lines.append(["another seed of itself", "", "", "", *similarity(_CONSTITUENCY)])
    in_one_probe = ["dimensions of each", "shared", "share of the smaller set"]
    header = [f"`{_CONSTITUENCY}` beside", *in_one_probe, "similarity", "chance"]
    return markdown(header, lines)


def _family_story(_: Analysis) -> str:
    story = json.loads(generate_families(1))
    text = story["text"]
    for start, end in sorted(story["nodes"], reverse=True):
        text = f"{text[:start]}**{text[start:end]}**{text[end:]}"
    return f"> {text}"


def _families(analysis: Analysis) -> str:
    measures = [
        ("graph_distance", "spearman"),
        ("graph_distance", "uuas"),
        ("graph_depth", "spearman"),
        ("graph_label", "label_accuracy"),
    ]
    rows = analysis.summary.query("split == 'test'")
    lines = []
    for (weights, layer), scores in rows.groupby(["weights", "layer"]):
        title = f"{'the model' if weights == 'pretrained' else 'its random twin'}, layer {layer}"
        lines.append([title, *(_cell(scores, *measure) for measure in measures)])
    lines += _baseline_lines(analysis, rows, measures)
    header = ["on test", "distance ρ", "UUAS", "depth ρ", "label accuracy"]
    return f"{markdown(header, lines)}\n\n{_CAPTION.format(rows['n'].max())}"


BLOCKS: dict[str, tuple[str, Callable[[Analysis], str]]] = {
    "brackets": ("constituency", _brackets),
    "trees_apart_and_jointly": ("constituency", _apart_and_jointly),
    "trees_shared": ("constituency", _shared),
    "recall_by_phrase": ("constituency", partial(table_text, name="by_phrase_length")),
    "family_story": ("families", _family_story),
    "families": ("families", _families),
}
"""For each block, the output folder that it is from, and the function that gives its text."""
