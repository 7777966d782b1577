"""Decoded trees: their scores, and a few test sentences as the best probe parses them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from orthoray.report.rendering.table import Table, text_cells
from orthoray.report.sections.score_cells import above_baselines
from orthoray.report.sections.wording import paragraph, scope
from orthoray.results.analysis import Analysis
from orthoray.results.metrics import PERCENTAGES


class ExampleTree(NamedTuple):
    words: Sequence[str]
    gold: Sequence[int]
    predicted: list[int]
    directed: bool
    probe: str
    solver: str


def tree_objectives(analysis: Analysis) -> list[str]:
    """Return the objectives whose structures are trees, and no controls."""
    objectives = analysis.job["objectives"].items()
    return [name for name, about in objectives if about["is_tree"] and not about["control"]]


def parsing_table(analysis: Analysis) -> Iterator[Table]:
    summary = analysis.plain(analysis.summary)
    summary = summary[summary["objective"].isin(tree_objectives(analysis))]
    metrics = [metric for metric in PERCENTAGES if (summary["metric"] == metric).any()]
    if not metrics:
        return
    rows = pd.concat(
        [
            analysis.at_best_layer(summary[summary["metric"] == metric], metric)
            for metric in metrics
        ],
        ignore_index=True,
    )
    # A variant's objectives share a row, unless two have one metric or are of different structures.
    structures = {analysis.job["objectives"][name]["structure"] for name in rows["objective"]}
    name_objectives = len(structures) > 1 or rows.duplicated(["variant", "metric"]).any()
    titles = {metric: analysis.metric_titles[metric] for metric in metrics}
    description = paragraph(
        "Scores are in percent, on test and without punctuation. Each is taken at the layer where "
        "it is best on dev.",
        "For probes I, II and A, UAS joins a distance probe and a depth probe that were trained "
        "apart."
        if analysis.job["pairs"]
        else "",
        scope(analysis, rows),
    )
    cells = above_baselines(analysis, rows, titles, name_objectives)
    yield Table("parsing", "Parsing", description, cells)


def example_trees(analysis: Analysis) -> list[ExampleTree]:
    """Return test sentences, picked by length, as the trial with the best dev UUAS parses them."""
    seeds = analysis.untried(analysis.seeds).query("metric == 'uuas' and split == 'dev'")
    seeds = seeds[seeds["in_language"] & seeds["objective"].isin(tree_objectives(analysis))]
    for best in seeds.sort_values("value", ascending=False, kind="stable").to_dict("records"):
        # Only trees of heads are stored, which a plugin's structure may not have.
        if (scores := analysis.folder.stored_scores(best["trial"])) and scores["trees"]:
            break
    else:
        return []
    is_directed = any(metric == "uas" for _, _, metric, _ in scores["rows"])
    probe = f"{best['variant']} at layer {best['layer']}, with seed {best['seed']}"
    sentences = analysis.cells.datasets[best["model"], best["treebank"]]["examples"]
    return [
        ExampleTree(sentence["words"], sentence["heads"], heads, is_directed, probe, best["solver"])
        for sentence, heads in zip(sentences, scores["trees"], strict=False)
    ]


def example_tables(analysis: Analysis) -> Iterator[Table]:
    """Yield the example trees as tables. The page draws them instead."""
    for number, tree in enumerate(example_trees(analysis), 1):
        predicted_title = "predicted head" if tree.directed else "predicted neighbour"
        words = zip(tree.words, tree.gold, tree.predicted, strict=True)
        rows = {
            str(position): {
                "word": word,
                "gold head": str(gold + 1),
                predicted_title: str(predicted + 1) if predicted >= 0 else "",
            }
            for position, (word, gold, predicted) in enumerate(words, 1)
        }
        cells = text_cells(rows).assign(solver=tree.solver)
        description = f"The prediction is that of {tree.probe}."
        yield Table(
            f"tree_{number}", f"Example tree {number}", description, cells, is_on_page=False
        )
