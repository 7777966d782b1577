"""What a control's score means: how much it gets for nothing, and the selectivity against it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from orthoray.evaluation.intervals import Difference
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.job.presets import PAPER_OBJECTIVES
from orthoray.results.analysis import Analysis
from orthoray.results.columns import Row
from orthoray.results.estimates import Estimates
from orthoray.support.arrays import Indices

_VARIANT = ["context", "probe"]


def noise_correlation(lengths: Indices) -> float:
    """Return about the ρ that random distances get, averaged over these lengths of sentences.

    A word's distance to itself is 0 in any prediction, so a share p = 1 / words of the matrix is
    always ranked right. That explains 3p(1 - p) of the variance of untied ranks, of which the
    tied diagonal leaves 1 - p³. Ties among the gold distances add about 0.01, and are ignored.
    """
    diagonal = 1 / np.unique(lengths)
    return float(np.mean(3 * diagonal * (1 - diagonal) / (1 - diagonal**3)))


class FreeScore(NamedTuple):
    """What a control's main metric comes to for a probe that has learnt nothing."""

    title: str
    value: float


def free_score(analysis: Analysis, row: Row) -> FreeScore | None:
    """Return what a control's row of the summary gets for nothing, if that is more than 0."""
    if (scores := analysis.sentences(row)) is None:
        return None
    objective = row["objective"]
    has_diagonal = (objective, "spearman_offdiag") in scores.measures
    if row["metric"] == "spearman" and has_diagonal:
        counts = scores.counts[scores.measures.index((objective, "spearman"))]
        return FreeScore("pure noise", noise_correlation(scores.lengths[counts > 0]))
    if row["metric"] == "label_accuracy" and (share := _largest_class(scores, objective)):
        return FreeScore("one label for all", 100 * share)
    return None


def _largest_class(scores: SentenceScores, objective: str) -> float | None:
    """Return the share of the scored words that have the most frequent label."""
    words = Counter[str]()
    for tally in scores.tallies:
        if (tally.objective, tally.by) == (objective, "label"):
            words[tally.gold] += tally.number
    return max(words.values()) / words.total() if words else None


def controls_of(analysis: Analysis, objective: str) -> list[str]:
    """Return the job's controls that have this objective's readout. A control has none."""
    about = analysis.job["objectives"]
    if about[objective]["control"]:
        return []
    scored = (name for name in analysis.objectives if name in analysis.controls)
    return [name for name in scored if about[name]["readout"] == about[objective]["readout"]]


def best_by_seed(analysis: Analysis) -> pd.DataFrame:
    """Return each objective's main score at its best layer, by variant and seed."""
    rows = analysis.at_best_layer(analysis.plain(analysis.seeds[analysis.seeds["main"]]))
    scores = rows.pivot(index=[*_VARIANT, "seed"], columns="objective", values="value")
    return scores[[name for name in analysis.objectives if name in scores]]


def selectivity(
    analysis: Analysis, scores: pd.DataFrame, objective: str, control: str
) -> pd.Series:
    """Return an objective's score less a control's, for each row of `best_by_seed`.

    Memorisation is taken where it peaks, as in the paper. A control that is scored on test shows
    what one layer gives away, so it is taken at the objective's layer (Hewitt and Liang, 2019).
    """
    if analysis.reported_split(control) == "train":
        return _less(scores[objective], scores[control])
    rows = _at_layer_of(analysis, analysis.seeds, objective, control)
    beside = rows.set_index([*_VARIANT, "seed"])["value"]
    both = pd.concat([scores[objective], beside], axis="columns", keys=["real", "control"])
    return _less(both["real"], both["control"])


def paper_selectivity(analysis: Analysis, scores: pd.DataFrame) -> pd.Series | None:
    """Return the mean of the paper's six objectives less that of its two controls, if all ran."""
    if not set(PAPER_OBJECTIVES) <= set(scores):
        return None
    real = [name for name in PAPER_OBJECTIVES if name not in analysis.controls]
    controls = [name for name in PAPER_OBJECTIVES if name in analysis.controls]
    return _less(
        scores[real].mean(axis=1, skipna=False), scores[controls].mean(axis=1, skipna=False)
    )


def mean_correlation(analysis: Analysis, scores: pd.DataFrame) -> pd.Series | None:
    """Return the mean ρ of the objectives that are no controls, if a probe has several.

    Means over different objectives do not compare, so only the fullest set has one.
    """
    about = analysis.job["objectives"]
    real = [name for name in scores if not about[name]["control"]]
    is_scored = scores[[name for name in real if about[name]["main_metric"] == "spearman"]].notna()
    if is_scored.empty:
        return None
    fullest = is_scored.columns[is_scored.iloc[is_scored.sum(axis=1).argmax()]]
    return scores[fullest].mean(axis=1, skipna=False) if len(fullest) > 1 else None


class PairedSelectivity(NamedTuple):
    """An objective's row of the summary, and its lead over a control on the same sentences."""

    row: Row
    control: Row
    lead: Difference


def paired_selectivities(analysis: Analysis) -> Iterator[PairedSelectivity]:
    """Yield a paired test for each variant and objective whose control is also scored on test."""
    estimates = Estimates(analysis)
    best = analysis.plain(analysis.best[analysis.best["main"]])
    for row in best.to_dict("records"):
        for control in controls_of(analysis, row["objective"]):
            if analysis.reported_split(control) != "test":
                continue
            rows = _at_layer_of(analysis, analysis.summary, row["objective"], control)
            for other in rows[rows["variant"] == row["variant"]].to_dict("records"):
                first = estimates.of(row)
                second = estimates.of(other)
                if first is not None and second is not None:
                    yield PairedSelectivity(row, other, first.minus(second).test())


def _at_layer_of(
    analysis: Analysis, rows: pd.DataFrame, objective: str, control: str
) -> pd.DataFrame:
    """Return a control's main scores at the layer where each variant is best for an objective."""
    best = analysis.best[analysis.best["main"] & (analysis.best["objective"] == objective)]
    rows = analysis.reported(analysis.plain(rows[rows["main"] & (rows["objective"] == control)]))
    return rows.merge(best[[*_VARIANT, "layer"]].drop_duplicates())


def _less(scores: pd.Series, controls: pd.Series) -> pd.Series:
    """Return the difference seed by seed, or from the control's mean if it has other seeds."""
    has_same_seeds = (scores.isna() == controls.isna()).groupby(_VARIANT).transform("all")
    return scores - controls.where(has_same_seeds, controls.groupby(_VARIANT).transform("mean"))
