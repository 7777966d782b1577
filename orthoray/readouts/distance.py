"""The distance readout: two words' distance is the squared norm ‖d ⊙ (zᵢ - zⱼ)‖² (Eq. 7).

Under L2, the gradients come from one identity. With s the loss's slopes in the predictions and L
their graph Laplacian, Σᵢⱼ sᵢⱼ ‖d ⊙ (zᵢ - zⱼ)‖² is 2 Σ d² ⊙ z ⊙ Lz.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from orthoray.readouts.gradients import Gradients, RowInputs, RowTargets, through_scaling
from orthoray.readouts.norms import SHRINKAGE, matching_scale, squared_norm_gradient, squared_norms
from orthoray.readouts.readout import Internals, Readout
from orthoray.support.deferred import torch
from orthoray.support.products import product

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor

_CHUNK = 2**21
"""The most elements of a word x word x rank tensor that exist at once, beyond one row's."""


def squared_distances(
    y: Float[Tensor, "*batch word rank"], p: float = 2
) -> Float[Tensor, "*batch word word"]:
    """Return the squared p-norm of the difference of each two words (Eq. 7).

    The words should be centred: far from the origin, the terms of `from_gram` would cancel.
    """
    if p == 2:
        return from_gram(product(y, y.mT))
    words, rank = y.shape[-2:]
    sentences = y.reshape(y.shape[:-2].numel(), words, rank)
    flat = sentences.flatten(0, 1)
    sentence_of = torch.arange(len(flat), device=y.device) // words
    step = max(1, _CHUNK // max(1, words * rank))
    parts = [
        squared_norms(rows[:, None] - sentences[numbers], p)
        for rows, numbers in zip(flat.split(step), sentence_of.split(step), strict=True)
    ]
    return torch.cat(parts).view(*y.shape[:-1], words)


def centred(y: Float[Tensor, "*batch word rank"]) -> Float[Tensor, "*batch word rank"]:
    return y - y.mean(-2, keepdim=True)


def from_gram(gram: Float[Tensor, "*batch word word"]) -> Float[Tensor, "*batch word word"]:
    """Return squared distances. Expanding the square avoids a word x word x rank tensor."""
    norms = gram.diagonal(dim1=-2, dim2=-1)
    return (norms[..., :, None] + norms[..., None, :]).sub_(gram, alpha=2).clamp_min_(0)


def laplacian(edges: Float[Tensor, "*batch word word"]) -> Float[Tensor, "*batch word word"]:
    """Turn the negated weights of a graph's edges into its Laplacian, in place."""
    edges.diagonal(dim1=-2, dim2=-1).sub_(edges.sum(-1))
    return edges


def starting_scale(
    y: Float[Tensor, "trial word rank"], targets: Float[Tensor, "trial objective"], p: float
) -> Float[Tensor, "trial objective"]:
    """Return the scale at which words that stand three apart are as far apart as each target."""
    return matching_scale(y - y.roll(3, 1), targets, p)


def gradients(inputs: RowInputs) -> Iterator[Gradients]:
    z = centred(inputs.z)
    if inputs.p == 2:
        yield _l2_gradients(z, inputs)
        return
    for objective, d in enumerate(inputs.d.split(1, dim=1)):
        targets = inputs.targets.select(2, objective)
        yield _any_norm_gradients(z, d, targets, inputs.p).weighed(inputs, objective)


def _l2_gradients(z: Float[Tensor, "trial row slot rank"], inputs: RowInputs) -> Gradients:
    """Return the gradients of all objectives at once.

    A row's objectives lie one below the other, so that a single product with its words serves all.
    """
    weights = inputs.d[:, None, :, None].square()

    def times(left: Float[Tensor, "trial row objective slot n"], right: Tensor) -> Tensor:
        return product(left.flatten(2, 3), right).unflatten(2, left.shape[2:4])

    predicted = from_gram(times(z[:, :, None] * weights, z.mT))
    loss, slopes = inputs.targets.absolute_error(predicted)
    smoothed = times(laplacian(slopes.mul_(-4)), z)
    dd = (smoothed * z[:, :, None]).sum((1, 3)).mul_(inputs.d)
    dz = smoothed.mul_(weights)
    if inputs.weigh is not None:
        norms = torch.linalg.vector_norm(dz, dim=4).square().sum((1, 3)).sqrt()
        dz.mul_(inputs.weigh(slice(None), norms[..., None])[:, None, :, None])
    return Gradients(loss, (dz.sum(2) if dz.shape[2] > 1 else dz[:, :, 0]).flatten(1, 2), dd)


def _any_norm_gradients(
    z: Float[Tensor, "trial row slot rank"],
    d: Float[Tensor, "trial 1 rank"],
    targets: RowTargets,
    p: float,
) -> Gradients:
    """Return the gradients from the pairs 1, 2, … slots apart in turn, so that few are held."""
    y = z * d[:, None]
    loss = torch.zeros_like(d[:, 0, 0])
    dy = torch.zeros_like(y)
    weights = 2 * targets.weights
    for offset in range(1, z.shape[2]):
        gaps = y[:, :, :-offset] - y[:, :, offset:]
        pairs = RowTargets(targets.gold.diagonal(offset, -2, -1), weights.diagonal(offset, -2, -1))
        part, slopes = pairs.absolute_error(squared_norms(gaps, p))
        gradient = squared_norm_gradient(gaps, p).mul_(slopes[..., None])
        loss += part
        dy[:, :, :-offset].add_(gradient)
        dy[:, :, offset:].sub_(gradient)
    return through_scaling(loss, dy.flatten(1, 2), z.flatten(1, 2), d)


DISTANCE = Readout(
    "distance",
    targets="distances",
    predict=squared_distances,
    local=True,
    shift_invariant=True,
    symmetric=True,
    additive=True,
    prunable=True,
    rotation_invariant=True,
    takes_norm=True,
    traceable=True,
    starting_scale=starting_scale,
    internals=Internals(gradients=gradients, shrinkage=SHRINKAGE),
)
