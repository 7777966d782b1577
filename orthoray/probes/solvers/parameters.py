"""A stack's trained tensors, each with its optimiser's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from orthoray.probes.applying import Parameters
from orthoray.readouts.readout import Readout

_STATE = "values", "mean", "square"


class AdamClock(NamedTuple):
    """Where a tensor is in its training. Both are tensors, so that a replay reads them anew."""

    lr_factor: Float[Tensor, ""]
    updates: Float[Tensor, ""]
    """The number of updates up to this one, for Adam's correction of bias."""


@dataclass
class Trained:
    """Values with their step sizes and Adam's moments. The first axis is the trial's."""

    values: Tensor
    rates: Tensor
    mean: Tensor
    square: Tensor

    @classmethod
    def at(cls, values: Tensor, rates: Tensor) -> "Trained":
        values = values.contiguous()  # The fused kernel takes all its tensors in one layout.
        return cls(values, rates, torch.zeros_like(values), torch.zeros_like(values))

    @property
    def state(self) -> list[Tensor]:
        """The tensors that a step changes."""
        return [getattr(self, key) for key in _STATE]

    def descend(self, gradient: Tensor, clock: AdamClock) -> None:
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
            [clock.updates],
            lr=1.0,
            beta1=0.9,
            beta2=0.99,
            eps=1e-15,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
        self.values.addcmul_(move, self.rates * clock.lr_factor)

    def of_trials(self, trials: Int[Tensor, " trial"]) -> "Trained":
        return Trained(*(getattr(self, field.name)[trials] for field in fields(self)))

    def of_columns(self, columns: Int[Tensor, "trial rank"]) -> "Trained":
        """Return these entries of the last axis alone. The rates must not vary along it."""
        inner_axes = self.values.shape[1:-1]
        index = columns.view(len(columns), *[1] * len(inner_axes), -1).expand(-1, *inner_axes, -1)
        return replace(self, **{key: getattr(self, key).gather(-1, index) for key in _STATE})

    def rotation(self, number: Int[Tensor, " 1"]) -> "Trained":
        """Return a copy of one of several rotations, which lie one below the other."""
        parts = {key: self._rotations(key).index_select(1, number)[:, 0] for key in _STATE}
        return replace(self, **parts)

    def set_rotation(self, number: Int[Tensor, " 1"], rotation: "Trained") -> None:
        for key in _STATE:
            self._rotations(key).index_copy_(1, number, getattr(rotation, key)[:, None])

    def _rotations(self, key: str) -> Float[Tensor, "trial rotation width rank"]:
        return torch.as_tensor(getattr(self, key)).unflatten(1, (-1, self.rates.shape[1]))


@dataclass
class ReadoutParameters:
    """The parameters that one objective's readout declares, for all trials of a stack."""

    readout: Readout
    tensors: dict[str, Trained]

    @classmethod
    def at_start(
        cls,
        readout: Readout,
        seeds: Sequence[int],
        sizes: Mapping[str, int],
        device: torch.device,
    ) -> "ReadoutParameters":
        """Return each seed's starting values. `sizes` gives "labels" and "rank"."""
        tensors = {}
        for number, (name, parameter) in enumerate(readout.parameters.items()):
            shape = parameter.sized(sizes)
            starts = [
                parameter.starting_values(shape, np.random.default_rng([seed, 2, number]))
                for seed in seeds
            ]
            rate = parameter.rate(shape) if callable(parameter.rate) else parameter.rate
            tensors[name] = _with_rate(torch.from_numpy(np.stack(starts)).to(device), rate)
        return cls(readout, tensors)

    @classmethod
    def frozen(cls, readout: Readout, values: Parameters) -> "ReadoutParameters":
        return cls(readout, {name: _with_rate(tensor, 0) for name, tensor in values.items()})

    @property
    def values(self) -> Parameters:
        return {name: tensor.values for name, tensor in self.tensors.items()}

    def descend(self, gradients: Parameters, clock: AdamClock) -> None:
        for name, tensor in self.tensors.items():
            if update := self.readout.parameters[name].update:
                update(tensor.values, gradients[name], partial(tensor.descend, clock=clock))
            else:
                tensor.descend(gradients[name], clock)

    def keep_trials(self, trials: Int[Tensor, " trial"]) -> None:
        self.tensors = {name: tensor.of_trials(trials) for name, tensor in self.tensors.items()}

    def keep_columns(self, columns: Int[Tensor, "trial rank"]) -> None:
        for name, tensor in self.tensors.items():
            if self.readout.parameters[name].has_rank:
                self.tensors[name] = tensor.of_columns(columns)


def _with_rate(values: Tensor, rate: float) -> Trained:
    rates = values.new_full((len(values), *[1] * (values.ndim - 1)), float(rate))
    return Trained.at(values, rates)
