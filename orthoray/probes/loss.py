"""The data term of Eq. 11 and 12, and its gradient, derived by hand.

A sentence's loss is the mean absolute error over its unmasked targets; a batch's is their mean.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.data import Batch, Group
from orthoray.probes.geometry import (
    differences,
    squared_distances,
    squared_norm_gradient,
    squared_norms,
)
from orthoray.probes.settings import is_distance

Words = Float[Tensor, "word rank"]


def loss(y: Words, batch: Batch, objective: str, p: float = 2) -> Tensor:
    if not is_distance(objective):
        error, weight = _depth_errors(y, batch, objective, p)
        return (error.abs() * weight).sum()
    errors = (_distance_errors(y[g.words], batch, g, objective, p) for g in batch.groups)
    return torch.stack([(error.abs() * weight).sum() for error, weight in errors]).sum()


def loss_and_gradient(y: Words, batch: Batch, objective: str, p: float = 2) -> tuple[Tensor, Words]:
    """The loss, and its gradient with respect to the rotated and scaled words."""
    if not is_distance(objective):
        error, weight = _depth_errors(y, batch, objective, p)
        slope = error.sign() * weight
        return (slope * error).sum(), squared_norm_gradient(y, p).mul_(slope[:, None])

    losses, gradients = [], []
    for group in batch.groups:
        padded = y.index_select(0, group.words.flatten()).unflatten(0, group.words.shape)
        error, weight = _distance_errors(padded, batch, group, objective, p)
        slope = error.sign() * weight
        losses.append((slope * error).sum())
        gradients.append(_pull(padded, slope, p).index_select(0, group.real))
    return torch.stack(losses).sum(), torch.cat(gradients)


def _pull(
    y: Float[Tensor, "batch word rank"], slope: Float[Tensor, "batch word word"], p: float
) -> Words:
    """Σⱼ (sᵢⱼ + sⱼᵢ) ∇‖yᵢ - yⱼ‖², which for L2 is a graph Laplacian times y."""
    slope = slope + slope.mT
    if p == 2:
        laplacian = torch.diag_embed(slope.sum(-1)) - slope
        return (2 * laplacian @ y).flatten(0, 1)
    slope = slope.flatten(0, 1)[:, None, :]
    parts = [slope[rows] @ squared_norm_gradient(part, p) for rows, part in differences(y)]
    return torch.cat(parts)[:, 0]


def _depth_errors(y: Words, batch: Batch, objective: str, p: float) -> tuple[Tensor, Tensor]:
    gold, weight = batch.depths(objective)
    return (squared_norms(y, p) - gold).masked_fill_(gold.isnan(), 0), weight / len(batch)


def _distance_errors(
    y: Float[Tensor, "batch word rank"], batch: Batch, group: Group, objective: str, p: float
) -> tuple[Tensor, Tensor]:
    gold = batch.split.gold[objective].take(group.pairs)
    error = (squared_distances(y, p) - gold).masked_fill_(gold.isnan() | group.padding, 0)
    return error, batch.split.weights[objective][group.sentences, None, None] / len(batch)
