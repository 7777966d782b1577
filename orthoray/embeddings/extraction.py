"""Running the model: one vector a word, for all wanted layers in one pass."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.loading import load_network
from orthoray.embeddings.placement import Placement
from orthoray.embeddings.source import ModelOptions
from orthoray.embeddings.states import HiddenStates, Traits
from orthoray.embeddings.weights import weights_digest
from orthoray.support.arrays import spans
from orthoray.support.errors import InputError
from orthoray.support.products import product

_CPU_BATCH_PIECES = 2000
_GPU_BATCH_PIECES, _GPU_BATCH_VALUES = 2**15, 2**25
"""A wide model gets fewer pieces, so that a layer's states stay within so many values."""


class Extractor:
    """A loaded model that gives word vectors.

    The weights are loaded straight onto the device, and stay there as long as the extractor lives.
    A `placement` spreads them over several; `device` then takes the input and gives the vectors.
    """

    def __init__(
        self,
        model: Path | Folders,
        device: torch.device,
        options: ModelOptions | None = None,
        placement: Placement | None = None,
    ) -> None:
        placement = placement or Placement.on([device])
        network = load_network(model, options or ModelOptions(), placement)
        if device.type == "cuda" and not all(weight.is_cuda for weight in network.parameters()):
            folder = Folders.of(model).weights
            raise InputError(f"model: the weights in {folder} do not fit their GPUs; raise `gpus`")
        for module in network.modules():
            if (
                type(module) is nn.Linear
                and placement.device_map is None
                and module.weight.dtype == torch.float
            ):
                module.forward = partial(_linear, module.weight, module.bias)  # type: ignore[method-assign]
        self.states, self._device = HiddenStates(network, device), device
        on_gpu = min(_GPU_BATCH_PIECES, _GPU_BATCH_VALUES // max(self.states.traits.widths))
        self._batch_pieces = _CPU_BATCH_PIECES if device.type == "cpu" else on_gpu

    def examine(self) -> Traits:
        """Return what trying the model has found, with a digest for which all weights are read."""
        return self.states.traits._replace(weights_digest=weights_digest(self.states.network))

    def word_vectors(
        self, sentences: Sequence[Pieces], layers: Sequence[int]
    ) -> dict[int, Float[Tensor, "word width"]]:
        """Return each word's mean piece, per layer, sentence after sentence, on the device."""
        words = np.array([len(sentence.counts) for sentence in sentences])
        starts, traits = np.cumsum(words) - words, self.states.traits
        budget = 0 if traits.sees_other_sentences else self._batch_pieces
        shapes = {layer: (int(words.sum()), traits.widths[layer]) for layer in layers}
        with torch.inference_mode():
            vectors = {k: torch.empty(shape, device=self._device) for k, shape in shapes.items()}
            for numbers in batches(sentences, budget, equal_lengths=traits.sees_padding):
                rows = torch.from_numpy(spans(starts[numbers], words[numbers])).to(self._device)
                for layer, means in self._means([sentences[i] for i in numbers], layers):
                    vectors[layer][rows] = means
        return vectors

    def _means(
        self, batch: list[Pieces], layers: Sequence[int]
    ) -> Iterator[tuple[int, Float[Tensor, "word width"]]]:
        ids, mask, inside = padded(batch)
        counts = torch.tensor([n for sentence in batch for n in sentence.counts]).to(self._device)
        pieces = inside.flatten().nonzero()[:, 0].to(self._device)
        states = self.states(ids.to(self._device), mask.to(self._device), layers)
        for layer, found in states.items():
            of_words = found.flatten(0, 1).index_select(0, pieces).float()
            yield layer, torch.segment_reduce(of_words, "mean", lengths=counts)


def _linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """Return what nn.Linear computes, by the quicker BLAS."""
    if weight.data_ptr() % weight.element_size():
        # Mapped from a file at an odd offset. NumPy's own copy is slow, and a lasting one would
        # end the workers' sharing of the file's pages.
        weight = weight.clone()
    outputs = product(inputs.reshape(-1, inputs.shape[-1]), weight.T)
    outputs = outputs.view(*inputs.shape[:-1], len(weight))
    return outputs if bias is None else outputs.add_(bias)


def batches(sentences: Sequence[Pieces], budget: int, equal_lengths: bool) -> Iterator[list[int]]:
    """Yield sentence numbers, shortest first so that there is little padding."""
    batch: list[int] = []
    for number in sorted(range(len(sentences)), key=lambda i: len(sentences[i].ids)):
        length = len(sentences[number].ids)
        longer = equal_lengths and bool(batch) and length > len(sentences[batch[0]].ids)
        if longer or (batch and (len(batch) + 1) * length > budget):
            yield batch
            batch = []
        batch.append(number)
    yield batch


def padded(batch: list[Pieces]) -> tuple[Tensor, Tensor, Tensor]:
    """Return IDs, the attention mask, and which pieces belong to words.

    Padding is on the right, where it moves no position, and masked, so that its ID is immaterial.
    """
    ids = pad_sequence([torch.tensor(sentence.ids) for sentence in batch], batch_first=True)
    bounds = torch.tensor([(len(s.ids), s.start, s.start + sum(s.counts)) for s in batch])
    unpadded, before_words, before_end = torch.arange(ids.shape[1]) < bounds.T[..., None]
    return ids, unpadded.long(), before_end & ~before_words


def compact(vectors: Tensor) -> Tensor:
    """Return the vectors in half precision if it holds them, and otherwise as they are."""
    half = vectors.half()
    error = (half.float() - vectors).norm(dim=-1)
    return half if bool((error <= 1e-3 * vectors.norm(dim=-1)).all()) else vectors
