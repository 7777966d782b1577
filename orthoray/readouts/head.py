"""The head readout: a probe that is trained as a parser (Hall Maudslay et al., 2020).

The probability that word j is the head of word i is a softmax over j ≠ i of −‖yᵢ − yⱼ‖². One more
j, a learnt point, stands for the root. The loss is the cross-entropy.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from orthoray.readouts import distance
from orthoray.readouts.metrics import Metric
from orthoray.readouts.norms import squared_norms
from orthoray.readouts.readout import Internals, Parameter, Readout
from orthoray.support.deferred import torch

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from torch import Tensor

_STARTING_DISTANCE = 8.0
"""The typical squared distance between two words at the start."""


def _logits(
    y: Float[Tensor, "*batch word rank"], root: Float[Tensor, " rank"]
) -> Float[Tensor, "*batch word word"]:
    between_words = distance.squared_distances(distance.centred(y))
    return -(between_words + squared_norms(y - root).diag_embed())


def _bits(
    logits: Float[Tensor, "*batch word word"], heads: Int[Tensor, "*batch word"]
) -> Float[Tensor, "*batch word"]:
    return logits.log_softmax(-1).gather(-1, heads[..., None])[..., 0] / -math.log(2)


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
    internals=Internals(),
)
