"""Intervals and paired tests, by a bootstrap over distinct sentences.

The bootstrap gives the standard error, and Student's t the width. Percentiles of the resamples
would be far too narrow on few sentences.
"""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.support.arrays import Indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RESAMPLES = 1000
SIGNIFICANCE = 0.05
_QUANTILE = 1 - SIGNIFICANCE / 2
_ROUNDING = 1e-7
"""A share's standard error below this comes from rounding alone."""
_SKEW = 2
"""A correlation's interval over n sentences is widened by _SKEW / n of itself.

Correlations have a long lower tail, which few sentences often miss. Without this, the interval of
five sentences holds the truth only 9 times in 10.
"""
_COMMON_LENGTH = 5
_CHUNK = 256
Draws = NDArray[np.float64]


@lru_cache(maxsize=8)
def _resamples(sentences: int, seed: int) -> NDArray[np.uint8]:
    """Return how often each sentence is drawn in each resample."""
    random = np.random.default_rng(seed)
    weights = np.empty((sentences, RESAMPLES), np.uint8)
    for row in weights.T:
        row[:] = np.bincount(random.integers(sentences, size=sentences), minlength=sentences)
    return weights


def resampled(scores: SentenceScores) -> Draws:
    """Return each metric in each resample. All scores of the same sentences get the same ones.

    A sentence keeps the weight that its metric gives it. Averaged afresh by length, a resample
    would lose the rare lengths, and the interval would be too narrow and off centre.
    """
    scores = scores.distinct()
    numerators, denominators = scores.terms()

    def level(terms: Draws) -> Draws:
        """Return terms with the same ratio as these, and no spread."""
        totals = np.maximum(denominators.sum(1, keepdims=True), 1e-9)
        return denominators * terms.sum(1, keepdims=True) / totals

    # Long sentences score lower, which is no noise. So sentences of a common length are taken to
    # vary about the mean of that length.
    peers = scores.within_lengths(scores.counts > 0)
    about_peers = numerators - denominators * scores.within_lengths(numerators)
    about_peers *= np.sqrt(peers / np.maximum(peers - 1, 1))
    common = ~scores.are_pooled & (peers >= _COMMON_LENGTH)
    residuals = np.where(common, about_peers, numerators - level(numerators))
    numerators = level(numerators) + residuals - level(residuals)
    return resampled_ratio(numerators, denominators, _seed_of(scores.lengths))


def _seed_of(lengths: Indices) -> int:
    return zlib.crc32(lengths.astype("<i8").tobytes())


def resampled_ratio(numerators: Draws, denominators: Draws, seed: int = 0) -> Draws:
    """Return a ratio of sums over sentences, which are the last axis, in each resample."""
    weights = _resamples(numerators.shape[-1], seed)
    above: Any = 0.0
    below: Any = 0.0
    for start in range(0, len(weights), _CHUNK):
        sentences = slice(start, start + _CHUNK)
        drawn = weights[sentences].astype(float)
        above = above + numerators[..., sentences] @ drawn
        below = below + denominators[..., sentences] @ drawn
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _standard_errors(draws: Draws) -> Draws:
    """Return each row's standard deviation, over the draws that are defined."""
    defined = np.isfinite(draws)
    counts = np.where(defined.any(-1), defined.sum(-1), np.nan)
    means = draws.sum(-1, where=defined) / counts
    return np.asarray(np.sqrt(np.square(draws - means[..., None]).sum(-1, where=defined) / counts))


def _equivalent_numbers(weights: Any, power: int) -> Draws:
    """Return how many sentences of equal weight each row of weights is worth.

    With a power of 1 that is for telling a mean (Kish), and with 2 a variance (Satterthwaite).
    """
    sums = (weights.astype(float) ** power).sum(-1)
    squares = (weights.astype(float) ** (2 * power)).sum(-1)
    return np.asarray(np.square(sums) / np.where(squares > 0, squares, np.nan))


def effective_number(weights: Draws) -> float:
    """Return how many sentences of equal weight would tell the variance as well."""
    return float(_equivalent_numbers(weights, 2))


def _margins(errors: Draws, sentences: Draws) -> Draws:
    """Return half the width of Student's 95% interval, from the bootstrap's standard errors."""
    from scipy.special import stdtrit

    degrees = np.where(sentences > 1 + _ROUNDING, sentences - 1, np.nan)
    # A bootstrap takes the variance about the sample's own mean, which makes it too small.
    return np.asarray(stdtrit(degrees, _QUANTILE) * errors * np.sqrt(sentences / degrees))


