"""A training split in packed rows on its device, and a stack's batches of them."""

import math
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from orthoray.probes.data import Split
from orthoray.probes.layout import ReadoutGroup
from orthoray.probes.packing import PASSES, ROW, Packing, pack, slots_for_whole_sentences
from orthoray.probes.recipe import Recipe
from orthoray.readouts.gradients import Edges, RowTargets
from orthoray.structures.objective import Objective, readout_of
from orthoray.support.arrays import Indices, sentence_sums

_SAMPLE_ROWS = 32


class RowBatch(NamedTuple):
    words: Int[Tensor, "trial word"]
    """The rows of the split's vectors, for each row's slots in turn."""
    segments: Int[Tensor, "trial row slot"]
    """The slot at which each word's sentence starts, or -1 for padding."""
    targets: list[RowTargets]
    """The targets of each readout's objectives."""
    edges: Edges | None


class _Slots(NamedTuple):
    """What each slot of each row holds."""

    words: Indices
    """The word, among all of the split's."""
    matrix_rows: Indices
    """Where the word's row of a distance matrix starts among the flat gold values."""
    columns: Indices
    """The word's index in its sentence."""
    segments: Indices
    """The slot at which the word's sentence starts, or -1 for padding."""


class PackedRows:
    """The words that have targets, packed. A batch's expected loss is the mean over sentences.

    Gold distances stay in their flat form, and a batch looks its own up: packed, they would take
    over ten times the memory. Each treebank has rows of its own, and all weigh alike.

    If a readout needs whole sentences, the rows are as long as the longest sentence, and hold the
    words without targets too.

    Args:
        targets: The objectives whose gold values are read.
        rotations: That field of `Settings`.
        edge_labels: The objective whose labels a readout reads from the tree's edges, if any.
    """

    def __init__(
        self,
        split: Split,
        targets: Sequence[str],
        recipe: Recipe,
        rotations: Sequence[int] = (),
        edge_labels: str | None = None,
    ) -> None:
        of_words = [name for name in targets if not readout_of(name).pairwise]
        of_pairs = [name for name in targets if readout_of(name).pairwise]
        self._names = [*of_words, *of_pairs]
        self._edge_labels = edge_labels
        slots, shares, for_parts = self._pack(split, recipe, rotations)
        self._slots = split.on_device(np.stack(slots, 1))
        first_words = slots.words[:_SAMPLE_ROWS]
        self.sample = split.on_device(first_words[slots.segments[:_SAMPLE_ROWS] >= 0])
        """Some words to measure typical predictions on."""
        self.mean_targets = torch.stack([split.gold[name].nanmean() for name in self._names])

        weights = {}
        for name in self._names:
            per_sentence = sentence_sums(split.targets(name), split.lengths)
            counts = np.repeat(per_sentence, split.lengths)[slots.words]
            values = shares * (for_parts if name in of_pairs else 1) / np.maximum(counts, 1)
            weights[name] = split.on_device(values.astype("f4"))
        if of_words:
            found = [_word_targets(split, name, slots, weights[name]) for name in of_words]
            self._of_words = torch.stack([targets.gold for targets in found])
            weights.update(zip(of_words, (targets.weights for targets in found), strict=True))
        self._weights = torch.stack(list(weights.values()))
        if of_pairs:
            gold = [split.gold[name] for name in of_pairs]
            numbers = np.arange(len(self._names)) - len(of_words)
            self._pair_starts = split.on_device(numbers * len(gold[0]))
            # A pair of words from two sentences has no weight, but must not point past the end.
            self._of_pairs = torch.cat([*gold, gold[0].new_zeros(int(split.lengths.max()))])
        if edge_labels:
            structure = Objective.named(edge_labels).structure
            trees = split.trees.get(structure)
            if trees is None or trees.heads is None:
                raise ValueError(
                    f"{structure} is no tree here, so its edges have no labels to read"
                )
            self._heads = split.on_device(_head_slots(trees.heads[slots.words], slots))

    def _pack(
        self, split: Split, recipe: Recipe, rotations: Sequence[int]
    ) -> tuple[_Slots, NDArray[np.float64], NDArray[np.float64]]:
        """Deal the sentences into rows.

        Returns:
            The slots, the share of each slot's sentence in a batch's loss, and the factor that
            makes up for the pairs that are lost where a sentence was dealt into parts.
        """
        readouts = [readout_of(name) for name in self._names]
        used = split.used_words(self._names)
        self.slots = ROW
        if any(readout.needs_whole_sentences for readout in readouts):
            used = np.repeat(sentence_sums(used, split.lengths) > 0, split.lengths)
            self.slots = slots_for_whole_sentences(int(sentence_sums(used, split.lengths).max()))
        all_lengths = sentence_sums(used, split.lengths)
        originals = np.flatnonzero(all_lengths)
        lengths = all_lengths[originals]
        starts = np.searchsorted(originals, np.cumsum([0, *(split.sizes or [len(split)])]))
        favour_short = any(readout.pairwise for readout in readouts)
        parts = [pack(lengths[a:b], favour_short, self.slots) for a, b in pairwise(starts)]
        packing = _joined(parts, starts)
        rows = len(packing.sentences)
        self.sentences = len(lengths)
        self.per_batch = math.ceil(rows / PASSES / recipe.batches(self.sentences))
        self._passes = np.split(np.arange(rows), packing.pass_ends[:-1])
        self._rotations = np.array(rotations or [0] * len(parts))

        packed = packing.sentences
        words = np.flatnonzero(used)[(np.cumsum(lengths) - lengths)[packed] + packing.positions]
        sentences = originals[packed]
        columns = words - split.word_starts[sentences]
        matrix_rows = split.pair_starts[sentences] + columns * split.lengths[sentences]
        is_word = packing.segments >= 0
        shares = is_word * self._rows_a_sentence(parts) / (self.per_batch * packing.copies[packed])
        for_parts = np.maximum(lengths[packed] - 1, 1) / np.maximum(packing.sizes - 1, 1)
        return _Slots(words, matrix_rows, columns, packing.segments), shares, for_parts

    def _rows_a_sentence(self, parts: list[Packing]) -> np.ndarray:
        """Return each row's factor in the loss, under which every treebank weighs the same."""
        sharing = np.bincount(self._rotations)
        drawn = sharing[self._rotations] * len(sharing) / len(parts)
        rows = np.array([len(part.sentences) for part in parts])
        return np.repeat(drawn * rows / [len(part.copies) for part in parts], rows)[:, None]

    def numbers(self, objectives: Sequence[str]) -> list[int]:
        """Return the numbers by which `batch` and `mean_targets` know these objectives."""
        return [self._names.index(name) for name in objectives]

    def order(self, steps: int, random: np.random.Generator) -> Indices:
        """Return the rows of each step's batch.

        Rotations take the steps in turn, and a rotation's treebanks take its rows in turn.
        """
        order = np.empty((steps, self.per_batch), np.int64)
        count = self._rotations.max() + 1
        for rotation in range(count):
            batches = order[rotation::count]
            treebanks = np.flatnonzero(self._rotations == rotation).tolist()
            rows_each = math.ceil(batches.size / len(treebanks))
            drawn = [self._drawn(treebank, rows_each, random) for treebank in treebanks]
            batches[:] = np.stack(drawn, 1).ravel()[: batches.size].reshape(batches.shape)
        return order

    def _drawn(self, treebank: int, wanted: int, random: np.random.Generator) -> Indices:
        """Return so many of a treebank's rows: pass after pass, each shuffled afresh."""
        passes = cycle(self._passes[PASSES * treebank :][:PASSES])
        parts = []
        while wanted > 0:
            parts.append(random.permutation(next(passes))[:wanted])
            wanted -= len(parts[-1])
        return np.concatenate(parts)

    def batch(
        self,
        rows: Int[Tensor, "trial row"],
        objectives: Int[Tensor, "trial objective"],
        groups: Sequence[ReadoutGroup],
    ) -> RowBatch:
        """Return each trial's rows, with the targets of its objectives."""
        words, matrix_rows, columns, segments = self._slots[rows].unbind(2)
        all_weights = self._weights[objectives[:, :, None], rows[:, None]]
        targets = []
        for readout, positions in groups:
            numbers = objectives[:, positions]
            weights = all_weights[:, positions]
            if readout.pairwise:
                together = segments[..., :, None] == segments[..., None, :]
                offsets = self._pair_starts[numbers[:, None, :, None]]
                pairs = (matrix_rows[:, :, None] + offsets)[..., None] + columns[:, :, None, None]
                gold = self._of_pairs.index_select(0, pairs.flatten()).view(pairs.shape)
                weights = weights.transpose(1, 2).contiguous()[..., None] * together[:, :, None]
            else:
                gold = self._of_words[numbers[:, :, None], rows[:, None]]
            targets.append(RowTargets(gold, weights))
        return RowBatch(words.flatten(1), segments, targets, self._edges(rows))

    def _edges(self, rows: Int[Tensor, "trial row"]) -> Edges | None:
        if self._edge_labels is None:
            return None
        number = self._names.index(self._edge_labels)
        labels = RowTargets(self._of_words[number][rows], self._weights[number][rows])
        return Edges(self._heads[rows], labels)


