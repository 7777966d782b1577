"""Test scores with their bootstrap resamples, from which any two can be compared in pairs."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.intervals import (
    Difference,
    Draws,
    effective_number,
    paired_test,
    resampled,
)
from orthoray.evaluation.sentence_scores import Measure, SentenceScores
from orthoray.results.analysis import Analysis
from orthoray.results.columns import Row
from orthoray.results.metrics import tested_metrics
from orthoray.support.arrays import Indices


class Estimate(NamedTuple):
    """A score, or a difference of two, on one treebank's test sentences."""

    value: float
    draws: Draws
    """Its value in each resample of the sentences."""
    effective_sentences: float
    is_defined: NDArray[np.bool_]
    """Which of the distinct sentences it is taken over."""

    @property
    def sentences(self) -> int:
        return int(np.count_nonzero(self.is_defined))

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(
            value=self.value - other.value,
            draws=self.draws - other.draws,
            effective_sentences=self.effective_sentences,
            is_defined=self.is_defined & other.is_defined,
        )

    def test(self) -> Difference:
        """Return this difference with its interval and its uncorrected p."""
        return paired_test(self.value, self.draws, self.effective_sentences)


class Estimates:
    """The estimates of cells and baselines. Those on one treebank get the same resamples."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._tested = {
            (name, metric)
            for name, objective in analysis.job["objectives"].items()
            for metric in tested_metrics(objective)
        }
        self._found: dict[Hashable, dict[Measure, Estimate]] = {}
        self._copies: dict[str, Indices | None] = {}

    def of(self, row: Row) -> Estimate | None:
        """Return the estimate of a row of the summary, unless it has no scores by sentence."""
        cell = self._analysis.cell_of(row)
        if cell not in self._found:
            scores = self._analysis.cells.of(cell, "test")
            self._found[cell] = self._estimated(scores, row["treebank"]) if scores else {}
        return self._found[cell].get((row["objective"], row["metric"]))

    def of_baselines(self, row: Row) -> dict[str, Estimate]:
        """Return the estimate of each baseline that a row of the summary has, by its name."""
        dataset = row["model"], row["treebank"]
        measure = row["objective"], row["metric"]
        found = {}
        for number, baseline in enumerate(self._analysis.cells.baselines(dataset, "test")):
            key = dataset, number
            if key not in self._found:
                self._found[key] = self._estimated(baseline.scores, row["treebank"])
            if measure in self._found[key]:
                found[baseline.names[row["objective"]]] = self._found[key][measure]
        return found

    def _estimated(self, scores: SentenceScores, treebank: str) -> dict[Measure, Estimate]:
        values = scores.values()
        measures = [measure for measure in values if measure in self._tested]
        if not measures:
            return {}
        # All sides must take the same sentences for repeats, to get the same resamples.
        copies = self._copies.setdefault(treebank, scores.copies)
        scores = scores.only(measures).with_copies(copies).distinct()
        _, weights = scores.terms()
        return {
            measure: Estimate(values[measure], draws, effective_number(row), row > 0)
            for measure, draws, row in zip(measures, resampled(scores), weights, strict=True)
        }
