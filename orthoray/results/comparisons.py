"""Paired tests on test: between models, against twins and baselines, and between ways to train."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from orthoray.evaluation.intervals import (
    Difference,
    Draws,
    averaged,
    effective_number,
    holm,
    paired_test,
    resampled,
)
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.results.analysis import METRIC_NAMES, SETTINGS, Analysis, Row, joined, once
from orthoray.results.results import DATA, baseline_name

FAMILY = ["treebank", "objective", "metric"]
"""Tests that agree in these are corrected for their number together."""
_COLUMNS = [*FAMILY, "a", "b", *Difference._fields, "sentences", "compared"]
_IDENTITY = ["kind", "objectives", *SETTINGS, *DATA]
_USUAL = {
    "twin": ("weights", "pretrained"),
    "rotations": ("rotations", "one"),
    "adapting": ("adapted_on", 0),
}


@once
def contenders(analysis: Analysis) -> pd.DataFrame:
    """Return the test scores to compare, each at its best layer, with its `name` in tests.

    Its `label` is the same, with the model's name as tables have it.
    """
    rows = analysis.plain(analysis.best, unseen=True)
    rows = rows[rows["metric"].isin(METRIC_NAMES) & (rows["split"] == "test")]
    probes = pd.Series(
        analysis.labels(rows.assign(place="", weights="pretrained")), rows.index, str
    )
    probes = probes.where(probes.groupby(rows["objective"]).transform("nunique") > 1, "")
    twins = rows["weights"].map({"random": " (random weights)"}).fillna("")

    def names(models: pd.Series) -> list[str]:
        parts = zip(models, rows["training"], probes, twins, strict=True)
        return [joined(*own) + twin for *own, twin in parts]

    return rows.assign(name=names(rows["model"]), label=names(rows["model"].map(analysis.models)))


def _pairs(rows: list[Row]) -> Iterator[tuple[str, Row, Row | None]]:
    """Yield what is compared, and its two sides. None is the baseline."""

    def identity(row: Row, **changes: object) -> tuple[object, ...]:
        return tuple((row | changes)[key] for key in _IDENTITY)

    by_identity, across_models = {identity(row): row for row in rows}, defaultdict(list)
    for row in rows:
        if row["weights"] == "pretrained":
            across_models[identity(row, model="")].append(row)
    for alike in across_models.values():
        yield from (("models", a, b) for a, b in combinations(alike, 2))
    for row in rows:
        for compared, (key, usual) in _USUAL.items():
            if row[key] != usual and (other := by_identity.get(identity(row, **{key: usual}))):
                yield (compared, other, row) if compared == "twin" else (compared, row, other)
        if pd.notna(row["baseline"]):
            yield "baseline", row, None


class _Estimate(NamedTuple):
    value: float
    draws: Draws
    weights: Draws


class _Estimates:
    """One measure of some cells and of their baselines, on one treebank's test sentences."""

    def __init__(self, analysis: Analysis, objective: str, metric: str) -> None:
        self._analysis, self._measure = analysis, (objective, metric)
        self._found: dict[tuple[str, bool], _Estimate | None] = {}
        self._first: SentenceScores | None = None

    def of(self, row: Row, baseline: bool = False) -> _Estimate | None:
        key = row["model"] if baseline else row["name"], baseline
        if key not in self._found:
            assert self._analysis.cells is not None
            scores = (
                self._analysis.cells.baseline(row["model"], row["treebank"], "test")
                if baseline
                else self._analysis.sentences(row)
            )
            has_measure = scores is not None and self._measure in scores.measures
            self._found[key] = self._estimate(scores) if scores and has_measure else None
        return self._found[key]

    def _estimate(self, scores: SentenceScores) -> _Estimate | None:
        # All sides take the same sentences for repeats, so that they get the same resamples.
        self._first = self._first or scores
        scores = scores.only([self._measure]).with_copies(self._first.copies).distinct()
        if (value := scores.values().get(self._measure)) is None:
            return None
        return _Estimate(value, resampled(scores)[0], scores.terms()[1][0])


@once
def comparisons(analysis: Analysis) -> pd.DataFrame:
    """Return the rows of comparisons.csv. Cells that have no scores by sentence have none."""
    has_scores = analysis.results.finished and analysis.cells
    tests = pd.DataFrame(_tests(analysis) if has_scores else [], columns=_COLUMNS)
    tests["p"] = tests.groupby(FAMILY)["p"].transform(holm)
    return tests


def _tests(analysis: Analysis) -> Iterator[tuple[object, ...]]:
    over_treebanks = defaultdict(list)
    for family, rows in contenders(analysis).groupby(FAMILY, sort=False):
        treebank, objective, metric = map(str, family)
        estimates = _Estimates(analysis, objective, metric)
        for compared, a, b in _pairs(rows.to_dict("records")):
            first, second = estimates.of(a), estimates.of(b or a, baseline=b is None)
            if first is None or second is None:
                continue
            names = objective, metric, a["name"], b["name"] if b else baseline_name(objective)
            count = np.count_nonzero(first.weights * second.weights)
            difference = (
                first.value - second.value,
                first.draws - second.draws,
                effective_number(first.weights),
            )
            yield treebank, *names, *paired_test(*difference), count, compared
            if compared in ("rotations", "adapting"):
                over_treebanks[names, compared].append((treebank, *difference, count))
    for (names, compared), parts in over_treebanks.items():
        if len(parts) > 1:
            treebanks, values, draws, effective, counts = zip(*parts, strict=True)
            test = paired_test(
                float(np.mean(values)), *averaged(list(zip(draws, effective, strict=True)))
            )
            yield "+".join(treebanks), *names, *test, sum(counts), compared
