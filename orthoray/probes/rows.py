"""A training split in packed rows on its device, and a stack's batches of them."""

import math
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from orthoray.probes.data import Split
from orthoray.probes.packing import PASSES, ROW, Packing, pack
from orthoray.probes.recipe import Recipe
from orthoray.structures.objective import DEPTH, DISTANCE, LABEL, readout_of
from orthoray.support.arrays import Indices, sentence_sums


class Targets(NamedTuple):
    """Gold values, NaN where there is none, and the weight of each in the batch's loss."""

    gold: Tensor
    weights: Tensor

    def loss_and_slopes(self, predicted: Tensor) -> tuple[Float[Tensor, " trial"], Tensor]:
        """Return the absolute error, and its slope in each prediction. Overwrites `predicted`."""
        errors = predicted.sub_(self.gold).nan_to_num_()
        slopes = errors.sign().mul_(self.weights)
        return errors.mul_(slopes).flatten(1).sum(1), slopes


class RowBatch(NamedTuple):
    words: Int[Tensor, "trial word"]
    """Rows of the split's vectors, for each row's slots in turn."""
    depths: Targets | None
    """Shaped (trial, objective, word)."""
    distances: Targets | None
    """Shaped (trial, row, objective, slot, slot)."""
    labels: list[Targets]
    """Per objective, shaped (trial, word). A word without a label has no weight."""
    heads: Int[Tensor, "trial row slot"] | None
    """For a polar probe: the slot of each word's head, or its own if the row has no such edge."""


