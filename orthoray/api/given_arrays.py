"""Checking the per-sentence arrays that a user gives to `fit` and `score`, and packing them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orthoray.corpus.heads import is_tree
from orthoray.probes.conversion import as_tensor
from orthoray.probes.data import Split
from orthoray.probes.gold import pack_gold, pack_labels
from orthoray.probes.gold_trees import GoldTrees
from orthoray.readouts.targets import TargetKind
from orthoray.structures.objective import Objective, readout_of
from orthoray.structures.trees import are_tree_distances, tree_depths, tree_distances
from orthoray.support.errors import InputError

PerSentence = Sequence[Any]
"""A tensor, NumPy array or nested list for each sentence."""
ByStructure = PerSentence | Mapping[str, PerSentence] | None

_OF_HEADS = "dep"
"""The structure that `heads=` gives."""


class GivenArrays:
    """A user's vectors, with the gold values of any number of structures."""

    def __init__(
        self,
        vectors: PerSentence,
        heads: PerSentence | None,
        depths: ByStructure,
        distances: ByStructure,
        labels: ByStructure,
    ) -> None:
        self.matrices = _matrices(vectors)
        self.lengths = [len(matrix) for matrix in self.matrices]
        self._gold: dict[tuple[str, TargetKind], list[NDArray[Any]]] = {}
        self.objectives: list[str] = []
        """The objectives of the usual readouts, for all targets that were given."""
        if heads is not None:
            trees = _trees(heads)
            self._add(_OF_HEADS, "depth", list(map(tree_depths, trees)))
            self._add(_OF_HEADS, "distance", list(map(tree_distances, trees)))
            self._gold[_OF_HEADS, "heads"] = [np.array(tree, np.float32) for tree in trees]
        for readout, given in (("depth", depths), ("distance", distances), ("label", labels)):
            for structure, values in _by_structure(given).items():
                name = Objective(str(structure), readout).name
                if readout_of(name).has_labels:
                    arrays = [np.asarray(names, object) for names in values]
                else:
                    arrays = [tensor.cpu().float().numpy() for tensor in _tensors(values, name)]
                self._add(str(structure), readout, arrays)
        if not self._gold:
            raise InputError("there are no targets; pass heads=, depths=, distances= or labels=")

    def _add(self, structure: str, readout: str, values: list[NDArray[Any]]) -> None:
        name = Objective(structure, readout).name
        if name in self.objectives:
            raise InputError(
                f"{name}: is given twice (heads= gives dep_ too); rename {structure!r}"
            )
        if len(values) != len(self.lengths):
            raise InputError(
                f"{name}: has {len(values)} sentences and vectors has {len(self.lengths)}; "
                "match them"
            )
        self.objectives.append(name)
        self._gold[structure, readout_of(name).targets] = values

    def split(self, objectives: Sequence[str], numbers: Sequence[int]) -> Split:
        """Return these sentences, with the gold values of these objectives."""
        lengths = [self.lengths[number] for number in numbers]
        gold = {}
        labels = {}
        for name in objectives:
            values = self._values(name)
            if readout_of(name).has_labels:  # All sentences are numbered, so that splits agree.
                of_words, labels[name] = pack_labels(name, values, self.lengths)
                by_sentence = np.split(of_words, np.cumsum(self.lengths)[:-1])
                packed = np.concatenate([by_sentence[number] for number in numbers])
            else:
                packed = pack_gold(name, [values[number] for number in numbers], lengths, numbers)
            gold[name] = torch.from_numpy(packed).to(self.matrices[0].device)
        structures = {Objective.named(name).structure for name in objectives}
        trees = {name: found for name in structures if (found := self._trees(name, numbers))}
        vectors = torch.cat([self.matrices[number] for number in numbers])
        return Split(vectors, np.array(lengths), gold, labels=labels, trees=trees)

    def _values(self, objective: str) -> list[NDArray[Any]]:
        key = Objective.named(objective).structure, readout_of(objective).targets
        if key not in self._gold:
            given = ", ".join(self.objectives)
            raise InputError(f"{objective}: has no targets among those given ({given})")
        return self._gold[key]

    def _trees(self, structure: str, numbers: Sequence[int]) -> GoldTrees | None:
        """Return a structure's trees, if it was given by heads or by the distances in trees."""
        if heads := self._gold.get((structure, "heads")):
            return GoldTrees("edges", np.concatenate([heads[n] for n in numbers]).astype(np.int64))
        distances = self._gold.get((structure, "distances"))
        if not distances or not all(self._is_tree(distances[n], n) for n in numbers):
            return None
        depths = self._gold.get((structure, "depths"))
        if not depths or any(depths[n].shape != (self.lengths[n],) for n in numbers):
            return GoldTrees("edges")
        is_head = [(distances[n] == 1) & (depths[n] < depths[n][:, None]) for n in numbers]
        found = [np.where(rows.sum(1) == 1, rows.argmax(1), -1) for rows in is_head]
        return GoldTrees("edges", np.concatenate(found))

    def _is_tree(self, distances: NDArray[Any], number: int) -> bool:
        return distances.shape == (self.lengths[number],) * 2 and are_tree_distances(distances)

    def punctuation(self, given: PerSentence) -> NDArray[np.bool_]:
        """Return which words are punctuation, given a boolean for each word of each sentence."""
        masks = _tensors(given, "punctuation")
        if len(masks) != len(self.lengths):
            raise InputError(
                f"punctuation: has {len(masks)} sentences and vectors has {len(self.lengths)}; "
                "match them"
            )
        for number, (mask, length) in enumerate(zip(masks, self.lengths, strict=True)):
            if mask.shape != (length,) or ((mask != 0) & (mask != 1)).any():
                raise InputError(
                    f"punctuation, sentence {number}: give a boolean for each of its {length} words"
                )
        return np.concatenate([mask.cpu().numpy() for mask in masks]).astype(bool)


