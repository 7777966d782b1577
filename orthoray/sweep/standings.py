"""How a search's candidates stand after an epoch."""

from collections.abc import Sequence

import numpy as np

from orthoray.evaluation.scores import main_scores, score_all
from orthoray.plan.goals import CandidateScore, goal_values
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe, with_rotation_of


def epoch_scores(probes: Sequence[Probe], dev: Split, goal: str | None) -> list[CandidateScore]:
    """Return each probe's standing. `goal` is the search's `goal_metric`."""
    mains = []
    of_goal: list[list[tuple[str, float]]] = [[] for _ in probes]
    for number, treebank in enumerate(dev.treebanks()):
        rotated = [with_rotation_of(probe, number) for probe in probes]
        mains.append(main_scores(rotated, treebank))
        if goal is not None:
            for values, (scores, _) in zip(of_goal, score_all(rotated, treebank), strict=True):
                values += [(name, found[goal]) for name, found in scores.items() if goal in found]
    return [
        CandidateScore(main, _mean_dims(probe), goal_values(goal, values))
        for probe, main, values in zip(probes, np.mean(mains, 0).tolist(), of_goal, strict=True)
    ]


def _mean_dims(probe: Probe) -> float:
    return sum(int(probe.selected(name).sum()) for name in probe.objectives) / len(probe.objectives)
