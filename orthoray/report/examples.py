"""Choosing the few probes and sentences that the report shows one by one."""

from dataclasses import dataclass

import pandas as pd

from orthoray.output.folder import OutputFolder
from orthoray.report.analysis import Analysis

_MOST_LAYERS = 4


@dataclass(frozen=True)
class Example:
    words: list[str]
    gold: list[int]
    predicted: list[int]
    directed: bool
    probe: str
    solver: str

    def head_text(self, word: int) -> str:
        return str(self.predicted[word] + 1) if self.predicted[word] >= 0 else ""


def examples(analysis: Analysis) -> list[Example]:
    """Test sentences, picked by length alone, as parsed by the trial with the best UUAS on dev."""
    seeds = analysis.seeds
    scored = seeds[(seeds["metric"] == "uuas") & (seeds["split"] == "dev")]
    if scored.empty:
        return []
    best = scored.iloc[scored["value"].argmax()]
    scores = OutputFolder(analysis.results.folder).scores(best["trial"]) or {"trees": []}
    probe = f"{best['variant']} at layer {best['layer']}, seed {best['seed']}"
    directed = "dep_depth" in best["objectives"].split("+")
    return [
        Example(gold["words"], gold["heads"], predicted, directed, probe, best["solver"])
        for gold, predicted in zip(
            analysis.results.job["treebank"]["examples"], scores["trees"], strict=False
        )
    ]


def shown_joint_cells(analysis: Analysis) -> list[pd.DataFrame]:
    """The overlap rows of the widest joint probes. overlap.csv has all the others.

    Of many layers: the lowest, the highest, and the best for syntax and for hypernymy.
    """
    rows = analysis.plain(analysis.overlap)
    if rows.empty:
        return []
    size = rows["objectives"].str.count(r"\+")
    cells = []
    for (variant, _), probe in rows[size == size.max()].groupby(
        ["variant", "objectives"], sort=False
    ):
        layers = set(probe["layer"])
        if len(layers) > _MOST_LAYERS:
            best = analysis.best[analysis.best["variant"] == variant]
            peaks = best[best["objective"].isin(["dep_distance", "lex_distance"])]["layer"]
            layers &= {min(layers - {0}), max(layers), *peaks}
        cells += [probe[probe["layer"] == layer] for layer in sorted(layers)]
    return cells
