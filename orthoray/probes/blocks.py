"""A split as blocks of whole sentences of like length.

Scores, dev losses and the `paper` solver's steps are computed on blocks. Index arithmetic stays on
the host, so that a GPU is never waited for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from orthoray.probes.data import Split
from orthoray.structures.objective import readout_of
from orthoray.support.arrays import Indices

_MOST_WORDS = {"cpu": 2**13, "cuda": 2**15}
_MOST_PADDING = {"cpu": 2**14, "cuda": 2**17}
"""So many padded pairs of words cost about as much as the calls for one more block."""
_ORDINARY_LENGTH = 50


@dataclass(frozen=True, eq=False)
class Block:
    """Sentences, padded to the longest by repeating their last word."""

    split: Split
    sentences: Indices

    @property
    def lengths(self) -> Indices:
        return self.split.lengths[self.sentences]

    @cached_property
    def _real(self) -> np.ndarray:
        return np.asarray(np.arange(self.lengths.max()) < self.lengths[:, None])

    @cached_property
    def _positions(self) -> Indices:
        return np.minimum(np.arange(self.lengths.max()), self.lengths[:, None] - 1)

    @cached_property
    def words(self) -> Indices:
        """The word at each position, among all of the split's."""
        return self.split.word_starts[self.sentences, None] + self._positions

    @property
    def packed_words(self) -> Indices:
        """The same without the padding, sentence after sentence."""
        return self.words[self._real]

    @cached_property
    def _pairs(self) -> Int[Tensor, " pair"]:
        first_pairs = self.split.pair_starts[self.sentences, None]
        starts = self.split.on_device(first_pairs + self._positions * self.lengths[:, None])
        columns = self.split.on_device(self._positions)
        return (starts[:, :, None] + columns[:, None, :]).flatten()

    @cached_property
    def real(self) -> Bool[Tensor, "sentence word"]:
        """Which positions hold a word, and not padding."""
        return self.split.on_device(self._real)

    @cached_property
    def not_punctuation(self) -> Bool[Tensor, "sentence word"]:
        if self.split.punctuation is None:
            return self.real
        return self.split.on_device(self._real & ~self.split.punctuation[self.words])

    def gold_heads(self, structure: str) -> Int[Tensor, "sentence word"]:
        """Return each word's head in a structure's gold trees, or -1."""
        heads = self.split.trees[structure].heads
        assert heads is not None
        return self.split.on_device(heads[self.words].astype(np.int64))

    def vectors(self) -> Float[Tensor, "sentence word width"]:
        return self.split.vectors_of(self.words.ravel()).view(*self.words.shape, -1)

    def gold(self, objective: str) -> Float[Tensor, "sentence word ..."]:
        """Return depths, labels, heads or distance matrices, with NaN for padding."""
        values = self.split.gold[objective]
        if not readout_of(objective).pairwise:
            return values[self.split.on_device(self.words)].where(self.real, torch.nan)
        matrices = values.index_select(0, self._pairs).view(*self.real.shape, -1)
        return matrices.where(self.real[:, :, None] & self.real[:, None, :], torch.nan)

    def pad(self, packed: Float[Tensor, "packed rank"]) -> Float[Tensor, "sentence word rank"]:
        """Return values of the `packed_words` in the block's shape."""
        index = (np.cumsum(self.lengths) - self.lengths)[:, None] + self._positions
        padded = packed.index_select(0, self.split.on_device(index.ravel()))
        return padded.unflatten(0, index.shape)

    def unpad(self, padded: Float[Tensor, "position rank"]) -> Float[Tensor, "packed rank"]:
        """Return the values of the `packed_words`, from those of all positions in turn."""
        return padded.index_select(0, self.split.on_device(np.flatnonzero(self._real)))


def blocks(split: Split, sentences: Indices | None = None) -> Iterator[Block]:
    """Yield all sentences, or those given, shortest first, in blocks of a bounded size."""
    device = "cuda" if split.vectors.is_cuda else "cpu"
    sentences = np.arange(len(split)) if sentences is None else sentences
    left = sentences[np.argsort(split.lengths[sentences], kind="stable")]
    while len(left):
        lengths = split.lengths[left[: _MOST_WORDS[device]]]
        counts = np.arange(1, len(lengths) + 1)
        words = counts * lengths * np.maximum(1, lengths / _ORDINARY_LENGTH)
        padding = counts * lengths**2 - np.cumsum(lengths**2)
        count = max(1, np.sum((words <= _MOST_WORDS[device]) & (padding <= _MOST_PADDING[device])))
        yield Block(split, left[:count])
        left = left[count:]
