"""The label readout: a softmax over W(d ⊙ z) + b, as in DepProbe (Müller-Eberstein et al., 2022).

W's columns have unit length, so that d alone says how much a dimension counts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from orthoray.readouts.gradients import Gradients, RowInputs
from orthoray.readouts.readout import Internals, Parameter, Readout
from orthoray.support.deferred import torch
from orthoray.support.products import product

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor

_SCALE = 0.5
_WEIGHTS_RATE = 0.1
"""The learning rate of W, as a share of a typical weight."""
_SPARSITY = 2e-3
"""This is added to λ_S. A softmax never gains by a weight of zero, so it would select all."""


def _logits(
    y: Float[Tensor, "*word rank"],
    weights: Float[Tensor, "label rank"],
    biases: Float[Tensor, " label"],
) -> Float[Tensor, "*word label"]:
    return y @ weights.mT + biases


def _random_unit_columns(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    labels, rank = shape
    # One column is drawn and not used. Without it, every seed would give another probe than it did.
    weights = random.standard_normal((labels, rank + 1), "f4")[:, :rank]
    return weights / np.linalg.norm(weights, axis=0)


def _keep_unit_columns(
    weights: Float[Tensor, "trial label rank"],
    gradient: Float[Tensor, "trial label rank"],
    descend: Callable[[Tensor], None],
) -> None:
    along = (gradient * weights).sum(1, keepdim=True)
    descend(gradient.addcmul_(weights, along, value=-1))
    weights.mul_(weights.square().sum(1, keepdim=True).clamp_(min=1e-30).rsqrt_())


def _gradients(inputs: RowInputs) -> Iterator[Gradients]:
    z = inputs.z.flatten(1, 2)
    for objective, d in enumerate(inputs.d.split(1, dim=1)):
        w = inputs.parameters[objective]["weights"]
        biases = inputs.parameters[objective]["biases"]
        targets = inputs.targets.select(1, objective).viewed(lambda t: t.flatten(1)[:, None])
        gold = targets.gold.long()
        scaled = w * d
        log_p = product(scaled, z.mT).add_(biases[..., None]).log_softmax(1)
        loss = -(log_p.gather(1, gold) * targets.weights).sum((1, 2))
        is_gold = gold == torch.arange(w.shape[1], device=z.device)[:, None]
        slopes = log_p.exp_().sub_(is_gold.to(z.dtype)).mul_(targets.weights)
        moments = product(slopes, z)
        # A weight that has reached zero stays there, as those of the other readouts do.
        dd = (moments * w).sum(1, keepdim=True).mul_(d > 0)
        in_parameters = {"weights": moments.mul_(d), "biases": slopes.sum(2)}
        dz = product(slopes.mT, scaled)
        yield Gradients(loss, dz, dd, [in_parameters]).weighed(inputs, objective)


LABEL = Readout(
    "label",
    targets="labels",
    predict=_logits,
    parameters={
        "weights": Parameter(
            ("labels", "rank"),
            start=_random_unit_columns,
            rate=lambda shape: float(np.float32(_WEIGHTS_RATE) / np.float32(shape[0] ** 0.5)),
            update=_keep_unit_columns,
        ),
        "biases": Parameter(("labels",), rate=0.05),
    },
    local=True,
    prunable=True,
    rotation_invariant=True,
    traceable=True,
    starting_scale=lambda y, targets, p: torch.full_like(targets, _SCALE),
    internals=Internals(gradients=_gradients, classifier=("weights", "biases"), sparsity=_SPARSITY),
)
