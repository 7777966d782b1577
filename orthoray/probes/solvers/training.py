"""What the two solvers share. A solver yields epochs, and knows nothing of who is watching."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.applying import Parameters, predict_padded, sentence_losses
from orthoray.probes.blocks import blocks
from orthoray.probes.data import Split
from orthoray.probes.layout import stack_order
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.readouts.distance import centred
from orthoray.structures.objective import readout_of
from orthoray.support.products import product


class DivergedError(ArithmeticError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class Epoch:
    figures: dict[str, float]
    """The points that the epoch adds to the curves: `step`, `train_loss`, `dev_loss`, penalties."""
    probe: Callable[[], Probe]
    """This builds the probe that stopping here would give. It is valid until the solver goes on."""
    last: bool
    warning: str = ""


class StackWeights(NamedTuple):
    """The trained tensors of several trials, for the vectors as they were given.

    A trial's objectives are in their `stack_order`.
    """

    v: Float[Tensor, "trial rotation width rank"] | None
    d: Float[Tensor, "trial objective rank"]
    parameters: Sequence[Parameters]

    def on_host(self) -> "StackWeights":
        v = None if self.v is None else self.v.cpu()
        parameters = [{name: t.cpu() for name, t in values.items()} for values in self.parameters]
        return StackWeights(v, self.d.cpu(), parameters)


class SplitLoss:
    """Computes the loss on the whole sentences of a split, such as dev."""

    def __init__(self, split: Split) -> None:
        if not any(readout_of(name).needs_whole_sentences for name in split.gold):
            split = split.only_words_with_targets()
        self._blocks = [
            (block, {name: block.gold(name) for name in split.gold}) for block in blocks(split)
        ]

    def total(
        self, trials: Sequence[Settings], weights: StackWeights, rotation: int = 0
    ) -> Float[Tensor, " trial"]:
        """Return the sum of each trial's losses over its objectives and all sentences."""
        v = None if weights.v is None else weights.v[:, rotation]
        totals = weights.d.new_zeros(len(trials))
        by_position = list(zip(*(stack_order(trial.objectives) for trial in trials), strict=True))
        for block, gold in self._blocks:
            x = block.vectors()
            z = x[None] if v is None else product(x.flatten(0, 1), v).unflatten(1, x.shape[:2])
            for position, names in enumerate(by_position):
                readout = trials[0].readouts[names[0]]
                y = z * weights.d[:, position, None, None]
                y = centred(y) if readout.shift_invariant else y
                parameters = weights.parameters[position]
                predicted = predict_padded(readout, y, block.lengths, parameters, trials[0].p)
                targets = torch.stack([gold[name] for name in names])
                totals += sentence_losses(readout, predicted, targets, block.lengths).sum(1)
        return totals


def linear_probe(
    settings: Settings,
    v: Float[Tensor, "width rank"],
    d: Float[Tensor, " rank"],
    unit: float = 1.0,
    labels: Mapping[str, Sequence[str]] | None = None,
    parameters: Parameters | None = None,
) -> Probe:
    """Return the probe of the linear map V·diag(d), whose columns may lie at any angle.

    It is held as its singular value decomposition (Eq. 5), if the readout then predicts the same.
    """
    [(objective, readout)] = settings.readouts.items()
    parameters = parameters or {}
    if readout.rotation_invariant:
        v, d, turn = torch.linalg.svd(v * d, full_matrices=False)
        parameters = {
            name: values @ turn.T if readout.parameters[name].has_rank else values
            for name, values in parameters.items()
        }
    return Probe(settings, v, d[None], unit, labels, {objective: parameters})
