"""ASHA's stops for the candidates of a search, each by itself though they train in stacks."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from orthoray.job.schema import SearchRange
from orthoray.plan.goals import CandidateScore, merit

_FIRST_RUNG = 2
"""In epochs. After one, λ_S has hardly begun to act."""


class Halving:
    """ASHA on a search's goal, which is relative to the lowest λ's ρ after as many epochs.

    Candidates are known by their numbers. Those that an earlier run `settled` are replayed, each
    before any candidate that follows it, which puts the rungs back as they were.
    """

    def __init__(
        self,
        rule: SearchRange,
        reference: list[CandidateScore],
        settled: Mapping[int, list[CandidateScore]],
    ) -> None:
        self._asha: Any = ASHAScheduler(
            metric="merit", mode="max", grace_period=_FIRST_RUNG, reduction_factor=2, max_t=1024
        )
        self._rule, self._reference, self._to_replay = rule, reference, dict(settled)

    @property
    def obstacle(self) -> str | None:
        """Why no candidate can be stopped early, if none can."""
        if not self._reference:
            return "its lowest λ failed, or was trained outside a search, and has no score by epoch"
        if len(self._reference) <= _FIRST_RUNG:
            return f"its trials end within {_FIRST_RUNG} epochs"
        if self._rule.trials < 3:
            return "it has too few values to compare"
        if self._rule.goal == "best_spearman" and not any(s.spearman for s in self._reference):
            return "ρ is undefined on dev"
        return None

    def stops(self, candidate: int, history: list[CandidateScore]) -> bool:
        """Return whether the candidate stops after the epochs whose history these are."""
        for earlier in sorted(number for number in self._to_replay if number < candidate):
            for epoch, score in enumerate(self._to_replay.pop(earlier), 1):
                self._report(earlier, epoch, score)
        return self._report(candidate, len(history), history[-1])

    def _report(self, candidate: int, epoch: int, score: CandidateScore) -> bool:
        trial = SimpleNamespace(trial_id=candidate)  # All that ASHA reads of a trial.
        if epoch == 1:
            self._asha.on_trial_add(None, trial)
        if epoch >= len(self._reference):  # As good as trained: stopping would save nothing.
            return False
        value = merit(self._rule, score, self._reference[epoch - 1].spearman)
        result = {"training_iteration": epoch, "merit": value}
        return bool(self._asha.on_trial_result(None, trial, result) == TrialScheduler.STOP)
