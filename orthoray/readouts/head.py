"""The head readout: a probe that is trained as a parser (Hall Maudslay et al., 2020).

The probability that word j is the head of word i is a softmax over j ≠ i of −‖yᵢ − yⱼ‖². One more
j, a learnt point, stands for the root. The loss is the cross-entropy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from orthoray.readouts import distance
from orthoray.readouts.gradients import Gradients, RowInputs, through_scaling
from orthoray.readouts.metrics import Metric
from orthoray.readouts.norms import squared_norms
from orthoray.readouts.readout import Internals, Parameter, Readout
from orthoray.support.deferred import torch
from orthoray.support.products import product

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from torch import Tensor

_STARTING_DISTANCE = 8.0
"""The typical squared distance between two words at the start."""
_SHRINKAGE = 4.0
_NOISE = 3.0
"""A softmax fits a small treebank's noise readily. On 300 sentences of GUM, with bert-base-cased,
three times a distance's noise raises dev UUAS from 65 to 72, and takes the bits from 3 to 2."""


def _logits(
    y: Float[Tensor, "*batch word rank"], root: Float[Tensor, " rank"]
) -> Float[Tensor, "*batch word word"]:
    between_words = distance.squared_distances(distance.centred(y))
    return -(between_words + squared_norms(y - root).diag_embed())


def _bits(
    logits: Float[Tensor, "*batch word word"], heads: Int[Tensor, "*batch word"]
) -> Float[Tensor, "*batch word"]:
    return logits.log_softmax(-1).gather(-1, heads[..., None])[..., 0] / -math.log(2)


def _gradients(inputs: RowInputs) -> Iterator[Gradients]:
    """Yield what autograd would, in fewer operations and for all trials of a stack at once."""
    apart = inputs.segments[..., :, None] != inputs.segments[..., None, :]
    slots = torch.arange(apart.shape[-1], device=apart.device)
    for objective, d in enumerate(inputs.d.split(1, dim=1)):
        heads, weights = inputs.targets.select(1, objective).viewed(lambda t: t[..., None])
        root = inputs.parameters[objective]["root"][:, None] * (d != 0)
        y = inputs.z * d[:, None]
        from_root = y - root[:, None]
        y = distance.centred(y)
        distances = distance.squared_distances(y)
        distances.diagonal(dim1=-2, dim2=-1).copy_(squared_norms(from_root))
        log_p = distances.neg_().masked_fill_(apart, -math.inf).log_softmax(-1)
        loss = -(log_p.gather(-1, heads.long()) * weights).sum((1, 2, 3))
        slopes = log_p.exp_().sub_((heads == slots).to(y.dtype)).mul_(2 * weights)
        from_root.mul_(slopes.diagonal(dim1=-2, dim2=-1)[..., None])
        dy = product(distance.laplacian(slopes + slopes.mT), y).sub_(from_root)
        found = through_scaling(loss, dy.flatten(1, 2), inputs.z.flatten(1, 2), d)
        in_root = {"root": from_root.sum((1, 2))}
        yield found._replace(parameters=[in_root]).weighed(inputs, objective)


def _starting_scale(y: Tensor, targets: Tensor, p: float) -> Tensor:
    return distance.starting_scale(y, torch.full_like(targets, _STARTING_DISTANCE), 2)


HEAD = Readout(
    "head",
    targets="heads",
    predict=_logits,
    parameters={"root": Parameter(("rank",))},
    metrics=[Metric("bits", _bits, title="bits a word", higher_is_better=False)],
    local=True,
    prunable=True,
    rotation_invariant=True,
    traceable=True,
    starting_scale=_starting_scale,
    internals=Internals(gradients=_gradients, shrinkage=_SHRINKAGE, noise=_NOISE),
)
