"""Scores sentence by sentence, from which a split's metrics and their intervals are taken."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.support.arrays import Indices

SHORTEST, LONGEST = 5, 50
"""The lengths of the sentences that correlations are taken over."""
ACCURACIES = frozenset(["uuas", "uas", "las", "root_accuracy", "label_accuracy"])
"""These are percentages of pooled counts. All other metrics here are correlations."""

Measure = tuple[str, str]
"""An objective and a metric."""


def are_correlated(lengths: Indices) -> NDArray[np.bool_]:
    return (lengths >= SHORTEST) & (lengths <= LONGEST)


class Tally(NamedTuple):
    """A count of gold edges by "relation" or "edge_length", or of words by "label"."""

    objective: str
    by: str
    gold: str
    predicted: str
    """The predicted label; of an edge, "found" or "missed"."""
    number: int


@dataclass(frozen=True, eq=False)
class SentenceScores:
    """For each measure and sentence, a sum of values and how many it has; 0 where undefined."""

    measures: list[Measure]
    sums: NDArray[Any]
    counts: NDArray[Any]
    lengths: Indices
    tallies: list[Tally] = field(default_factory=list)
    tallied: NDArray[Any] = field(default_factory=lambda: np.zeros(0, np.uint8))
    """The sentence of each edge or word that is counted, tally after tally."""

    def only(self, measures: Sequence[Measure]) -> "SentenceScores":
        rows = [self.measures.index(measure) for measure in measures]
        return SentenceScores(list(measures), self.sums[rows], self.counts[rows], self.lengths)

    def of_sentences(self, kept: NDArray[np.bool_]) -> "SentenceScores":
        sums, counts = self.sums[:, kept], self.counts[:, kept]
        return SentenceScores(self.measures, sums, counts, self.lengths[kept])

    @property
    def are_pooled(self) -> NDArray[np.bool_]:
        return np.array([metric in ACCURACIES for _, metric in self.measures], bool)[:, None]

    def within_lengths(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return, for each sentence, the sum of the values of all sentences of its length."""
        totals = [np.bincount(self.lengths, row)[self.lengths] for row in values]
        return np.reshape(totals, values.shape)

    def terms(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each sentence's terms in each metric's numerator and denominator.

        A correlation is averaged over the sentences of each length, and then over the lengths.
        """
        weights = np.where(self.are_pooled, 1, 1 / np.maximum(self.within_lengths(self.counts), 1))
        return self.sums * weights * np.where(self.are_pooled, 100, 1), self.counts * weights

    def values(self) -> dict[Measure, float]:
        """Return each metric that is defined."""
        totals = zip(self.measures, *(own.sum(1).tolist() for own in self.terms()), strict=True)
        return {measure: total / count for measure, total, count in totals if count}


def over_seeds(seeds: Sequence[SentenceScores]) -> SentenceScores:
    """Return the seeds' values pooled by sentence. A measure may be absent from some."""
    measures = list(dict.fromkeys(measure for own in seeds for measure in own.measures))
    shape = len(measures), len(seeds[0].lengths)
    sums, counts = np.zeros((2, *shape), np.float32)
    for own in seeds:
        rows = [measures.index(measure) for measure in own.measures]
        sums[rows] += own.sums
        counts[rows] += own.counts
    tallies = [tally for own in seeds for tally in own.tallies]
    tallied = np.concatenate([own.tallied for own in seeds])
    return SentenceScores(measures, sums, counts, seeds[0].lengths, tallies, tallied)
