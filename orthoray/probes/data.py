"""Word vectors with their gold targets, and batches of them.

Words are packed, sentence after sentence, so that the large products meet no padding. Only the
small per-sentence distance matrices are padded, in groups of like length. Index arithmetic stays
on the host, so that a GPU is never waited for.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from orthoray.arrays import Indices, spans
from orthoray.probes.settings import is_distance


@dataclass(frozen=True, eq=False)
class Split:
    vectors: Float[Tensor, "row width"]
    """In any floating type; batches are in single precision."""
    lengths: Indices
    gold: Mapping[str, Float[Tensor, " target"]]
    """Per objective, all sentences' depths or flattened distance matrices. NaN is masked."""
    rows: Indices | None = None
    """The row of `vectors` for each word, where only some rows are in use."""
    punctuation: NDArray[np.bool_] | None = None
    draws: NDArray[np.float64] | None = None
    """How often each sentence comes up in a pass, on average, where that is not once."""

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def word_starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def pair_starts(self) -> Indices:
        return np.cumsum(self.lengths**2) - self.lengths**2

    @cached_property
    def weights(self) -> dict[str, Float[Tensor, " sentence"]]:
        """Per objective, one over each sentence's number of targets, and over its draws."""
        weights, draws = {}, 1 if self.draws is None else self.draws
        for objective, known in self._known.items():
            starts = self.pair_starts if is_distance(objective) else self.word_starts
            counts = np.add.reduceat(known, starts, dtype=np.int64)
            weights[objective] = self.on_device((1 / draws / np.maximum(counts, 1)).astype("f4"))
        return weights

    @cached_property
    def _known(self) -> dict[str, NDArray[np.bool_]]:
        return {name: ~values.cpu().isnan().numpy() for name, values in self.gold.items()}

    def on_device(self, array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(self.vectors.device, non_blocking=True)

    def only(self, objectives: Iterable[str]) -> "Split":
        return replace(self, gold={name: self.gold[name] for name in objectives})

    def in_order(self, sentences: int = 256) -> Iterator["Batch"]:
        """All sentences, shortest first, in batches of a bounded size."""
        order = np.argsort(self.lengths, kind="stable")
        cost = np.maximum(self.lengths[order] ** 2, 2**20 // sentences)
        part = np.cumsum(cost) // 2**20
        return (Batch(self, order[part == number]) for number in np.unique(part))

    def shuffled(self, random: np.random.Generator) -> Indices:
        """The sentences of one pass. Each comes up its `draws` times, rounded up or down."""
        if self.draws is None:
            return random.permutation(len(self))
        places = np.arange(len(self)) + random.random()
        return random.permutation(np.searchsorted(np.cumsum(self.draws)[:-1], places, "right"))

    def favouring_short_sentences(self) -> "Split":
        """Long sentences are drawn less and weigh more, so the expected loss is unchanged.

        All sentences count alike in the loss, yet a long one costs more: this gives a gradient of
        the same precision from fewer words.
        """
        draws = np.maximum(self.lengths, 8) ** -0.5
        return replace(self, draws=draws / draws.mean())

    def without_idle_words(self) -> "Split":
        """Only the words, and sentences, that have a target. The loss per sentence is unchanged."""
        row_starts = np.repeat(self.pair_starts, self.lengths) + spans(
            np.zeros_like(self.lengths), self.lengths
        ) * np.repeat(self.lengths, self.lengths)
        used = np.zeros(self.lengths.sum(), bool)
        for objective, known in self._known.items():
            used |= np.logical_or.reduceat(known, row_starts) if is_distance(objective) else known
        if used.all():
            return self
        in_sentence = np.split(used, self.word_starts[1:])
        pairs = np.concatenate([np.outer(words, words).ravel() for words in in_sentence])
        lengths = np.add.reduceat(used, self.word_starts, dtype=np.int64)
        return replace(
            self,
            lengths=lengths[lengths > 0],
            gold={
                name: values[self.on_device(np.flatnonzero(pairs if is_distance(name) else used))]
                for name, values in self.gold.items()
            },
            rows=np.flatnonzero(used) if self.rows is None else self.rows[used],
            punctuation=None,
        )


class Group(NamedTuple):
    """Sentences of like length, padded to the longest by repeating their last word."""

    sentences: Int[Tensor, " sentence"]
    words: Int[Tensor, "sentence word"]
    """Positions among the batch's packed words."""
    pairs: Int[Tensor, "sentence word word"]
    """Positions in the split's gold distances."""
    padding: Tensor
    """True for the pairs that involve padding."""
    real: Int[Tensor, " position"]
    """The positions of `words.flatten()` that are not padding."""

    def pad(self, packed: Float[Tensor, "batch_word rank"]) -> Float[Tensor, "sentence word rank"]:
        return packed.index_select(0, self.words.flatten()).view(*self.words.shape, packed.shape[1])

    def unpad(self, padded: Float[Tensor, "sentence word rank"]) -> Float[Tensor, "position rank"]:
        return padded.flatten(0, 1).index_select(0, self.real)


class Batch:
    def __init__(self, split: Split, sentences: Indices) -> None:
        self.split = split
        self.sentences = sentences[np.argsort(split.lengths[sentences], kind="stable")]
        self.lengths = split.lengths[self.sentences]
        words = spans(split.word_starts[self.sentences], self.lengths)
        self._words = split.on_device(words)
        rows = self._words if split.rows is None else split.on_device(split.rows[words])
        self.vectors: Float[Tensor, "word width"] = split.vectors.index_select(0, rows).float()

    def __len__(self) -> int:
        return len(self.sentences)

    def depths(self, objective: str) -> tuple[Float[Tensor, " word"], Float[Tensor, " word"]]:
        """Each word's gold depth, and its sentence's weight."""
        sentences = self.split.on_device(np.repeat(self.sentences, self.lengths))
        return self.split.gold[objective][self._words], self.split.weights[objective][sentences]

    @cached_property
    def groups(self) -> list[Group]:
        size_class = np.ceil(np.log2(np.maximum(self.lengths, 8)))
        starts = np.cumsum(self.lengths) - self.lengths
        groups = []
        for chosen in (size_class == size for size in np.unique(size_class)):
            sentences, lengths = self.sentences[chosen], self.lengths[chosen, None]
            real = np.arange(lengths.max()) < lengths
            within = np.minimum(np.arange(lengths.max()), lengths - 1)
            row_starts = self.split.pair_starts[sentences, None] + within * lengths
            move = self.split.on_device
            padded = move(~real)
            groups.append(
                Group(
                    sentences=move(sentences),
                    words=move(starts[chosen, None] + within),
                    pairs=move(row_starts)[:, :, None] + move(within)[:, None, :],
                    padding=padded[:, :, None] | padded[:, None, :],
                    real=move(np.flatnonzero(real)),
                )
            )
        return groups