def mean_interval(value: float, draws: Draws, sentences: float) -> tuple[float, float]:
    """Return the 95% interval of a mean that has no bounds, such as a loss or a difference.

    `sentences` is their `effective_number`. Sentences with no spread among them give no interval.
    """
    margin = float(_margins(_standard_errors(draws), np.asarray(sentences)))
    return (value - margin, value + margin) if margin > 0 else (math.nan, math.nan)


def averaged(parts: Sequence[tuple[Draws, float]]) -> tuple[Draws, float]:
    """Return the resamples and the `effective_number` of a mean over splits, from each one's.

    The split whose score is least certain weighs most in that number (Welch).
    """
    draws, sentences = map(np.array, zip(*parts, strict=True))
    variances = np.square(_standard_errors(draws))
    spread = (np.square(variances) / np.maximum(sentences - 1, _ROUNDING)).sum()
    return draws.mean(0), float(1 + variances.sum() ** 2 / spread if spread else sentences.sum())


def _share_intervals(shares: Draws, errors: Draws, weights: Any) -> Draws:
    """Return the 95% intervals of weighted means of values from 0 to 1.

    Each is Wilson's, for as many independent answers as would give Student's width. So it stays
    within its bounds, and leans away from the nearer one.

    No values spread more than those that are all 0 or 1. That worst case is taken where the
    sentences show no spread at all, as when five roots are all wrong.
    """
    from scipy.special import ndtri

    z = ndtri(_QUANTILE)
    shares = shares.clip(0, 1)
    margins = _margins(
        np.where(errors > _ROUNDING, errors, np.nan), _equivalent_numbers(weights, 2)
    )
    answers = np.fmax(shares * (1 - shares) * (z / margins) ** 2, _equivalent_numbers(weights, 1))
    centres = (answers * shares + z**2 / 2) / (answers + z**2)
    halves = z * np.sqrt(answers * shares * (1 - shares) + z**2 / 4) / (answers + z**2)
    return np.stack([np.minimum(centres - halves, shares), np.maximum(centres + halves, shares)], 1)


def intervals(scores: SentenceScores) -> Draws:
    """Return the ends of each measure's 95% interval, or NaN where the measure is undefined.

    A percentage's and a correlation's stay within their bounds. Any other mean's is Student's.
    """
    scores = scores.distinct()
    numerators, weights = scores.terms()
    totals = weights.sum(1)
    values = numerators.sum(1) / np.where(totals > 0, totals, np.nan)
    lowest, span = np.where(scores.are_percentages, [0, 100], [-1, 2]).T
    skew = np.where(scores.are_pooled[:, 0], 0, _SKEW / _equivalent_numbers(weights, 1))
    errors = _standard_errors(resampled(scores)) * (1 + skew)
    ends = _share_intervals((values - lowest) / span, errors / span, weights).clip(0, 1)
    bounded = lowest[:, None] + span[:, None] * ends
    margins = _margins(np.where(errors > 0, errors, np.nan), _equivalent_numbers(weights, 2))
    unbounded = values[:, None] + margins[:, None] * [-1, 1]
    return np.where(scores.are_pooled & ~scores.are_percentages, unbounded, bounded)


def share_interval(right: "csr_array", asked: "csr_array", lengths: Indices) -> Draws:
    """Return the 95% interval of each row's share of right answers, from counts by sentence."""
    draws = resampled_ratio(right.tocsc(), asked.tocsc(), _seed_of(lengths))
    ends = _share_intervals(right.sum(1) / asked.sum(1), _standard_errors(draws), asked)
    return ends.clip(0, 1)


class Difference(NamedTuple):
    difference: float
    ci_low: float
    ci_high: float
    p: float


def paired_test(difference: float, draws: Draws, sentences: float) -> Difference:
    """Return a difference with its interval and two-sided p, from its values in the resamples.

    p is Student's, with the bootstrap's standard error. A count of resamples could give none below
    .002, and corrected for the 66 pairs of 12 models that is never significant. `sentences`
    is their `effective_number`.
    """
    from scipy.special import stdtr

    error = float(_standard_errors(draws))
    if error <= _ROUNDING * abs(difference) or sentences <= 1 + _ROUNDING:
        # All sentences differ alike. That gives no spread, so only their signs can be tested.
        p = min(1.0, 2 * 0.5**sentences) if difference else 1.0
        return Difference(difference, math.nan, math.nan, p)
    t = abs(difference) / (error * math.sqrt(sentences / (sentences - 1)))
    p = float(2 * stdtr(sentences - 1, -t))
    return Difference(difference, *mean_interval(difference, draws, sentences), p)


def holm(p: Sequence[float]) -> Draws:
    """Return p-values corrected for their number, by Holm's step-down method."""
    order = np.argsort(p)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)
