"""The data term of Eq. 11 and 12.

A sentence's loss is the mean absolute error over its unmasked targets; a batch's is their mean.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.data import Batch, Group
from orthoray.probes.geometry import squared_distances, squared_norms
from orthoray.probes.settings import is_distance


def loss(y: Float[Tensor, "word rank"], batch: Batch, objective: str, p: float = 2) -> Tensor:
    """For words that are rotated and scaled."""
    if not is_distance(objective):
        return depth_loss(squared_norms(y, p), batch, objective)[0]
    parts = [
        distance_loss(squared_distances(group.pad(y), p), batch, group, objective)[0]
        for group in batch.groups
    ]
    return torch.stack(parts).sum()


def depth_loss(
    predicted: Float[Tensor, " word"], batch: Batch, objective: str
) -> tuple[Tensor, Float[Tensor, " word"]]:
    """The loss, and its slope in each prediction."""
    gold, weight = batch.depths(objective)
    return _absolute((predicted - gold).masked_fill_(gold.isnan(), 0), weight / len(batch))


def distance_loss(
    predicted: Float[Tensor, "sentence word word"], batch: Batch, group: Group, objective: str
) -> tuple[Tensor, Float[Tensor, "sentence word word"]]:
    """The group's share of the loss, and its slope in each prediction."""
    gold = batch.split.gold[objective].take(group.pairs)
    error = (predicted - gold).masked_fill_(gold.isnan() | group.padding, 0)
    weight = batch.split.weights[objective][group.sentences, None, None]
    return _absolute(error, weight / len(batch))


def _absolute(error: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    slope = error.sign().mul_(weight)
    return torch.dot(slope.flatten(), error.flatten()), slope
