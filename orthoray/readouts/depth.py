"""The depth readout: a word's depth is the squared norm ‖d ⊙ z‖² (Eq. 8)."""

from __future__ import annotations

from collections.abc import Iterator

from orthoray.readouts.gradients import Gradients, RowInputs, through_scaling
from orthoray.readouts.norms import SHRINKAGE, matching_scale, squared_norm_gradient, squared_norms
from orthoray.readouts.readout import Internals, Readout
from orthoray.support.products import product


def _gradients(inputs: RowInputs) -> Iterator[Gradients]:
    if inputs.p == 2:
        yield _l2_gradients(inputs)
        return
    z = inputs.z.flatten(1, 2)
    targets = inputs.targets.viewed(lambda tensor: tensor.flatten(2))
    for objective, d in enumerate(inputs.d.split(1, dim=1)):
        y = z * d
        loss, slopes = targets.select(1, objective).absolute_error(squared_norms(y, inputs.p))
        dy = squared_norm_gradient(y, inputs.p).mul_(slopes[..., None])
        yield through_scaling(loss, dy, z, d).weighed(inputs, objective)


def _l2_gradients(inputs: RowInputs) -> Gradients:
    """Return the gradients of all objectives at once. ‖d ⊙ z‖² is z² · d², a thin product."""
    z = inputs.z.flatten(1, 2)
    d = inputs.d
    targets = inputs.targets.viewed(lambda tensor: tensor.flatten(2))
    squares = z.square()
    weights = d.square()
    loss, slopes = targets.absolute_error(product(weights, squares.mT))
    slopes.mul_(2)
    if inputs.weigh is None:
        dz = (slopes.mT * weights if d.shape[1] == 1 else slopes.mT @ weights).mul_(z)
    else:
        norms = (product(slopes.square(), squares) * weights.square()).sum(-1, keepdim=True).sqrt()
        dz = (slopes.mT @ (weights * inputs.weigh(slice(None), norms))).mul_(z)
    return Gradients(loss, dz, product(slopes, squares).mul_(d))


DEPTH = Readout(
    "depth",
    targets="depths",
    predict=squared_norms,
    local=True,
    additive=True,
    prunable=True,
    rotation_invariant=True,
    takes_norm=True,
    traceable=True,
    starting_scale=matching_scale,
    internals=Internals(gradients=_gradients, shrinkage=SHRINKAGE),
)
