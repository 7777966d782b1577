"""What a λ search is after. All figures are from dev."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.job.probe_options import SearchRange
from orthoray.output.records import ScoresRecord
from orthoray.readouts.registry import describe_metrics
from orthoray.structures.objective import Objective, readout_of

_TOO_WEAK = 1e6


class CandidateScore(NamedTuple):
    """How a candidate does on dev. Each figure is averaged over objectives and treebanks."""

    main: float
    """The readouts' main metric, which is usually ρ. A percentage counts as a share."""
    dims: float
    goals: Mapping[str, float] = {}
    """The metric that the search is after, if it is another. One to minimise is negated."""


def goal_metric(rule: SearchRange) -> str | None:
    """Return the metric whose best value a search is after, or None if it goes by the main one."""
    return (
        None if rule.goal in ("fewest_dims", "best_spearman") else rule.goal.removeprefix("best_")
    )


def goal_values(metric: str | None, values: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Return `CandidateScore.goals`, given the metric's values, each with its objective."""
    signed = [value if _is_maximised(metric, name) else -value for name, value in values if metric]
    return {metric: sum(signed) / len(signed)} if metric and signed else {}


def _is_maximised(metric: str, objective: str) -> bool:
    if metric == "loss":
        return False
    return describe_metrics(Objective.named(objective).readout)[metric].higher_is_better


def final_score(scores: ScoresRecord, rule: SearchRange) -> CandidateScore:
    objectives = {objective for objective, *_ in scores["rows"] if objective}
    treebanks = scores.get("treebanks") or [scores["rows"]]
    on_dev = [(o, m, value) for rows in treebanks for o, split, m, value in rows if split == "dev"]
    main = sum(
        value / (100 if metric in ACCURACIES else 1)
        for objective, metric, value in on_dev
        if metric == readout_of(objective).metric
    )
    dims = sum(value for _, _, metric, value in scores["rows"] if metric == "dims")
    wanted = goal_metric(rule)
    goals = goal_values(wanted, ((o, value) for o, metric, value in on_dev if metric == wanted))
    return CandidateScore(main / len(treebanks) / len(objectives), dims / len(objectives), goals)


def can_be_ranked(rule: SearchRange, history: Sequence[CandidateScore]) -> bool:
    """Return whether a stored history tells how the trial did under this search's goal.

    It does not if the trial was trained outside any search, or in one that had another goal.
    """
    metric = goal_metric(rule)
    return any(metric is None or metric in score.goals for score in history)


def merit(rule: SearchRange, score: CandidateScore, best_main: float) -> float:
    """Return a figure to maximise. Any probe within the tolerance beats any probe outside it."""
    if metric := goal_metric(rule):
        return score.goals.get(metric, -math.inf)
    if rule.goal != "fewest_dims":
        return score.main
    shortfall = best_main - rule.tolerance - score.main
    return -_TOO_WEAK * (1 + shortfall) if shortfall > 0 else score.main / 4 - score.dims


def winner(rule: SearchRange, scores: Sequence[CandidateScore]) -> int:
    best_main = max(score.main for score in scores)
    return max(range(len(scores)), key=lambda number: merit(rule, scores[number], best_main))
