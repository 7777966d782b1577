"""A split's word vectors with their gold targets, packed sentence after sentence."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from orthoray.probes.gold import renumbering, targets_per_word
from orthoray.probes.gold_trees import GoldTrees
from orthoray.structures.objective import readout_of
from orthoray.support.arrays import Indices, sentence_sums, spans


def shared_tensor(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """Return the array on the device. On a CPU it is not copied, so nothing may write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).to(device)


@dataclass(frozen=True, eq=False)
class Split:
    vectors: Float[Tensor, "row width"]
    """They may be of any floating type. Batches are in single precision."""
    lengths: Indices
    gold: Mapping[str, Float[Tensor, " target"]]
    """Each objective's targets, with distance matrices flattened. NaN means no target."""
    rows: Indices | None = None
    """The row of `vectors` for each word, where only some rows are in use."""
    punctuation: NDArray[np.bool_] | None = None
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each objective with labels, the names of the numbers that `gold` holds."""
    sizes: Sequence[int] = ()
    """Where several treebanks follow one another, each one's number of sentences."""
    trees: Mapping[str, GoldTrees] = field(default_factory=dict)
    """The gold trees of each structure that is a tree."""
    is_tallied: bool = False
    """Whether scores are also counted by relation, by length and by label."""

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
        """For each objective, one over each sentence's number of targets."""
        counts = {name: sentence_sums(self.targets(name), self.lengths) for name in self.gold}
        return {
            name: self.on_device((1 / np.maximum(count, 1)).astype("f4"))
            for name, count in counts.items()
        }

    @cached_property
    def _targets(self) -> dict[str, Indices]:
        return {}

    def targets(self, objective: str) -> Indices:
        """Return how many targets each word has."""
        if objective not in self._targets:
            gold = self.gold[objective].cpu().numpy()
            self._targets[objective] = targets_per_word(objective, gold, self.lengths)
        return self._targets[objective]

    def used_words(self, objectives: Iterable[str]) -> NDArray[np.bool_]:
        """Return which words have a target under any of these objectives."""
        return np.asarray(np.any([self.targets(name) for name in objectives], axis=0))

    def on_device(self, array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(self.vectors.device, non_blocking=True)

    def vectors_of(self, words: Indices) -> Float[Tensor, "word width"]:
        """Return these words' vectors, in single precision."""
        rows = words if self.rows is None else self.rows[words]
        return self.vectors.index_select(0, self.on_device(rows)).float()

    def only(self, objectives: Iterable[str]) -> "Split":
        return replace(self, gold={name: self.gold[name] for name in objectives})

    def treebanks(self) -> list["Split"]:
        """Return each treebank's sentences, without a copy."""
        if len(self.sizes) < 2:
            return [self]
        words = np.cumsum([0, *self.lengths])
        pairs = np.cumsum([0, *self.lengths**2])
        return [
            self._part(slice(a, b), slice(words[a], words[b]), slice(pairs[a], pairs[b]))
            for a, b in pairwise(np.cumsum([0, *self.sizes]))
        ]

    def of_sentences(self, numbers: Indices) -> "Split":
        words = spans(self.word_starts[numbers], self.lengths[numbers])
        pairs = spans(self.pair_starts[numbers], self.lengths[numbers] ** 2)
        return self._part(numbers, words, pairs)

    def _part(
        self, sentences: slice | Indices, words: slice | Indices, pairs: slice | Indices
    ) -> "Split":
        return Split(
            self.vectors[words if self.rows is None else self.rows[words]],
            self.lengths[sentences],
            {
                name: values[pairs if readout_of(name).pairwise else words]
                for name, values in self.gold.items()
            },
            punctuation=None if self.punctuation is None else self.punctuation[words],
            labels=self.labels,
            trees={name: trees.of_words(words) for name, trees in self.trees.items()},
            is_tallied=self.is_tallied,
        )

    def labels_in_use(self, objective: str) -> list[str]:
        numbers = self.gold[objective].cpu().numpy()
        return [self.labels[objective][int(n)] for n in np.unique(numbers[~np.isnan(numbers)])]

    def with_labels(self, labels: Mapping[str, Sequence[str]]) -> "Split":
        """Return the split with these labels' numbers. A word with another has no target."""
        gold = {
            name: self.on_device(renumbering(self.labels[name], wanted))[
                self.gold[name].nan_to_num(-1).long()
            ]
            for name, wanted in labels.items()
        }
        return replace(self, gold={**self.gold, **gold}, labels=labels) if labels else self

    def only_words_with_targets(self) -> "Split":
        """Return only the words, and sentences, that have a target.

        The loss per sentence is unchanged.
        """
        used = self.used_words(self.gold)
        if used.all():
            return self
        in_sentence = np.split(used, self.word_starts[1:])
        pairs = np.concatenate([np.outer(words, words).ravel() for words in in_sentence])
        lengths = sentence_sums(used, self.lengths)
        return replace(
            self,
            lengths=lengths[lengths > 0],
            gold={
                name: values[
                    self.on_device(np.flatnonzero(pairs if readout_of(name).pairwise else used))
                ]
                for name, values in self.gold.items()
            },
            rows=np.flatnonzero(used) if self.rows is None else self.rows[used],
            punctuation=None,
            sizes=(),
            trees={},
        )