class Rows:
    """The words that have targets, packed. A batch's expected loss is the mean over sentences.

    Gold distances stay in their flat form, and a batch looks its own up: packed, they would take
    over ten times the memory. Each treebank has rows of its own, and all weigh alike. `rotations`
    is that of `Settings`.
    """

    def __init__(
        self,
        split: Split,
        objectives: Sequence[str],
        recipe: Recipe,
        rotations: Sequence[int] = (),
        edges: bool = False,
    ) -> None:
        self.depths, self.labels, self.distances = (
            [name for name in objectives if readout_of(name) == readout]
            for readout in (DEPTH, LABEL, DISTANCE)
        )
        used = split.used_words(objectives)
        all_lengths = sentence_sums(used, split.lengths)
        originals = np.flatnonzero(all_lengths)
        lengths = all_lengths[originals]
        starts = np.searchsorted(originals, np.cumsum([0, *(split.sizes or [len(split)])]))
        parts = [pack(lengths[a:b], bool(self.distances)) for a, b in pairwise(starts)]
        packing = _joined(parts, starts)
        self.sentences, rows = len(lengths), len(packing.sentences)
        self.per_batch = math.ceil(rows / PASSES / recipe.batches(self.sentences))
        self._passes = np.split(np.arange(rows), packing.pass_ends[:-1])
        self._rotations = np.array(rotations or [0] * len(parts))

        own, real = packing.sentences, packing.segments >= 0
        words = np.flatnonzero(used)[(np.cumsum(lengths) - lengths)[own] + packing.positions]
        sentences = originals[own]
        columns = words - split.word_starts[sentences]
        matrix_rows = split.pair_starts[sentences] + columns * split.lengths[sentences]
        self._slots = split.on_device(np.stack([words, matrix_rows, columns, packing.segments], 1))
        self.sample = split.on_device(words[:32][real[:32]])
        """Some words to measure typical predictions on."""

        share = real * self._rows_a_sentence(parts) / (self.per_batch * packing.copies[own])
        # Of a word's partners in a sentence that was dealt into parts, only some are in its part.
        for_parts = np.maximum(lengths[own] - 1, 1) / np.maximum(packing.sizes - 1, 1)

        def weights(name: str) -> Tensor:
            targets = sentence_sums(split.targets(name), split.lengths)[sentences]
            values = (
                share * (for_parts if readout_of(name).pairwise else 1) / np.maximum(targets, 1)
            )
            return split.on_device(values.astype("f4"))

        self._names = [*self.depths, *self.labels, *self.distances]
        self._weights = torch.stack([weights(name) for name in self._names])
        self.mean_targets = torch.stack([split.gold[name].nanmean() for name in self._names])
        if of_words := [*self.depths, *self.labels]:
            self._of_words = torch.stack([split.gold[n][self._slots[:, 0]] for n in of_words])
        self._heads = None
        if edges and split.heads is not None:
            self._heads = split.on_device(
                _head_slots(split.heads[words], columns, packing.segments)
            )
        if self.distances:
            # A pair of words from two sentences has no weight, but must not point past the end.
            gold = [split.gold[name] for name in self.distances]
            numbers = np.arange(len(self._names)) - len(self.depths) - len(self.labels)
            self._distance_starts = split.on_device(numbers * len(gold[0]))
            self._distances = torch.cat([*gold, gold[0].new_zeros(int(split.lengths.max()))])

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
        order, count = np.empty((steps, self.per_batch), np.int64), self._rotations.max() + 1
        for rotation in range(count):
            own, treebanks = order[rotation::count], np.flatnonzero(self._rotations == rotation)
            drawn = [
                self._drawn(n, -(-own.size // len(treebanks)), random) for n in treebanks.tolist()
            ]
            own[:] = np.stack(drawn, 1).ravel()[: own.size].reshape(own.shape)
        return order

    def _drawn(self, treebank: int, wanted: int, random: np.random.Generator) -> Indices:
        """Return so many of a treebank's rows: pass after pass, each shuffled afresh."""
        passes, parts = cycle(self._passes[PASSES * treebank :][:PASSES]), []
        while wanted > 0:
            parts.append(random.permutation(next(passes))[:wanted])
            wanted -= len(parts[-1])
        return np.concatenate(parts)

    def batch(
        self,
        rows: Int[Tensor, "trial row"],
        objectives: Int[Tensor, "trial objective"],
        depths: int,
    ) -> RowBatch:
        """Return each trial's rows under its objectives: `depths` depths, labels, distances."""
        words, matrix_rows, columns, segments = self._slots[rows].unbind(2)
        weights = self._weights[objectives[:, :, None], rows[:, None]]
        depth_targets = distance_targets = None
        if depths:
            gold = self._of_words[objectives[:, :depths, None], rows[:, None]]
            depth_targets = Targets(gold.flatten(2), weights[:, :depths].flatten(2))
        labels, of_words = [], depths + len(self.labels)
        for number in range(depths, of_words):
            gold = self._of_words[objectives[:, number, None], rows].flatten(1)
            labels.append(Targets(gold.nan_to_num(), weights[:, number].flatten(1) * ~gold.isnan()))
        if of_words < objectives.shape[1]:
            together = segments[..., :, None] == segments[..., None, :]
            offsets = self._distance_starts[objectives[:, None, of_words:, None]]
            pairs = (matrix_rows[:, :, None] + offsets)[..., None] + columns[:, :, None, None]
            gold = self._distances.index_select(0, pairs.flatten()).view(pairs.shape)
            of_slots = weights[:, of_words:].transpose(1, 2).contiguous()
            distance_targets = Targets(gold, of_slots[..., None] * together[:, :, None])
        heads = None if self._heads is None else self._heads[rows]
        return RowBatch(words.flatten(1), depth_targets, distance_targets, labels, heads)


def _joined(parts: list[Packing], first_sentences: Indices) -> Packing:
    """Return the packings of several treebanks, one after another."""
    first_rows = np.cumsum([0, *(len(part.sentences) for part in parts)])
    shifted = [
        part._replace(pass_ends=part.pass_ends + row, sentences=part.sentences + sentence)
        for part, row, sentence in zip(parts, first_rows, first_sentences, strict=False)
    ]
    return Packing(*map(np.concatenate, zip(*shifted, strict=True)))


def _head_slots(heads: Indices, places: Indices, segments: Indices) -> Indices:
    """Return, per row and slot, the slot of the word's head if its segment has it, or its own."""
    rows, slots = np.indices(heads.shape)
    starts, span = rows * ROW + segments, places.max() + 2
    keys = np.where(segments >= 0, starts * span + places + 1, -1).ravel()
    order, wanted = np.argsort(keys), starts * span + heads + 1
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where((segments >= 0) & (keys[found] == wanted), found % ROW, slots)
