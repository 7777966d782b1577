"""Correlations along the last axis, for many trials and sentences at once.

Every entry has a weight, the number of times that it counts. That masks (0), and lets one triangle
of a symmetric matrix stand for the whole (2). An undefined correlation is NaN. The gold values and
the weights may lack leading axes that the predictions have.
"""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

Rows = Float[Tensor, "*row entry"]
Correlations = Float[Tensor, " *row"]
_RUN = 16
"""Kendall's pairs are compared one by one within runs of this length, and by counts across them."""


def _argsort(values: Tensor) -> Tensor:
    """Return the order of single-precision values along the last axis.

    NumPy sorts doubles several times quicker than it or torch finds an order. So on a CPU, each
    value's place rides in the 29 bits that widening it leaves empty. Zero is raised a little, or
    its key would be a denormal number, which a caller may have told the CPU to flush.
    """
    if not values.is_cpu:
        return values.argsort()
    keys = (
        values.double()
        .add_(2.0**-1000)
        .view(torch.int64)
        .bitwise_or_(torch.arange(values.shape[-1]))
    )
    keys.view(torch.double).numpy().sort()
    return keys.bitwise_and_(2**29 - 1)


class Sample:
    """Rows of values, sorted once for all weights and measures."""

    def __init__(self, values: Tensor) -> None:
        self.values = values.nan_to_num()
        is_real = values.is_floating_point()
        self.order = _argsort(self.values.float()) if is_real else values.argsort()
        ascending = self.values.gather(-1, self.order)
        rises = pad(ascending[..., 1:] != ascending[..., :-1], (1, 0))
        self.levels = torch.empty_like(self.order).scatter_(-1, self.order, rises.cumsum(-1))
        """Per entry, how many different values are below its own."""

    def _level_weights(self, weights: Rows) -> Rows:
        shape = self.levels.shape
        return weights.new_zeros(shape).scatter_add_(-1, self.levels, weights.expand(shape))

    def ranks(self, weights: Rows) -> Rows:
        """Return mean ranks about their mean.

        They are halves of integers, so they carry no rounding.
        """
        sizes = self._level_weights(weights)
        ranks = sizes.cumsum(-1).sub_(sizes, alpha=0.5).sub_(weights.sum(-1, keepdim=True) / 2)
        return ranks.gather(-1, self.levels)

    def untied_pairs(self, weights: Rows) -> Correlations:
        sizes = self._level_weights(weights).double()
        return (sizes.sum(-1).square() - sizes.square_().sum(-1)) / 2


def pearson(gold: Rows, predicted: Rows, weights: Rows) -> Correlations:
    weights, anchor = weights.double(), weights.argmax(-1, keepdim=True)

    def centred(values: Rows) -> Rows:
        # Measured from an entry that counts, a constant row is exactly zero, with no rounding.
        values = values.double() - values.gather(-1, anchor.expand(*values.shape[:-1], 1))
        return values.sub_(((values * weights).sum(-1) / weights.sum(-1))[..., None])

    return cosine(centred(gold), centred(predicted), weights)


def spearman(gold: Sample, predicted: Sample, weights: Rows) -> Correlations:
    return cosine(gold.ranks(weights), predicted.ranks(weights), weights)


def cosine(gold: Rows, predicted: Rows, weights: Rows) -> Correlations:
    """Return the correlation of values that are centred already."""
    weighted = predicted * weights
    covariance, spread = (weighted * gold).sum(-1), weighted.mul_(predicted).sum(-1)
    return _ratio(covariance, spread.double() * (gold.square() * weights).sum(-1))


def kendall(gold: Sample, predicted: Sample, weights: Rows) -> Correlations:
    """Return τ-b, in time that grows with the number of gold levels, of which trees have few."""
    level_count = int(gold.levels.max()) + 1
    # Predictions rise along a row, and ties among them are in gold's order, so never discordant.
    keys = predicted.levels.mul(level_count).add_(gold.levels)
    is_exact = keys.shape[-1] * level_count <= 2**24  # In single precision, which sorts quicker.
    both = Sample(keys.float() if is_exact else keys)
    order = both.order
    levels, counts = (t.expand(order.shape).gather(-1, order) for t in (gold.levels, weights))
    discordant = _inversions(levels, counts, level_count)
    in_gold, in_predicted = gold.untied_pairs(weights), predicted.untied_pairs(weights)
    in_both = in_gold + in_predicted - both.untied_pairs(weights)
    return _ratio(in_both - 2 * discordant, in_gold * in_predicted)


def _inversions(levels: Int[Tensor, "*row entry"], weights: Rows, level_count: int) -> Correlations:
    """Return the weight of the pairs in which the earlier entry is the greater."""
    run = max(_RUN, round(level_count**0.5))
    levels, weights = (
        pad(t, (0, -t.shape[-1] % run)).unflatten(-1, (-1, run)) for t in (levels, weights)
    )
    counts = weights.new_zeros(*levels.shape[:-1], level_count).scatter_add_(-1, levels, weights)
    earlier = counts.cumsum(-2).sub_(counts).cumsum(-1)  # In earlier runs, up to each level.
    greater = earlier[..., -1:] - earlier.gather(-1, levels)
    # The place within a run comes first, so that each comparison is of long contiguous slices.
    levels, weights, greater = (
        t.movedim(-1, 0).to(weights.dtype).contiguous() for t in (levels, weights, greater)
    )
    for gap in range(1, run):
        greater[gap:].addcmul_((levels[:-gap] - levels[gap:]).clamp_(0, 1), weights[:-gap])
    return greater.mul_(weights).sum(0).double().sum(-1)


def _ratio(covariance: Correlations, spread: Correlations) -> Correlations:
    return covariance / spread.where(spread > 0, torch.nan).sqrt()