def _word_targets(
    split: Split, objective: str, slots: _Slots, weights: Float[Tensor, "row slot"]
) -> RowTargets:
    """Return each slot's depth, label or head, in the form that `RowTargets` describes."""
    readout = readout_of(objective)
    gold = split.gold[objective][split.on_device(slots.words)]
    if readout.is_correlated:
        return RowTargets(gold, weights)
    weights = weights * ~gold.isnan()
    if readout.chooses_heads:
        own_slots = torch.arange(gold.shape[1], device=gold.device)
        head_slots = gold + split.on_device(slots.segments)
        gold = head_slots.where((gold >= 0) & (weights > 0), own_slots)
    return RowTargets(gold.nan_to_num(), weights)


def _joined(parts: list[Packing], first_sentences: Indices) -> Packing:
    """Return the packings of several treebanks, one after another."""
    first_rows = np.cumsum([0, *(len(part.sentences) for part in parts)])
    shifted = [
        part._replace(pass_ends=part.pass_ends + row, sentences=part.sentences + sentence)
        for part, row, sentence in zip(parts, first_rows, first_sentences, strict=False)
    ]
    return Packing(*map(np.concatenate, zip(*shifted, strict=True)))


def _head_slots(heads: Indices, slots: _Slots) -> Indices:
    """Return, per row and slot, the slot of the word's head if its segment has it, or its own."""
    rows, own_slots = np.indices(heads.shape)
    is_word = slots.segments >= 0
    starts = rows * heads.shape[1] + slots.segments
    span = max(slots.columns.max(), heads.max()) + 2
    keys = np.where(is_word, starts * span + slots.columns + 1, -1).ravel()
    order = np.argsort(keys)
    wanted = starts * span + heads + 1
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(is_word & (keys[found] == wanted), found % heads.shape[1], own_slots)