def _by_structure(given: ByStructure) -> Mapping[str, PerSentence]:
    if given is None:
        return {}
    return given if isinstance(given, Mapping) else {"": given}


def _tensors(arrays: PerSentence, argument: str) -> list[torch.Tensor]:
    if not isinstance(arrays, Iterable) or isinstance(arrays, str | Mapping):
        raise InputError(f"{argument}: is {type(arrays).__name__}; give a list, an item a sentence")
    return [as_tensor(array, f"{argument}, sentence {n}") for n, array in enumerate(arrays)]


def _trees(heads: PerSentence) -> list[list[int]]:
    """Return each sentence's heads, counted from 0."""
    trees = []
    for number, values in enumerate(_tensors(heads, "heads")):
        are_indices = values.ndim == 1 and (values == values.long()).all()
        trees.append((values.long() - 1).tolist() if are_indices else [])
        if not is_tree(trees[-1]):
            raise InputError(
                f"heads, sentence {number}: is no tree; count words from 1, give one word the "
                "head 0, and leave no cycle"
            )
    return trees


def _matrices(vectors: PerSentence) -> list[torch.Tensor]:
    matrices = _tensors(vectors, "vectors")
    if not matrices:
        raise InputError("vectors: is empty; give a (words, width) matrix for each sentence")
    for number, matrix in enumerate(matrices):
        if matrix.ndim != 2 or not matrix.numel() or matrix.shape[1] != matrices[0].shape[-1]:
            raise InputError(
                f"vectors, sentence {number}: has shape {tuple(matrix.shape)}; give a "
                "(words, width) matrix for each sentence, all of one width"
            )
        if not matrix.isfinite().all():
            raise InputError(f"vectors, sentence {number}: holds NaN or infinity; leave it out")
    return [matrix if matrix.dtype == torch.half else matrix.float() for matrix in matrices]
