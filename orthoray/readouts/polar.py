"""The polar probe (Diego-Simón et al., 2024): a distance, where a relation is an edge's direction.

With u the unit vector from dependent to head, the angular loss is the mean over pairs of edges of
(u·u′ − [same label])². For E edges, with m_c the sum and n_c the count of label c's, that is
(‖UᵀU‖² − 2Σ‖m_c‖² + Σn_c²) / E², which needs no E × E matrix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from orthoray.readouts import distance
from orthoray.readouts.gradients import Gradients, RowInputs, through_scaling
from orthoray.readouts.readout import Parameter
from orthoray.support.deferred import torch
from orthoray.support.products import gram, product

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from torch import Tensor

_WEIGHT = 10
"""The weight of the angular loss, where the distance's loss has 1."""
_DIRECTION_MEMORY = 0.99


def _distances(y: Tensor, directions: Tensor) -> Tensor:
    return distance.squared_distances(y)


def _cosines(
    y: Float[Tensor, "probe sentence word rank"],
    heads: Int[Tensor, "probe sentence word"],
    sign: int,
    directions: Float[Tensor, "probe label rank"],
) -> Float[Tensor, "probe sentence word label"]:
    """Return how well each word's edge to its head fits each relation; its reverse if `sign` is -1.

    A relation that no training edge had has no direction, and gets less than any cosine.
    """
    normalize = torch.nn.functional.normalize
    edges = normalize(y.gather(2, heads.clamp(min=0)[..., None].expand_as(y)) - y, dim=-1)
    units = normalize(directions, dim=-1, eps=1e-30)
    cosines = sign * (edges.flatten(1, 2) @ units.mT).unflatten(1, heads.shape[1:])
    return cosines.where(directions.any(-1)[:, None, None], -2)


def _track(directions: Tensor, sums: Tensor, descend: Callable[[Tensor], None]) -> None:
    """Keep a running sum of each label's edges. No gradient trains the directions."""
    directions.mul_(_DIRECTION_MEMORY).add_(sums)


def angular_gradients(inputs: RowInputs) -> Gradients:
    """Return the weighted angular loss with its gradients, and m_c in place of the directions'."""
    assert inputs.edges is not None
    z = inputs.z
    heads = inputs.edges.heads
    labels = inputs.edges.labels.viewed(lambda tensor: tensor.flatten(1))
    label_count = inputs.parameters[0]["directions"].shape[1]
    slots = torch.arange(z.shape[2], device=z.device)
    is_edge = (heads != slots).flatten(1) & (labels.weights > 0)
    # The differences are a product: adding into the heads' rows has no fixed order on a GPU.
    incidence = (heads[..., None] == slots).to(z.dtype) - (slots[:, None] == slots).to(z.dtype)
    gaps = product(incidence, z * inputs.d[:, None]).flatten(1, 2)
    inverse_lengths = gaps.square().sum(-1, keepdim=True).clamp_(min=1e-6).rsqrt_()
    u = gaps.mul_(inverse_lengths.mul_(is_edge[..., None]))
    of_label = labels.gold[..., None] == torch.arange(label_count, device=z.device)
    members = (of_label & is_edge[..., None]).to(z.dtype)

    moments = gram(u)
    sums = product(members.mT, u)
    counts = members.sum(1)
    factor = _WEIGHT / counts.sum(1).clamp(min=1).square()
    loss = moments.square().sum((1, 2)) - 2 * sums.square().sum((1, 2)) + counts.square().sum(1)
    du = product(u, moments).sub_(product(members, sums))
    du.addcmul_(u, (du * u).sum(-1, keepdim=True), value=-1)
    du.mul_(inverse_lengths.mul_(4 * factor[:, None, None]))
    dy = product(incidence.mT, du.unflatten(1, z.shape[1:3])).flatten(1, 2)
    found = through_scaling(loss * factor, dy, z.flatten(1, 2), inputs.d)
    return found._replace(parameters=[{"directions": sums}])


def _gradients(inputs: RowInputs) -> Iterator[Gradients]:
    angles = angular_gradients(inputs)
    [lengths] = distance.gradients(inputs)
    yield Gradients(
        lengths.loss + angles.loss,
        lengths.words.add_(angles.words),
        lengths.scales + angles.scales,
        angles.parameters,
    )


POLAR = replace(
    distance.DISTANCE,
    name="polar",
    predict=_distances,
    parameters={"directions": Parameter(("labels", "rank"), update=_track)},
    takes_norm=False,
    internals=replace(
        distance.DISTANCE.internals,
        extends=distance.DISTANCE.name,
        gradients=_gradients,
        edge_scores=_cosines,
        classifier=("directions",),
        columns=128,
    ),
)
