"""Running the model: a vector for each word, for all wanted sites and layers in one pass."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.loading import load_network
from orthoray.embeddings.options import ModelOptions, Reading
from orthoray.embeddings.placement import Placement
from orthoray.embeddings.pooling import Pooler
from orthoray.embeddings.states import HiddenStates
from orthoray.embeddings.traits import Traits
from orthoray.embeddings.weights import weights_digest
from orthoray.support.arrays import spans
from orthoray.support.errors import InputError

_CPU_BATCH_PIECES = 2000
_GPU_BATCH_PIECES = 2**15
_GPU_BATCH_VALUES = 2**25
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
        self._options = options or ModelOptions()
        network = load_network(model, self._options, placement)
        if device.type == "cuda" and not all(weight.is_cuda for weight in network.parameters()):
            folder = Folders.of(model).weights
            raise InputError(f"model: the weights in {folder} do not fit their GPUs; raise `gpus`")
        self.states = HiddenStates(network, device)
        self._device = device
        on_gpu = min(_GPU_BATCH_PIECES, _GPU_BATCH_VALUES // max(self.states.traits.widths))
        self._batch_pieces = _CPU_BATCH_PIECES if device.type == "cpu" else on_gpu

    def examine(self) -> Traits:
        """Return what trying the model has found, with a digest for which all weights are read."""
        return self.states.traits._replace(
            weights_digest=weights_digest(self.states.network),
            site_refusal=self.states.site_refusal,
        )

    def word_vectors(
        self, sentences: Sequence[Pieces], layers: Sequence[int]
    ) -> dict[int, Float[Tensor, "word width"]]:
        """Return the layers at the site and under the pooling of the extractor's options."""
        readings = [Reading(self._options.site, self._options.pooling, layer) for layer in layers]
        return {reading.layer: found for reading, found in self.read(sentences, readings).items()}

    def read(
        self, sentences: Sequence[Pieces], readings: Sequence[Reading]
    ) -> dict[Reading, Float[Tensor, "word width"]]:
        """Return the words' vectors for each reading, sentence after sentence, on the device."""
        words = np.array([len(sentence.words) for sentence in sentences])
        starts = np.cumsum(words) - words
        traits = self.states.traits
        budget = 0 if traits.sees_other_sentences else self._batch_pieces
        vectors: dict[Reading, Tensor] = {}
        with torch.inference_mode():
            for numbers in batches(sentences, budget, equal_lengths=traits.sees_padding):
                rows = torch.from_numpy(spans(starts[numbers], words[numbers])).to(self._device)
                for reading, found in self._read_batch([sentences[i] for i in numbers], readings):
                    if reading not in vectors:
                        vectors[reading] = found.new_empty(int(words.sum()), found.shape[1])
                    vectors[reading][rows] = found
        return vectors

    def _read_batch(
        self, batch: list[Pieces], readings: Sequence[Reading]
    ) -> Iterator[tuple[Reading, Float[Tensor, "word width"]]]:
        ids, mask, _ = padded(batch)
        pool = Pooler(batch, ids.shape[1], self._device)
        wanted = {(reading.site, reading.layer) for reading in readings}
        states = self.states.read(ids.to(self._device), mask.to(self._device), wanted)
        for reading in readings:
            yield reading, pool(states[reading.site, reading.layer], reading.pooling)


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
    mask = np.zeros(ids.shape, np.int64)
    of_words = np.zeros(ids.shape, bool)
    for row, sentence in enumerate(batch):
        mask[row, : len(sentence.ids)] = 1
        for first, end in sentence.words:
            of_words[row, first:end] = True
    return ids, torch.from_numpy(mask), torch.from_numpy(of_words)


def compact(vectors: Tensor) -> Tensor:
    """Return the vectors in half precision if it holds them, and otherwise as they are."""
    half = vectors.half()
    error = (half.float() - vectors).norm(dim=-1)
    return half if bool((error <= 1e-3 * vectors.norm(dim=-1)).all()) else vectors
