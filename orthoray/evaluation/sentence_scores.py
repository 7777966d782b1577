"""Scores sentence by sentence, from which a split's metrics and their intervals are taken."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.readouts.metrics import STANDARD_METRICS, scale_of
from orthoray.support.arrays import Indices

SHORTEST = 5
LONGEST = 50
"""The lengths of the sentences that correlations are taken over, if most of a split has them."""
SHORTEST_OF_ANY = 3
"""Otherwise every length from this one up counts. Two words have only one distance."""
ACCURACIES = frozenset(name for name in STANDARD_METRICS if scale_of(name) == "percent")
"""These metrics are percentages of pooled counts."""

Measure = tuple[str, str]
"""An objective and a metric."""


def is_correlation(metric: str) -> bool:
    return scale_of(metric) == "correlation"


def _have_usual_length(lengths: Indices) -> NDArray[np.bool_]:
    return (lengths >= SHORTEST) & (lengths <= LONGEST)


def counts_every_length(lengths: Indices) -> bool:
    """Return whether at most half of a split has the usual lengths, so that others count too."""
    usual = np.count_nonzero(_have_usual_length(lengths))
    return bool(2 * usual <= len(lengths) and usual < np.sum(lengths >= SHORTEST_OF_ANY))


def are_correlated(lengths: Indices) -> NDArray[np.bool_]:
    """Return which of a split's sentences its correlations are taken over."""
    if counts_every_length(lengths):
        return lengths >= SHORTEST_OF_ANY
    return _have_usual_length(lengths)


def first_copies(sentences: Iterable[Hashable]) -> Indices:
    """Return, for each sentence, the number of the first one that is equal to it."""
    first: dict[Hashable, int] = {}
    numbers = [first.setdefault(sentence, number) for number, sentence in enumerate(sentences)]
    return np.array(numbers, np.int64)


class Tally(NamedTuple):
    """A count of gold items that are alike `by` something, such as "relation" or "label"."""

    objective: str
    by: str
    gold: str
    predicted: str
    """The predicted label. For an edge or a phrase, it is "found" or "missed"."""
    number: int


@dataclass(frozen=True, eq=False)
class SentenceScores:
    """For each measure and sentence, a sum of values and their number. Both are 0 if undefined."""

    measures: list[Measure]
    sums: NDArray[Any]
    counts: NDArray[Any]
    lengths: Indices
    tallies: list[Tally] = field(default_factory=list)
    tallied: NDArray[Any] = field(default_factory=lambda: np.zeros(0, np.uint8))
    """The sentence of each edge or word that is counted, tally after tally."""
    copies: Indices | None = None
    """For each sentence, a number that its repeats have too, or None if all sentences differ."""

    def with_copies(self, copies: Indices | None) -> "SentenceScores":
        return replace(self, copies=copies)

    def only(self, measures: Sequence[Measure]) -> "SentenceScores":
        """Return these measures, without the tallies."""
        rows = [self.measures.index(measure) for measure in measures]
        return SentenceScores(
            list(measures), self.sums[rows], self.counts[rows], self.lengths, copies=self.copies
        )

    @property
    def has_tallied_sentences(self) -> bool:
        """Whether the tallies come with their sentences, which a stored file may lack."""
        return len(self.tallied) == sum(tally.number for tally in self.tallies)

    def of_sentences(self, kept: NDArray[np.bool_]) -> "SentenceScores":
        """Return the scores that a split of only these sentences has."""
        if kept.all():
            return self
        lengths = self.lengths[kept]
        counted = self.are_pooled | are_correlated(lengths)
        return SentenceScores(
            self.measures,
            self.sums[:, kept] * counted,
            self.counts[:, kept] * counted,
            lengths,
            *self._tallies_of(kept),
            copies=None if self.copies is None else self.copies[kept],
        )._without_remnants()

    def _tallies_of(self, kept: NDArray[np.bool_]) -> tuple[list[Tally], NDArray[Any]]:
        if not self.tallies or not self.has_tallied_sentences:
            return [], self.tallied[:0]
        owners = np.repeat(range(len(self.tallies)), [tally.number for tally in self.tallies])
        stay = kept[self.tallied]
        numbers = np.bincount(owners[stay], minlength=len(self.tallies)).tolist()
        tallies = [t._replace(number=n) for t, n in zip(self.tallies, numbers, strict=True) if n]
        return tallies, (np.cumsum(kept) - 1)[self.tallied[stay]]

    def _without_remnants(self) -> "SentenceScores":
        """Return the scores without the correlations that cover only a few usual lengths.

        A part of a split may have few sentences of those lengths though the whole has many. Its
        other sentences would then have to count, but they were never scored.
        """
        if not counts_every_length(self.lengths):
            return self
        covers_others = self.counts[:, ~_have_usual_length(self.lengths)].any(1, keepdims=True)
        stay = self.are_pooled | covers_others
        return replace(self, sums=self.sums * stay, counts=self.counts * stay)

    def distinct(self) -> "SentenceScores":
        """Return the scores with each sentence's repeats added to it. No metric changes by that."""
        if self.copies is None:
            return self
        _, first, merged = np.unique(self.copies, return_index=True, return_inverse=True)
        if len(first) == len(self.lengths):
            return self
        order = np.argsort(merged, kind="stable")
        starts = np.searchsorted(merged[order], range(len(first)))
        sums = np.add.reduceat(self.sums[:, order], starts, axis=1, dtype=float)
        counts = np.add.reduceat(self.counts[:, order], starts, axis=1, dtype=float)
        tallied = merged[self.tallied]
        return SentenceScores(
            self.measures, sums, counts, self.lengths[first], self.tallies, tallied
        )

    def distinct_sentences(self) -> Indices:
        """Return how many distinct sentences each measure is defined on."""
        return np.asarray(np.count_nonzero(self.distinct().counts, axis=1))

    @property
    def are_pooled(self) -> NDArray[np.bool_]:
        """Which measures pool all targets of the split. The others are correlations."""
        return np.array([not is_correlation(metric) for _, metric in self.measures], bool)[:, None]

    @property
    def are_percentages(self) -> NDArray[np.bool_]:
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
        return self.sums * weights * np.where(self.are_percentages, 100, 1), self.counts * weights

    def values(self) -> dict[Measure, float]:
        """Return each metric that is defined."""
        totals = zip(self.measures, *(terms.sum(1).tolist() for terms in self.terms()), strict=True)
        return {measure: total / count for measure, total, count in totals if count}


def over_seeds(seeds: Sequence[SentenceScores]) -> SentenceScores:
    """Return the seeds' values pooled by sentence. A measure may be absent from some."""
    measures = list(dict.fromkeys(measure for seed in seeds for measure in seed.measures))
    shape = len(measures), len(seeds[0].lengths)
    sums, counts = np.zeros((2, *shape), np.float32)
    for seed in seeds:
        rows = [measures.index(measure) for measure in seed.measures]
        sums[rows] += seed.sums
        counts[rows] += seed.counts
    tallies = [tally for seed in seeds for tally in seed.tallies]
    tallied = np.concatenate([seed.tallied for seed in seeds])
    first = seeds[0]
    return SentenceScores(measures, sums, counts, first.lengths, tallies, tallied, first.copies)
