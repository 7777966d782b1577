"""Intervals and exact tests for answers that are either right or wrong, as minimal pairs are."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.intervals import SIGNIFICANCE, Difference

Outcomes = NDArray[np.bool_]
"""For each question, whether its answer is right, or whether a condition holds."""


class Association(NamedTuple):
    difference: float
    """The share of right answers where a condition holds, less that where it does not."""
    p: float


def _critical_value() -> float:
    from scipy.special import ndtri

    return float(ndtri(1 - SIGNIFICANCE / 2))


def wilson_interval(share: float, answers: float) -> tuple[float, float]:
    """Return the 95% interval of a share of so many independent answers."""
    z = _critical_value()
    centre = (answers * share + z**2 / 2) / (answers + z**2)
    half = z * math.sqrt(answers * share * (1 - share) + z**2 / 4) / (answers + z**2)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))


def mcnemar_test(first: Outcomes, second: Outcomes) -> Difference:
    """Return how much more often `first` is right than `second`, on the same questions.

    p is that of McNemar's exact test. The interval is Agresti and Min's, which adds half an answer
    to each of the four outcomes.
    """
    from scipy.stats import binomtest

    gains = int((first & ~second).sum())
    losses = int((~first & second).sum())
    p = binomtest(gains, gains + losses).pvalue if gains + losses else 1.0
    total = len(first) + 2
    centre = (gains - losses) / total
    half = _critical_value() * math.sqrt(gains + losses + 1 - (gains - losses) * centre) / total
    difference = (gains - losses) / len(first)
    return Difference(difference, max(centre - half, -1), min(centre + half, 1), float(p))


def association(groups: Sequence[tuple[Outcomes, Outcomes]]) -> Association:
    """Test whether answers are right more or less often where a condition holds, within groups.

    Each group gives where the condition holds and which answers are right. Pooling the groups would
    find a link wherever a group is hard for both. The difference has Mantel and Haenszel's weights.
    p is exact, given each group's totals; for one group this is Fisher's test. Both are NaN if the
    condition varies in no group.
    """
    from scipy.stats import hypergeom

    mixed = [(holds, right) for holds, right in groups if holds.any() and not holds.all()]
    if not mixed:
        return Association(math.nan, math.nan)
    weights = [holds.sum() * (~holds).sum() / len(holds) for holds, _ in mixed]
    gaps = [right[holds].mean() - right[~holds].mean() for holds, right in mixed]
    chances = np.ones(1)  # Of each number of right answers where the condition holds.
    for holds, right in mixed:
        counts = np.arange(holds.sum() + 1)
        chances = np.convolve(chances, hypergeom.pmf(counts, len(holds), right.sum(), holds.sum()))
    observed = sum(int(right[holds].sum()) for holds, right in mixed)
    p = chances[chances <= chances[observed] * (1 + 1e-7)].sum()
    return Association(float(np.average(gaps, weights=weights)), min(float(p), 1.0))
