"""What a λ search is after. All figures are from dev."""

from collections.abc import Sequence
from typing import NamedTuple

from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.job.schema import SearchRange
from orthoray.output.records import ScoresRecord
from orthoray.structures.objective import readout_of

_TOO_WEAK = 1e6


class CandidateScore(NamedTuple):
    """A candidate's dev ρ and number of dimensions, each averaged over objectives and treebanks."""

    spearman: float
    dims: float


def final_score(scores: ScoresRecord) -> CandidateScore:
    objectives = {objective for objective, *_ in scores["rows"] if objective}
    treebanks = scores.get("treebanks") or [scores["rows"]]
    found = [
        value / (100 if metric in ACCURACIES else 1)
        for rows in treebanks
        for objective, split, metric, value in rows
        if split == "dev" and metric == readout_of(objective).metric
    ]
    dims = sum(value for _, _, metric, value in scores["rows"] if metric == "dims")
    return CandidateScore(sum(found) / len(treebanks) / len(objectives), dims / len(objectives))


def merit(rule: SearchRange, score: CandidateScore, best_spearman: float) -> float:
    """Return a figure to maximise. Any probe within the tolerance beats any probe outside it."""
    if rule.goal == "best_spearman":
        return score.spearman
    shortfall = best_spearman - rule.tolerance - score.spearman
    return -_TOO_WEAK * (1 + shortfall) if shortfall > 0 else score.spearman / 4 - score.dims


def winner(rule: SearchRange, scores: Sequence[CandidateScore]) -> int:
    best = max(score.spearman for score in scores)
    return max(range(len(scores)), key=lambda i: merit(rule, scores[i], best))
