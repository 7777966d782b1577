"""Correlations for many sentences at once: a row a sentence.

Every entry has a weight, the number of times that it counts. That masks (0), and lets one triangle
of a symmetric matrix stand for the whole (2). An undefined correlation is NaN.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]


class Sample:
    """Rows of values, sorted once for all weights and measures."""

    def __init__(self, values: NDArray[np.floating]) -> None:
        self.values = np.where(np.isnan(values), 0, values)
        rows, columns = values.shape
        self._order = np.argsort(self.values, axis=1) + np.arange(rows)[:, None] * columns
        ascending = self.values.take(self._order)
        new = np.ones(values.shape, bool)
        new[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
        self._new = new

    @cached_property
    def ties(self) -> NDArray[np.int64]:
        """Numbers each run of equal values, rising with the value and from row to row."""
        ties = np.empty(self.values.size, np.int64)
        ties[self._order.ravel()] = np.cumsum(self._new) - 1
        return ties.reshape(self.values.shape)

    def ranks(self, weights: Rows) -> Rows:
        """Mean ranks, up to a constant per row."""
        sizes = np.bincount(self.ties.ravel(), weights.ravel())
        return np.asarray((np.cumsum(sizes) - sizes / 2)[self.ties])

    def untied_pairs(self, weights: Rows) -> Rows:
        sizes = np.bincount(self.ties.ravel(), weights.ravel())
        return np.asarray((weights.sum(1) ** 2 - _dot(sizes[self.ties], weights)) / 2)


def pearson(a: NDArray[np.floating], b: NDArray[np.floating], weights: Rows) -> Rows:
    # Measured from an entry that counts, a constant row is exactly zero, with no rounding.
    anchor = weights.argmax(1)[:, None]
    x, y = (v - np.take_along_axis(v, anchor, 1).astype(np.float64) for v in (a, b))
    wx, wy = weights * x, weights * y
    total, sum_x, sum_y = weights.sum(1), wx.sum(1), wy.sum(1)
    spread = (total * _dot(wx, x) - sum_x**2) * (total * _dot(wy, y) - sum_y**2)
    return _ratio(total * _dot(wx, y) - sum_x * sum_y, spread)


def spearman(gold: Sample, predicted: Sample, weights: Rows) -> Rows:
    return pearson(gold.ranks(weights), predicted.ranks(weights), weights)


def kendall(gold: Sample, predicted: Sample, weights: Rows) -> Rows:
    """τ-b, in a pass per bit of the gold ranks, of which trees have few."""
    levels = gold.ties - gold.ties.min(1, keepdims=True)
    # Predictions rise along a row, and ties among them are in gold's order, so never discordant.
    both = Sample(predicted.ties * (levels.max() + 1.0) + levels)
    order = both._order
    discordant = _inversions(levels.take(order), weights.take(order))
    in_gold, in_predicted = gold.untied_pairs(weights), predicted.untied_pairs(weights)
    in_both = in_gold + in_predicted - both.untied_pairs(weights)
    return _ratio(in_both - 2 * discordant, in_gold * in_predicted)


def _inversions(levels: NDArray[np.int64], weights: Rows) -> Rows:
    """Pairs in which the earlier entry is greater, each counted at the top bit that differs."""
    total = np.zeros(len(levels))
    row_starts = np.arange(len(levels))[:, None] * levels.shape[1]
    keys = levels.astype(np.min_scalar_type(levels.max()))  # Small integers sort by radix.
    for bit in reversed(range(int(levels.max()).bit_length())):
        # Entries are in stable order of their higher bits: each run of those is counted alone.
        higher = keys >> bit >> 1
        ones = weights * ((keys >> bit) & 1)
        before = np.cumsum(ones, 1) - ones
        run_start = np.diff(higher, prepend=higher[:, :1]) != 0
        total += _dot(before - np.maximum.accumulate(before * run_start, 1), weights - ones)
        order = np.argsort(keys >> bit, axis=1, kind="stable") + row_starts
        keys, weights = keys.take(order), weights.take(order)
    return total


def _dot(a: NDArray[np.number], b: Rows) -> Rows:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def _ratio(covariance: Rows, spread: Rows) -> Rows:
    return np.asarray(covariance / np.sqrt(np.where(spread > 0, spread, np.nan)))
