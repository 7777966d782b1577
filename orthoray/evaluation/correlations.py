"""Correlations along the last axis, for many trials and sentences at once.

Every entry has a weight, the number of times that it counts. That masks (0), and lets one triangle
of a symmetric matrix stand for the whole (2). An undefined correlation is NaN. The gold values and
the weights may lack leading axes that the predictions have.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

Entries = Float[Tensor, "*row entry"]
Correlations = Float[Tensor, " *row"]
_RUN = 16
"""Kendall's pairs are compared one by one within runs of this length, and by counts across them."""


class Sample:
    """Rows of values, sorted once for all weights and measures."""

    def __init__(self, values: Tensor) -> None:
        self.values = values.nan_to_num()
        self.order = self.values.argsort()
        ascending = self.values.gather(-1, self.order)
        rises = pad(ascending[..., 1:] != ascending[..., :-1], (1, 0))
        self.levels = torch.empty_like(self.order).scatter_(-1, self.order, rises.cumsum(-1))
        """For each entry, the number of different values that are smaller."""

    def _level_weights(self, weights: Entries) -> Entries:
        shape = self.levels.shape
        return weights.new_zeros(shape).scatter_add_(-1, self.levels, weights.expand(shape))

    def ranks(self, weights: Entries) -> Entries:
        """Return mean ranks about their mean.

        They are halves of integers, so they carry no rounding.
        """
        sizes = self._level_weights(weights)
        ranks = sizes.cumsum(-1).sub_(sizes, alpha=0.5).sub_(weights.sum(-1, keepdim=True) / 2)
        return ranks.gather(-1, self.levels)

    def untied_pairs(self, weights: Entries) -> Correlations:
        sizes = self._level_weights(weights).double()
        return (sizes.sum(-1).square() - sizes.square_().sum(-1)) / 2


def pearson(gold: Entries, predicted: Entries, weights: Entries) -> Correlations:
    anchor = weights.argmax(-1, keepdim=True)
    weights = weights.double()

    def centred(values: Entries) -> Entries:
        # Measured from an entry that counts, a constant row is exactly zero, with no rounding.
        values = values.double() - values.gather(-1, anchor.expand(*values.shape[:-1], 1))
        return values.sub_(((values * weights).sum(-1) / weights.sum(-1))[..., None])

    return cosine(centred(gold), centred(predicted), weights)


def spearman(gold: Sample, predicted: Sample, weights: Entries) -> Correlations:
    return cosine(gold.ranks(weights), predicted.ranks(weights), weights)


def cosine(gold: Entries, predicted: Entries, weights: Entries) -> Correlations:
    """Return the correlation of values that are centred already."""
    weighted = predicted * weights
    covariance = (weighted * gold).sum(-1)
    spread = weighted.mul_(predicted).sum(-1)
    return _ratio(covariance, spread.double() * (gold.square() * weights).sum(-1))


def kendall(gold: Sample, predicted: Sample, weights: Entries) -> Correlations:
    """Return τ-b, in time that grows with the number of gold levels, of which trees have few."""
    level_count = int(gold.levels.max()) + 1
    # Predictions rise along a row, and ties among them are in gold's order, so never discordant.
    both = Sample(predicted.levels.mul(level_count).add_(gold.levels))
    levels = gold.levels.expand(both.order.shape).gather(-1, both.order)
    counts = weights.expand(both.order.shape).gather(-1, both.order)
    discordant = _inversions(levels, counts, level_count)
    in_gold = gold.untied_pairs(weights)
    in_predicted = predicted.untied_pairs(weights)
    in_both = in_gold + in_predicted - both.untied_pairs(weights)
    return _ratio(in_both - 2 * discordant, in_gold * in_predicted)


def _inversions(
    levels: Int[Tensor, "*row entry"], weights: Entries, level_count: int
) -> Correlations:
    """Return the weight of the pairs in which the earlier entry is the greater."""
    run = max(_RUN, round(level_count**0.5))
    levels, weights = (
        pad(t, (0, -t.shape[-1] % run)).unflatten(-1, (-1, run)) for t in (levels, weights)
    )
    counts = weights.new_zeros(*levels.shape[:-1], level_count).scatter_add_(-1, levels, weights)
    earlier = counts.cumsum(-2).sub_(counts).cumsum(-1)  # In earlier runs, up to each level.
    greater = earlier[..., -1:] - earlier.gather(-1, levels)
    # The position within a run comes first, so that each comparison is of long contiguous slices.
    levels, weights, greater = (
        t.movedim(-1, 0).to(weights.dtype).contiguous() for t in (levels, weights, greater)
    )
    for gap in range(1, run):
        greater[gap:].addcmul_((levels[:-gap] - levels[gap:]).clamp_(0, 1), weights[:-gap])
    return greater.mul_(weights).sum(0).double().sum(-1)


def _ratio(covariance: Correlations, spread: Correlations) -> Correlations:
    return covariance / spread.where(spread > 0, torch.nan).sqrt()
