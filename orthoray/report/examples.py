"""Choosing the few probes and sentences that the report shows one by one."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from orthoray.output.folder import OutputFolder
from orthoray.results.analysis import Analysis, once, shortened
from orthoray.structures.objective import DISTANCE, TREE_DEPTH, TREE_LABEL, Objective

_MOST_LAYERS, _MOST_CELLS = 4, 12
_PEAKS = [Objective(structure, DISTANCE).name for structure in ("dep", "lex")]


class Example(NamedTuple):
    words: Sequence[str]
    gold: Sequence[int]
    predicted: list[int]
    directed: bool
    probe: str
    solver: str


def examples(analysis: Analysis) -> list[Example]:
    """Return test sentences, picked by length, as the trial with the best dev UUAS parses them."""
    seeds = analysis.untried(analysis.seeds)
    scored = seeds[
        (seeds["metric"] == "uuas") & (seeds["split"] == "dev") & (seeds["training"] == "")
    ]
    if scored.empty:
        return []
    best = scored.iloc[scored["value"].argmax()]
    scores = OutputFolder(analysis.results.folder).stored_scores(best["trial"])
    probe = f"{best['variant']} at layer {best['layer']}, seed {best['seed']}"
    directed = best["kind"] == "polar" or not {TREE_DEPTH, TREE_LABEL}.isdisjoint(
        best["objectives"].split("+")
    )
    datasets = {(own["model"], own["treebank"]): own for own in analysis.results.job["datasets"]}
    gold = datasets[best["model"], best["treebank"]]["examples"]
    return [
        Example(sentence["words"], sentence["heads"], heads, directed, probe, best["solver"])
        for sentence, heads in zip(gold, scores["trees"] if scores else [], strict=False)
    ]


def shown_joint_cells(analysis: Analysis) -> list[pd.DataFrame]:
    return _joint_cells(analysis)[:_MOST_CELLS]


def joint_cells_left_out(analysis: Analysis) -> str:
    return shortened(_MOST_CELLS, len(_joint_cells(analysis)), "such probes and layers")


@once
def _joint_cells(analysis: Analysis) -> list[pd.DataFrame]:
    """Return the overlap rows of the widest joint probes. overlap.csv has all the others.

    Of many layers: the lowest, the highest, and the best for syntax and for hypernymy.
    """
    rows = analysis.plain(analysis.overlap).drop_duplicates(["trial", "objective", "other"])
    if rows.empty:
        return []
    size = rows["objectives"].str.count(r"\+")
    cells = []
    widest = rows[size == size.max()]
    for (variant, _), probe in widest.groupby(["variant", "objectives"], sort=False):
        layers = set(probe["layer"])
        if len(layers) > _MOST_LAYERS:
            best = analysis.best[analysis.best["variant"] == variant]
            peaks = best[best["objective"].isin(_PEAKS)]["layer"]
            layers &= {min(layers - {0}), max(layers), *peaks}
        cells += [probe[probe["layer"] == layer] for layer in sorted(layers)]
    return cells
