"""Successive halving: which of a search's candidates stop early.

All candidates train up to a rung, and wait there until they can be ranked together. ASHA would
judge each one against those that happened to report before it, so that its stops would depend on
the order of the candidates and on the number of workers. These do not.
"""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from orthoray.job.probe_options import SearchRange
from orthoray.plan.goals import CandidateScore, can_be_ranked, merit

History = list[CandidateScore]
"""A candidate's score on dev after each of its epochs so far."""

_RUNGS = ((Fraction(1, 2), Fraction(1, 2)), (Fraction(5, 6), Fraction(1, 3)))
"""For each rung, the share of the epochs that it comes after, and of the candidates that go on.

An earlier rung would tell nothing, since λ_S acts only after up to 40% of the steps.
"""
_LEAST_KEPT = 3


class Rung(NamedTuple):
    epoch: int
    kept: int


def rungs_for(candidates: int, epochs: int) -> list[Rung]:
    """Return the rungs at which a search of trials with so many epochs can stop any."""
    rungs = (
        Rung(math.floor(after * epochs), max(_LEAST_KEPT, math.ceil(kept * candidates)))
        for after, kept in _RUNGS
    )
    return [rung for rung in rungs if rung.epoch > 0 and rung.kept < candidates]


def survivors(rule: SearchRange, scores: Mapping[int, CandidateScore], kept: int) -> set[int]:
    """Return the `kept` candidates that go on, and any that tie with the last of them."""
    if len(scores) <= kept:
        return set(scores)
    best_main = max(score.main for score in scores.values())
    merits = {number: merit(rule, score, best_main) for number, score in scores.items()}
    references = set()
    if rule.goal == "fewest_dims":
        # The winner must end within a tolerance of the best ρ, so that ρ has to be known. It
        # is most likely that of the candidate that leads now, or that of the lowest λ.
        leader = min(number for number in scores if scores[number].main == best_main)
        references = {leader, min(scores)}
    others = sorted((merits[number] for number in scores.keys() - references), reverse=True)
    least_merit = others[: max(2, kept - len(references))][-1]
    return references | {number for number in scores if merits[number] >= least_merit}


class Halving:
    """The state of one search. Its candidates are known by their numbers, lowest λ first.

    Those that an earlier run has `finished` or `stopped` take part with their stored histories,
    so that a resumed search stops the same candidates as an unbroken one.
    """

    def __init__(
        self,
        rule: SearchRange,
        rungs: list[Rung],
        open_candidates: Iterable[int],
        finished: Mapping[int, History],
        stopped: Mapping[int, History],
    ) -> None:
        self.open = set(open_candidates)
        """The candidates that have not finished, failed or been stopped."""
        self._rule = rule
        self._rungs = list(rungs)
        self._stopped = set(stopped)
        self._contenders = {
            number: history
            for number, history in {**finished, **stopped}.items()
            if can_be_ranked(rule, history)
        }
        self._contenders |= {number: [] for number in self.open}

    def report(self, number: int, history: History) -> None:
        """Note a candidate's history. One that has to start again repeats the first epochs."""
        self._contenders[number] = max(self._contenders[number], history, key=len)

    def finish(self, number: int, history: History) -> None:
        self.report(number, history)
        self.open.remove(number)

    def fail(self, number: int) -> None:
        del self._contenders[number]
        self.open.remove(number)

    def may_train(self, number: int) -> bool:
        """Return whether the candidate is open, and is not waiting at a rung."""
        if number not in self.open:
            return False
        return not self._rungs or len(self._contenders[number]) < self._rungs[0].epoch

    def decide(self) -> dict[int, History]:
        """Pass each rung that all candidates have reached, and return those that it stops."""
        stops: dict[int, History] = {}
        while self._rungs and not any(map(self.may_train, self.open)):
            epoch, kept = self._rungs.pop(0)
            scores = {
                number: history[:epoch][-1]  # The `paper` solver may finish before the rung.
                for number, history in self._contenders.items()
                if number not in self._stopped or len(history) >= epoch
            }
            going_on = survivors(self._rule, scores, kept)
            stops |= {number: self._contenders[number][:epoch] for number in self.open - going_on}
            self.open &= going_on
            self._contenders = {number: self._contenders[number] for number in going_on}
        return stops
