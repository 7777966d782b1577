"""A split as blocks of whole sentences of like length, for dev losses and for scores."""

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
"""In pairs of words: about the work that one more block's calls are worth."""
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
        """Each place's word, among all of the split's."""
        return self.split.word_starts[self.sentences, None] + self._positions

    @cached_property
    def _pairs(self) -> Int[Tensor, " pair"]:
        rows = (
            self.split.pair_starts[self.sentences, None] + self._positions * self.lengths[:, None]
        )
        starts, columns = map(self.split.on_device, (rows, self._positions))
        return (starts[:, :, None] + columns[:, None, :]).flatten()

    @cached_property
    def real(self) -> Bool[Tensor, "sentence word"]:
        """Which places hold a word, and not padding."""
        return self.split.on_device(self._real)

    @cached_property
    def not_punctuation(self) -> Bool[Tensor, "sentence word"]:
        if self.split.punctuation is None:
            return self.real
        return self.split.on_device(self._real & ~self.split.punctuation[self.words])

    @cached_property
    def heads(self) -> Int[Tensor, "sentence word"]:
        assert self.split.heads is not None
        return self.split.on_device(self.split.heads[self.words].astype(np.int64))

    def gold_heads(self, structure: str) -> Int[Tensor, "sentence word"]:
        """Return each word's head in a structure's gold trees, or -1."""
        heads = self.split.trees[structure].heads
        assert heads is not None
        return self.split.on_device(heads[self.words].astype(np.int64))

    def vectors(self) -> Float[Tensor, "sentence word width"]:
        rows = self.words if self.split.rows is None else self.split.rows[self.words]
        found = self.split.vectors.index_select(0, self.split.on_device(rows.ravel()))
        return found.float().view(*rows.shape, -1)

    def gold(self, objective: str) -> Float[Tensor, "sentence word ..."]:
        """Return depths, labels or distance matrices, with NaN for padding."""
        values, real = self.split.gold[objective], self.real
        if not readout_of(objective).pairwise:
            return values[self.split.on_device(self.words)].where(real, torch.nan)
        matrices = values.index_select(0, self._pairs).view(*real.shape, -1)
        return matrices.where(real[:, :, None] & real[:, None, :], torch.nan)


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


def sentence_losses(
    predicted: Float[Tensor, "trial sentence ..."], gold: Float[Tensor, "#trial sentence ..."]
) -> Float[Tensor, "trial sentence"]:
    """Return the mean absolute error over each sentence's targets; 0 where it has none."""
    unknown = gold.isnan().flatten(2)
    errors = (predicted - gold).abs_().flatten(2).masked_fill_(unknown, 0)
    return errors.sum(2) / (unknown.shape[2] - unknown.sum(2)).clamp(min=1)
