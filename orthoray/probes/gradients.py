"""The loss's gradients, derived by hand, for all of a probe's objectives at once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.data import Batch
from orthoray.probes.geometry import (
    differences,
    from_gram,
    squared_distances,
    squared_norm_gradient,
    squared_norms,
)
from orthoray.probes.loss import depth_loss, distance_loss
from orthoray.probes.settings import is_distance

Words = Float[Tensor, "word rank"]
Scales = Float[Tensor, "objective rank"]


class Gradients(NamedTuple):
    loss: Tensor
    """Summed over the objectives."""
    words: Words
    scales: Scales


def gradients(
    z: Words,
    d: Scales,
    batch: Batch,
    objectives: Sequence[str],
    p: float = 2,
    shares: Float[Tensor, " objective"] | None = None,
) -> Gradients:
    """With respect to the rotated words z and the scaling vectors d.

    `shares` weigh the objectives in the gradient of z, which they have in common.
    """
    shares = d.new_ones(len(d)) if shares is None else shares
    parts, dd = [], torch.empty_like(d)
    for distances, euclidean in ((False, _l2_depths), (True, _l2_distances)):
        if rows := [i for i, name in enumerate(objectives) if is_distance(name) == distances]:
            names = [objectives[i] for i in rows]
            own = torch.stack([d[i] for i in rows]), torch.stack([shares[i] for i in rows])
            part = euclidean(z, *own, batch, names) if p == 2 else _any(z, *own, batch, names, p)
            parts.append(part)
            for i, row in zip(rows, part.scales, strict=True):
                dd[i] = row
    first, *others = parts
    for other in others:
        first.loss.add_(other.loss)
        first.words.add_(other.words)
    return first._replace(scales=dd)


def _l2_depths(z: Words, d: Scales, shares: Tensor, batch: Batch, names: list[str]) -> Gradients:
    """‖d ⊙ z‖² is z² · d², so each objective is one column of a thin product."""
    squares, weights = z.square(), d.square()
    predicted = weights @ squares.T
    losses, slopes = zip(*map(depth_loss, predicted, [batch] * len(d), names), strict=True)
    slope = 2 * torch.stack(slopes)
    dz = ((slope * shares[:, None]).T @ weights).mul_(z)
    return Gradients(torch.stack(losses).sum(), dz, d * (slope @ squares))


def _l2_distances(z: Words, d: Scales, shares: Tensor, batch: Batch, names: list[str]) -> Gradients:
    """Σᵢⱼ sᵢⱼ ‖d ⊙ (zᵢ - zⱼ)‖² is 2 Σ d² ⊙ z ⊙ Lz, with L the graph Laplacian of the slopes s."""
    weights, losses, dz, dd = d.square(), [], [], torch.zeros_like(d)
    for group in batch.groups:
        padded = group.pad(z)
        padded -= padded.mean(1, keepdim=True)  # Far from the origin, a Gram matrix loses digits.
        total = None
        for i, name in enumerate(names):
            predicted = from_gram((padded * weights[i]) @ padded.mT)
            value, slope = distance_loss(predicted, batch, group, name)
            losses.append(value)
            laplacian = torch.add(slope, slope.mT).mul_(-2)
            laplacian.diagonal(dim1=1, dim2=2).sub_(laplacian.sum(-1))
            pull, weight = laplacian @ padded, weights[i] * shares[i]
            dd[i] += (pull * padded).sum((0, 1))
            total = pull.mul_(weight) if total is None else total.addcmul_(pull, weight)
        assert total is not None
        dz.append(group.unpad(total))
    return Gradients(torch.stack(losses).sum(), torch.cat(dz), dd.mul_(d))


def _any(
    z: Words, d: Scales, shares: Tensor, batch: Batch, names: list[str], p: float
) -> Gradients:
    """Under a norm that has no Gram form, through y = d ⊙ z."""
    losses, dz, dd = [], torch.zeros_like(z), []
    for name, scale, share in zip(names, d, shares, strict=True):
        y = z * scale
        if is_distance(name):
            parts = []
            for group in batch.groups:
                padded = group.pad(y)
                value, slope = distance_loss(squared_distances(padded, p), batch, group, name)
                losses.append(value)
                slope = (slope + slope.mT).flatten(0, 1)[:, None, :]
                pulls = [slope[i] @ squared_norm_gradient(gap, p) for i, gap in differences(padded)]
                parts.append(group.unpad(torch.cat(pulls).view_as(padded)))
            dy = torch.cat(parts)
        else:
            value, slope = depth_loss(squared_norms(y, p), batch, name)
            losses.append(value)
            dy = squared_norm_gradient(y, p).mul_(slope[:, None])
        dd.append((dy * z).sum(0))
        dz.addcmul_(dy, scale * share)
    return Gradients(torch.stack(losses).sum(), dz, torch.stack(dd))
