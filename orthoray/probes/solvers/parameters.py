"""A stack's trained tensors, each with its optimiser's state."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

_STATE = "values", "mean", "square"
_CLASSIFIER_RATE, _BIAS_RATE = 0.1, 0.05
"""The first as a share of a typical weight."""
_DIRECTION_MEMORY = 0.99


class Pace(NamedTuple):
    """Where a parameter is in its training. Both are tensors, so that a replay reads them anew."""

    lr_factor: Float[Tensor, ""]
    updates: Float[Tensor, ""]
    """How many it has had with this one, for Adam's correction of bias."""


@dataclass
class Parameter:
    """Values with their step sizes and Adam's moments. The first axis is the trial's."""

    values: Tensor
    rates: Tensor
    mean: Tensor
    square: Tensor

    @classmethod
    def at(cls, values: Tensor, rates: Tensor) -> "Parameter":
        values = values.contiguous()  # The fused kernel takes all its tensors in one layout.
        return cls(values, rates, torch.zeros_like(values), torch.zeros_like(values))

    @property
    def state(self) -> list[Tensor]:
        """The tensors that a step changes."""
        return [getattr(self, key) for key in _STATE]

    def descend(self, gradient: Tensor, pace: Pace) -> None:
        """Take a step of Adam, by the one kernel that `torch.optim.Adam(fused=True)` uses.

        That kernel takes a single rate. So it moves a tensor of zeros, and each entry's own rate is
        applied to the move.
        """
        move = torch.zeros_like(self.values)
        torch._fused_adam_(
            [move],
            [gradient.contiguous()],
            [self.mean],
            [self.square],
            [],
            [pace.updates],
            lr=1.0,
            beta1=0.9,
            beta2=0.99,
            eps=1e-15,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        self.values.addcmul_(move, self.rates * pace.lr_factor)

    def of_trials(self, trials: Int[Tensor, " trial"]) -> "Parameter":
        return Parameter(*(getattr(self, field.name)[trials] for field in fields(self)))

    def of_columns(self, columns: Int[Tensor, "trial 1 rank"]) -> "Parameter":
        """Return these columns alone. The rates must be the same in all columns."""
        places = columns.expand(-1, self.values.shape[1], -1)
        return replace(self, **{key: getattr(self, key).gather(2, places) for key in _STATE})

    def rotation(self, number: Int[Tensor, " 1"]) -> "Parameter":
        """Return a copy of one of several rotations, which lie one below the other."""
        parts = {key: self._rotations(key).index_select(1, number)[:, 0] for key in _STATE}
        return replace(self, **parts)

    def set_rotation(self, number: Int[Tensor, " 1"], rotation: "Parameter") -> None:
        for key in _STATE:
            self._rotations(key).index_copy_(1, number, getattr(rotation, key)[:, None])

    def _rotations(self, key: str) -> Float[Tensor, "trial rotation width rank"]:
        return torch.as_tensor(getattr(self, key)).unflatten(1, (-1, self.rates.shape[1]))


@dataclass
class Classifier:
    """One objective's weights (trial, label, rank) and biases (trial, label, 1)."""

    weights: Parameter
    biases: Parameter

    @classmethod
    def of(cls, values: Float[Tensor, "trial label rank+1"], trained: bool) -> "Classifier":
        rates = torch.full_like(values[:, :1, :1], float(trained))
        weights, biases = values[..., :-1], values[..., -1:]
        return cls(
            Parameter.at(weights, rates * _CLASSIFIER_RATE / values.shape[1] ** 0.5),
            Parameter.at(biases, rates * _BIAS_RATE),
        )

    @classmethod
    def random(cls, seeds: list[int], labels: int, rank: int, device: torch.device) -> "Classifier":
        shape = labels, rank + 1
        noise = np.stack(
            [np.random.default_rng([s, 2]).standard_normal(shape, "f4") for s in seeds]
        )
        noise /= np.linalg.norm(noise, axis=1, keepdims=True)
        noise[..., -1] = 0
        return cls.of(torch.from_numpy(noise).to(device), trained=True)

    @property
    def values(self) -> Float[Tensor, "trial label rank+1"]:
        return torch.cat([self.weights.values, self.biases.values], 2)

    def descend(self, in_weights: Tensor, in_biases: Tensor, pace: Pace) -> None:
        """Take a step that leaves each column of the weights at unit length."""
        w = self.weights.values
        along = (in_weights * w).sum(1, keepdim=True)
        self.weights.descend(in_weights.addcmul_(w, along, value=-1), pace)
        w.mul_(w.square().sum(1, keepdim=True).rsqrt_())
        self.biases.descend(in_biases, pace)

    def track(self, directions: Float[Tensor, "trial label rank"]) -> None:
        """Keep a polar probe's running sum of each label's directions, in place of weights."""
        self.weights.values.mul_(_DIRECTION_MEMORY).add_(directions)
