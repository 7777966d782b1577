"""Intervals and paired tests, by a bootstrap over sentences."""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.support.arrays import Indices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RESAMPLES = 1000
SIGNIFICANCE = 0.05
_TAILS = np.array([SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
_COMMON_LENGTH = 5
_CHUNK = 256
Draws = NDArray[np.float64]


@lru_cache(maxsize=8)
def _resamples(sentences: int, seed: int) -> NDArray[np.uint8]:
    """Return how often each sentence is drawn in each resample."""
    random, weights = np.random.default_rng(seed), np.empty((sentences, RESAMPLES), np.uint8)
    for row in weights.T:
        row[:] = np.bincount(random.integers(sentences, size=sentences), minlength=sentences)
    return weights


def resampled(scores: SentenceScores) -> Draws:
    """Return each metric in each resample. All scores of the same sentences get the same ones.

    A sentence keeps the weight that its metric gives it. Averaged afresh by length, a resample
    would lose the rare lengths, and the interval would be too narrow and off centre.
    """
    numerators, denominators = scores.terms()

    def level(terms: Draws) -> Draws:
        """Return terms with the same ratio as these, and no spread."""
        totals = np.maximum(denominators.sum(1, keepdims=True), 1e-9)
        return denominators * terms.sum(1, keepdims=True) / totals

    # That long sentences score lower is no noise, so a common length's vary about their own mean.
    peers = scores.within_lengths(scores.counts > 0)
    about_own = numerators - denominators * scores.within_lengths(numerators)
    about_own *= np.sqrt(peers / np.maximum(peers - 1, 1))
    common = ~scores.are_pooled & (peers >= _COMMON_LENGTH)
    residuals = np.where(common, about_own, numerators - level(numerators))
    numerators = level(numerators) + residuals - level(residuals)
    return resampled_ratio(numerators, denominators, _seed_of(scores.lengths))


def _seed_of(lengths: Indices) -> int:
    return zlib.crc32(lengths.astype("<i8").tobytes())


def resampled_ratio(numerators: Draws, denominators: Draws, seed: int = 0) -> Draws:
    """Return a ratio of sums over sentences, which are the last axis, in each resample."""
    weights, totals = _resamples(numerators.shape[-1], seed), [0.0, 0.0]
    for start in range(0, len(weights), _CHUNK):
        own, chunk = slice(start, start + _CHUNK), weights[start : start + _CHUNK].astype(float)
        totals = [
            t + terms[..., own] @ chunk
            for t, terms in zip(totals, (numerators, denominators), strict=True)
        ]
    return np.asarray(totals[0] / np.where(np.greater(totals[1], 0), totals[1], np.nan))


def interval(draws: Draws) -> Draws:
    """Return the ends of each row's 95% percentile interval, over the draws that are defined."""
    ordered, last = np.sort(draws), (~np.isnan(draws)).sum(-1, keepdims=True) - 1
    places = np.rint(last * _TAILS).astype(int)
    return np.take_along_axis(ordered, places, -1)


def share_interval(right: "csr_array", asked: "csr_array", lengths: Indices) -> Draws:
    """Return the 95% interval of each row's share of right answers, from counts by sentence.

    Resampling three answers that are all right gives no spread, so the interval is at least
    Jeffreys's for so many independent answers.
    """
    from scipy.special import betaincinv

    ends = interval(resampled_ratio(right.tocsc(), asked.tocsc(), _seed_of(lengths)))
    hits, misses = (own.sum(1)[:, None] + 0.5 for own in (right, asked - right))
    low, high = betaincinv(hits, misses, _TAILS).T
    return np.stack([np.fmin(ends[:, 0], low), np.fmax(ends[:, 1], high)], 1)


class Difference(NamedTuple):
    difference: float
    ci_low: float
    ci_high: float
    p: float


def effective_number(weights: Draws) -> float:
    """Return how many sentences of equal weight would tell the variance as well (Satterthwaite)."""
    return float(np.square(weights).sum() ** 2 / np.power(weights, 4.0).sum())


def paired_test(difference: float, draws: Draws, sentences: float) -> Difference:
    """Return a difference with its interval and two-sided p, from its values in the resamples.

    p is Student's, with the bootstrap's standard error. A count of resamples could give none below
    .002, and corrected for the 66 pairs of 12 models that is never significant. `sentences`
    is their `effective_number`.
    """
    from scipy.special import stdtr

    error = float(np.nanstd(draws))
    t = abs(difference) / error if error else math.inf if difference else 0.0
    p = float(2 * stdtr(sentences - 1, -t)) if sentences > 1 else 1.0
    return Difference(difference, *interval(draws).tolist(), p)  # type: ignore[call-arg]


def holm(p: Sequence[float]) -> Draws:
    """Return p-values corrected for their number, by Holm's step-down method."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)
