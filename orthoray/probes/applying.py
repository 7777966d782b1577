"""Calling a readout's functions on padded sentences, with no more than it has promised to bear."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from orthoray.readouts.readout import Readout
from orthoray.support.arrays import Indices

Parameters = Mapping[str, Tensor]
"""A readout's own tensors, by name."""
Predictions = Float[Tensor, "probe sentence word ..."]
PerTarget = Callable[[Tensor, Tensor], Tensor]
"""A loss or a metric: it takes predictions and gold values, and returns a value for each target."""


def predict(readout: Readout, y: Tensor, parameters: Parameters, p: float) -> Tensor:
    """Return the predictions of one probe."""
    norm = {"p": p} if readout.takes_norm else {}
    return readout.predict(y, **parameters, **norm).to(y.dtype)


def predict_stacked(readout: Readout, y: Tensor, parameters: Parameters, p: float) -> Tensor:
    """Return the predictions of several probes. The words and the parameters have an axis for them.

    A readout's function knows the parameters of one probe only.
    """
    if not parameters:
        return predict(readout, y, {}, p)
    if readout.traceable and not y.is_cpu:
        return torch.vmap(partial(predict, readout, p=p))(y, dict(parameters))
    return torch.stack(
        [predict(readout, words, of_probe(parameters, n), p) for n, words in enumerate(y)]
    )


def of_probe(parameters: Parameters, number: int) -> Parameters:
    return {name: values[number] for name, values in parameters.items()}


def predict_padded(
    readout: Readout,
    y: Float[Tensor, "probe sentence word rank"],
    lengths: Indices,
    parameters: Parameters,
    p: float,
) -> Predictions:
    """Return the predictions for padded sentences. As a head, padding has the logit -∞."""
    if readout.local:
        predicted = predict_stacked(readout, y, parameters, p)
    else:
        parts = [
            (sentences, predict_stacked(readout, y[:, sentences, :length], parameters, p))
            for sentences, length in _by_length(lengths)
        ]
        predicted = _padded(parts, len(lengths))
    if readout.chooses_heads:
        is_padding = torch.from_numpy(np.arange(y.shape[2]) >= lengths[:, None]).to(y.device)
        predicted = predicted.masked_fill(is_padding[:, None], -torch.inf)
    return predicted


def _by_length(lengths: Indices) -> Iterator[tuple[list[int], int]]:
    """Yield the sentences of each length, with that length. The longest come last."""
    for length in np.unique(lengths).tolist():
        yield np.flatnonzero(lengths == length).tolist(), length


def _padded(parts: list[tuple[list[int], Tensor]], sentences: int) -> Tensor:
    """Put the values of each length's sentences in their positions among zeros."""
    longest = parts[-1][1]
    whole = longest.new_zeros(len(longest), sentences, *longest.shape[2:])
    for numbers, values in parts:
        corner = whole[tuple(map(slice, (*whole.shape[:2], *values.shape[2:])))]
        corner[:, numbers] = values
    return whole


def loss_of(readout: Readout) -> PerTarget:
    return readout.loss or (_absolute_error if readout.is_correlated else cross_entropy)


def _absolute_error(predicted: Tensor, gold: Tensor) -> Tensor:
    return (predicted - gold).abs()


def cross_entropy(logits: Tensor, gold: Tensor) -> Tensor:
    return -logits.log_softmax(-1).gather(-1, gold[..., None])[..., 0]


def target_values(
    readout: Readout,
    function: PerTarget,
    predicted: Predictions,
    gold: Float[Tensor, "#probe sentence word ..."],
    lengths: Indices,
) -> tuple[Tensor, Bool[Tensor, "#probe sentence word ..."]]:
    """Return the function's value for each target of padded sentences, and where there is one."""
    known = ~gold.isnan()
    if readout.chooses_heads:
        gold = gold.where(gold >= 0, torch.arange(gold.shape[-1], device=gold.device))
    if not readout.is_correlated:
        gold = gold.nan_to_num().long()
    gold = gold.expand(len(predicted), *gold.shape[1:])
    if readout.local:
        return function(predicted, gold), known
    parts = []
    for sentences, length in _by_length(lengths):
        words = slice(None), sentences, slice(length)
        pairs = *words, slice(length)
        part = predicted[pairs if readout.predicts_pairs else words]
        parts.append((sentences, function(part, gold[pairs if readout.pairwise else words])))
    return _padded(parts, len(lengths)), known


def sentence_losses(
    readout: Readout,
    predicted: Predictions,
    gold: Float[Tensor, "#probe sentence word ..."],
    lengths: Indices,
) -> Float[Tensor, "probe sentence"]:
    """Return the mean loss over each sentence's targets, or 0 where it has none."""
    losses, known = target_values(readout, loss_of(readout), predicted, gold, lengths)
    return losses.where(known, 0).flatten(2).sum(2) / known.flatten(2).sum(2).clamp(min=1)
