"""A readout's gradients on a batch of rows: by autograd, unless it has derived them by hand."""

from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from orthoray.probes.applying import Parameters, loss_of, of_probe, predict, predict_stacked
from orthoray.readouts.distance import centred
from orthoray.readouts.gradients import Gradients, RowInputs, RowTargets, through_scaling
from orthoray.readouts.readout import Readout
from orthoray.support.arrays import spans


def gradients(readout: Readout, inputs: RowInputs) -> Iterator[Gradients]:
    """Yield the gradients of the readout's objectives, in their order, singly or together."""
    if readout.internals.gradients:
        return readout.internals.gradients(inputs)
    return (_by_autograd(readout, inputs, number) for number in range(inputs.d.shape[1]))


def summed(parts: list[Gradients]) -> Gradients:
    """Return the gradients of a probe's objectives together. They all read the same z."""
    first, *others = parts
    for other in others:
        first.loss.add_(other.loss)
        first.words.add_(other.words)
    scales = torch.cat([part.scales for part in parts], 1) if others else first.scales
    return Gradients(first.loss, first.words, scales)


def _by_autograd(readout: Readout, inputs: RowInputs, objective: int) -> Gradients:
    d = inputs.d[:, objective, None]
    given = inputs.parameters[objective] if inputs.parameters else {}
    with torch.enable_grad():
        y = (inputs.z * d[:, None]).requires_grad_()
        leaves = {name: values.detach().requires_grad_() for name, values in given.items()}
        loss = objective_loss(readout, y, leaves, inputs, objective)
        dy, *in_leaves = torch.autograd.grad(
            loss.sum(), [y, *leaves.values()], materialize_grads=True
        )
    found = through_scaling(loss.detach(), dy.flatten(1, 2), inputs.z.flatten(1, 2), d)
    found.scales.mul_(d != 0)  # A weight that has reached zero stays there.
    in_parameters = dict(zip(leaves, in_leaves, strict=True))
    return found._replace(parameters=[in_parameters]).weighed(inputs, objective)


def in_use(readout: Readout, parameters: Parameters, d: Float[Tensor, "*trial rank"]) -> Parameters:
    """Return the parameters with zeros where y has them, so that pruning changes no prediction."""
    masked = dict(parameters)
    for name, values in parameters.items():
        if readout.prunable and readout.parameters[name].has_rank:
            inner_axes = [1] * (values.ndim - d.ndim)
            masked[name] = values * (d != 0).view(*d.shape[:-1], *inner_axes, -1)
    return masked


def objective_loss(
    readout: Readout,
    y: Float[Tensor, "trial row slot rank"],
    parameters: Parameters,
    inputs: RowInputs,
    objective: int,
) -> Float[Tensor, " trial"]:
    """Return the batch's loss under one objective, for these scaled words."""
    parameters = in_use(readout, parameters, inputs.d[:, objective])
    targets = inputs.targets.select(2 if readout.pairwise else 1, objective)
    if not readout.local:
        losses = [
            _whole_sentence_loss(
                readout, words, of_probe(parameters, n), targets.select(0, n), segments, inputs.p
            )
            for n, (words, segments) in enumerate(zip(y, inputs.segments, strict=True))
        ]
        return torch.stack(losses)
    y = centred(y) if readout.shift_invariant else y
    predicted = predict_stacked(readout, y, parameters, inputs.p)
    if readout.chooses_heads:
        together = inputs.segments[..., :, None] == inputs.segments[..., None, :]
        predicted = predicted.where(together, -torch.inf)
    return _weighted_losses(readout, predicted, targets).flatten(1).sum(1)


def _whole_sentence_loss(
    readout: Readout,
    y: Float[Tensor, "row slot rank"],
    parameters: Parameters,
    targets: RowTargets,
    segments: Int[Tensor, "row slot"],
    p: float,
) -> Float[Tensor, ""]:
    """Return one trial's loss. The sentences are taken out of their rows, a length at a time."""
    slots = y.shape[1]
    first_slots = segments.cpu().numpy()
    first_words = (first_slots + slots * np.arange(len(y))[:, None])[first_slots >= 0]
    starts, lengths = np.unique(first_words, return_counts=True)
    order = np.argsort(lengths, kind="stable")
    words = torch.from_numpy(spans(starts[order], lengths[order])).to(y.device)
    distinct, counts = np.unique(lengths, return_counts=True)
    sizes = (distinct * counts).tolist()
    vectors = y.flatten(0, 1).index_select(0, words).split(sizes)

    total = y.new_zeros(())
    for length, part, positions in zip(distinct.tolist(), vectors, words.split(sizes), strict=True):
        predicted = predict(readout, part.unflatten(0, (-1, length)), parameters, p)
        of_sentences = _targets_at(readout, targets, positions.view(-1, length), slots)
        total = total + _weighted_losses(readout, predicted, of_sentences).sum()
    return total


def _targets_at(
    readout: Readout, targets: RowTargets, words: Int[Tensor, "sentence word"], slots: int
) -> RowTargets:
    """Return the targets of some sentences, given their words' positions among all rows' slots."""
    index = (words[:, :, None], words[:, None, :] % slots) if readout.pairwise else (words,)
    gold, weights = targets.viewed(lambda tensor: tensor.flatten(0, 1)[index])
    return RowTargets(gold - words[:, :1] % slots if readout.chooses_heads else gold, weights)


def _weighted_losses(readout: Readout, predicted: Tensor, targets: RowTargets) -> Tensor:
    gold, weights = targets
    known = (weights > 0) & ~gold.isnan()
    if not readout.is_correlated:
        gold = gold.long()
    elif predicted.requires_grad:
        # Where gold is NaN, so is the slope of most losses. This keeps it from reaching the words.
        predicted.register_hook(lambda slopes: slopes.where(known | ~slopes.isnan(), 0))
    return loss_of(readout)(predicted, gold).where(known, 0) * weights
