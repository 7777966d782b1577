"""Trying a readout on a few made-up words: its shapes, its gradients and what it has promised."""

import traceback
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from orthoray.probes.applying import Parameters, loss_of, predict
from orthoray.readouts.readout import Readout
from orthoray.support.errors import first_line

_BATCH = 2, 3
_WORDS = 5
_SIZES = {"labels": 4, "rank": 8}
_DEVIATION = 0.1
"""The words are this small so that they lie within the unit ball, which some geometries need."""
_TOLERANCE = 0.01
"""How far two predictions may differ by rounding, as a share of the range of all."""
_LIBRARIES = [Path(torch.__file__).parent, Path(np.__file__).parent, Path(__file__).parents[1]]


@torch.inference_mode(False)
@torch.enable_grad()
def readout_fault(readout: Readout) -> str | None:
    """Return what is wrong with a readout, as the end of a sentence about it."""
    try:
        return next(_faults(readout), None)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f" at {frame.filename}:{frame.lineno}"
            for frame in frames
            if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
        ]
        return (
            f"raised {type(error).__name__}{''.join(lines[-1:])} ({first_line(error)}), on words "
            f"of shape {(*_BATCH, _WORDS, _SIZES['rank'])}; it must take (..., words, rank), and "
            "return a tensor"
        )


def _faults(readout: Readout) -> Iterator[str]:
    random = np.random.default_rng(0)
    y = torch.tensor(random.normal(0, _DEVIATION, (*_BATCH, _WORDS, _SIZES["rank"]))).float()
    parameters = {
        name: torch.tensor(parameter.starting_values(parameter.sized(_SIZES), random))
        for name, parameter in readout.parameters.items()
    }
    predicted = predict(readout, y.requires_grad_(), parameters, 2)
    last_axis = [_WORDS] * readout.predicts_pairs + [_SIZES["labels"]] * readout.has_labels
    if predicted.shape != (wanted := (*_BATCH, _WORDS, *last_axis)):
        yield (
            f"predicts the shape {tuple(predicted.shape)} from {tuple(y.shape)}; its "
            f"{readout.targets} need {wanted}"
        )
    if not predicted.isfinite().all():
        yield "predicts NaN or infinity; clamp the argument of any sqrt, log or acosh"

    shape = *_BATCH, *readout.shape(_WORDS)
    gold = torch.ones(shape, dtype=torch.float if readout.is_correlated else torch.long)
    functions = {"loss": loss_of(readout)} | {m.name: m.values for m in readout.metrics}
    for name, function in functions.items():
        if (found := function(predicted, gold).shape) != shape:
            yield (
                f"returns the shape {tuple(found)} as its {name}, for gold values of shape "
                f"{shape}; return a value for each target, and do not average them"
            )
    loss = loss_of(readout)(predicted, gold).sum()
    if not loss.requires_grad:
        yield "has no gradient; compute it with torch, and without detach, NumPy or rounding"
    if not torch.autograd.grad(loss, y)[0].isfinite().all():
        yield (
            "has a gradient that is not finite, as sqrt has at 0 and acosh at 1, where a word "
            "meets itself; clamp their arguments a little above that"
        )
    predicted = predicted.detach()
    for flag, expected, other in _promises(readout, y.detach(), parameters, predicted):
        if (expected - other).abs().max() > _TOLERANCE * (predicted.max() - predicted.min()):
            yield f"is declared {flag}, and is not; remove {flag}=True"


def _promises(
    readout: Readout, y: Tensor, parameters: Parameters, predicted: Tensor
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yield each flag that is set, with two tensors that are equal if it holds."""

    def through(matrix: Tensor) -> Tensor:
        """Return the predictions with the coordinates of the words and the parameters changed."""
        changed = {
            name: values @ matrix if readout.parameters[name].has_rank else values
            for name, values in parameters.items()
        }
        return predict(readout, y @ matrix, changed, 2)

    identity = torch.eye(y.shape[-1])
    if readout.local:
        fewer = predicted[..., 2:, 2:] if readout.predicts_pairs else predicted[:, :, 2:]
        yield "local", fewer, predict(readout, y[:, :, 2:], parameters, 2)
    if readout.shift_invariant:
        yield "shift_invariant", predicted, predict(readout, y + _DEVIATION, parameters, 2)
    if readout.symmetric and readout.predicts_pairs:
        yield "symmetric", predicted, predicted.mT * (1 - torch.eye(_WORDS))
    if readout.additive:
        first = torch.arange(len(identity)) < 3
        yield "additive", predicted, through(identity * first) + through(identity * ~first)
    if readout.prunable:
        zeros = torch.zeros_like(identity)
        yield "prunable", predicted, through(torch.cat([zeros, identity, zeros], 1))
    if readout.rotation_invariant:
        yield "rotation_invariant", predicted, through(torch.linalg.qr(identity + 1).Q)
