"""The distance readout: two words' distance is the squared norm ‖d ⊙ (zᵢ - zⱼ)‖² (Eq. 7).

Under L2, the gradients come from one identity. With s the loss's slopes in the predictions and L
their graph Laplacian, Σᵢⱼ sᵢⱼ ‖d ⊙ (zᵢ - zⱼ)‖² is 2 Σ d² ⊙ z ⊙ Lz.
"""

from collections.abc import Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes import geometry
from orthoray.probes.data import Batch, Group
from orthoray.probes.geometry import Scales, StackScales, StackWords, Words
from orthoray.probes.packing import ROW
from orthoray.probes.readouts.gradients import Gradients, Weigh, absolute_error, through_scaling
from orthoray.probes.rows import RowBatch, Targets
from orthoray.support.products import product

predict = geometry.squared_distances


def predict_for_scores(y: Tensor, p: float) -> Tensor:
    return geometry.from_gram(product(y, y.mT)) if p == 2 else predict(y, p)


def _loss_and_slopes(pairs: Tensor, batch: Batch, group: Group, name: str) -> tuple[Tensor, Tensor]:
    """Return the group's share of the loss, and its slope in each of the predicted `pairs`."""
    gold = batch.split.gold[name].take(group.pairs)
    error = (pairs - gold).masked_fill_(gold.isnan() | group.padding, 0)
    weight = batch.split.weights[name][group.sentences, None, None]
    return absolute_error(error, weight / len(batch))


def batch_loss(y: Words, batch: Batch, objective: str, p: float = 2) -> Tensor:
    parts = [_loss_and_slopes(predict(g.pad(y), p), batch, g, objective)[0] for g in batch.groups]
    return torch.stack(parts).sum()


def batch_gradients(z: Words, d: Scales, batch: Batch, objective: str, p: float = 2) -> Gradients:
    if p != 2:
        return _any_norm_batch(z, d, batch, objective, p)
    weights, losses, dz, dd = d.square(), [], [], torch.zeros_like(d)
    for group in batch.groups:
        padded = geometry.centred(group.pad(z))
        predicted = geometry.from_gram((padded * weights) @ padded.mT)
        value, slope = _loss_and_slopes(predicted, batch, group, objective)
        losses.append(value)
        smoothed = geometry.laplacian(torch.add(slope, slope.mT).mul_(-2)) @ padded
        dd += (smoothed * padded).sum((0, 1))
        dz.append(group.unpad(smoothed.mul_(weights)))
    return Gradients(torch.stack(losses).sum(), torch.cat(dz), dd.mul_(d))


def _any_norm_batch(z: Words, d: Scales, batch: Batch, objective: str, p: float) -> Gradients:
    y, losses, dy = z * d, [], []
    for group in batch.groups:
        padded = group.pad(y)
        value, slope = _loss_and_slopes(predict(padded, p), batch, group, objective)
        losses.append(value)
        dy.append(group.unpad(geometry.squared_distance_gradient(padded, slope, p)))
    return through_scaling(torch.stack(losses).sum(), torch.cat(dy), z, d)


def stack_gradients(
    z: StackWords, d: StackScales, batch: RowBatch, p: float, weigh: Weigh | None
) -> Iterator[Gradients]:
    if batch.distances is None:
        return
    rows = geometry.centred(z.unflatten(1, (-1, ROW)))
    first = d.shape[1] - batch.distances.gold.shape[2]
    if p == 2:
        yield _l2_stack(rows, d, first, batch.distances, weigh)
        return
    for number in range(first, d.shape[1]):
        objective = slice(number, number + 1)
        targets = Targets(*(tensor[:, :, number - first] for tensor in batch.distances))
        yield _any_norm_stack(rows, d[:, objective], targets, p).weighed(weigh, objective)


def _l2_stack(
    z: Float[Tensor, "trial row slot rank"],
    d: StackScales,
    first: int,
    targets: Targets,
    weigh: Weigh | None,
) -> Gradients:
    """Return the gradients of all distances at once. They are the objectives from `first` on.

    A row's objectives lie one below the other, so that a single product with its words serves all.
    """
    weights = d[:, None, first:, None].square()

    def times(left: Float[Tensor, "trial row objective slot n"], right: Tensor) -> Tensor:
        return product(left.flatten(2, 3), right).unflatten(2, (-1, ROW))

    predicted = geometry.from_gram(times(z[:, :, None] * weights, z.mT))
    loss, slopes = targets.loss_and_slopes(predicted)
    smoothed = times(geometry.laplacian(slopes.mul_(-4)), z)
    dd = (smoothed * z[:, :, None]).sum((1, 3)).mul_(d[:, first:])
    dz = smoothed.mul_(weights)
    if weigh is not None:
        norms = torch.linalg.vector_norm(dz, dim=4).square().sum((1, 3)).sqrt()
        dz.mul_(weigh(slice(first, d.shape[1]), norms[..., None])[:, None, :, None])
    return Gradients(loss, (dz.sum(2) if dz.shape[2] > 1 else dz[:, :, 0]).flatten(1, 2), dd)


def _any_norm_stack(
    z: Float[Tensor, "trial row slot rank"], d: StackScales, targets: Targets, p: float
) -> Gradients:
    """Return the gradients from the pairs 1, 2, … slots apart in turn, so that few are held."""
    y = z * d[:, None]
    loss, dy, weights = torch.zeros_like(d[:, 0, 0]), torch.zeros_like(y), 2 * targets.weights
    for offset in range(1, ROW):
        gaps = y[:, :, :-offset] - y[:, :, offset:]
        own = Targets(targets.gold.diagonal(offset, -2, -1), weights.diagonal(offset, -2, -1))
        part, slopes = own.loss_and_slopes(geometry.squared_norms(gaps, p))
        gradient = geometry.squared_norm_gradient(gaps, p).mul_(slopes[..., None])
        loss += part
        dy[:, :, :-offset].add_(gradient)
        dy[:, :, offset:].sub_(gradient)
    return through_scaling(loss, dy.flatten(1, 2), z.flatten(1, 2), d)
