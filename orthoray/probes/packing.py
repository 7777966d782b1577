"""Training sentences packed into rows of one length, so that every step has the same shape."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from orthoray.support.arrays import Indices, spans

ROW = 64
"""The usual number of slots in a row. A longer sentence is dealt at random into parts that fit."""
PASSES = 4
"""So many passes over the data are packed apart, to give a sentence other neighbours in each."""
_ALIGNED = 8


class Packing(NamedTuple):
    """Rows of segments. A segment is a copy of a sentence, or a part of one."""

    pass_ends: Indices
    """The rows after which each pass ends."""
    copies: Indices
    """How often each sentence occurs in all passes together."""
    sentences: Indices
    """The sentence of the word in each row and slot."""
    positions: Indices
    """The word's index in that sentence."""
    segments: Indices
    """The slot at which the word's segment starts, or -1 for an empty slot."""
    sizes: Indices
    """The number of words in that segment."""


def slots_for_whole_sentences(longest: int) -> int:
    """Return the length of rows that cut no sentence."""
    return max(ROW, _ALIGNED * math.ceil(longest / _ALIGNED))


def pack(lengths: Indices, favour_short: bool, slots: int = ROW) -> Packing:
    """Pack sentences of these lengths. The result depends on no seed, so trials share it.

    All sentences count alike in the loss, yet a long one costs more. `favour_short` draws them in
    proportion to 1 / √length, which gives a gradient of the same precision from fewer words.
    """
    return _pack(lengths.tobytes(), favour_short, slots)


@lru_cache(maxsize=8)
def _pack(hashable_lengths: bytes, favour_short: bool, slots: int) -> Packing:
    lengths = np.frombuffer(hashable_lengths, np.int64)
    random = np.random.default_rng(0)
    draws = np.maximum(lengths, 8) ** (-0.5 if favour_short else 0.0)
    copies = np.maximum(1, np.rint(PASSES * draws / draws.mean())).astype(np.int64)
    drawn = np.repeat(np.arange(len(lengths)), copies)
    passes = [random.permutation(drawn[number::PASSES]) for number in range(PASSES)]
    tables = [_pack_pass(sentences, lengths[sentences], slots, random) for sentences in passes]
    ends = np.cumsum([table.shape[1] for table in tables])
    return Packing(ends, copies, *np.concatenate(tables, axis=1))


def _pack_pass(
    sentences: Indices, lengths: Indices, slots: int, random: np.random.Generator
) -> Indices:
    """Return the last four fields of a Packing, stacked."""
    positions = spans(np.zeros_like(lengths), lengths)
    is_long = lengths > slots
    for end, length in zip(np.cumsum(lengths)[is_long], lengths[is_long], strict=True):
        random.shuffle(positions[end - length : end])
    parts = -(-lengths // slots)
    part_numbers = spans(np.zeros_like(parts), parts)
    sizes = (np.repeat(lengths, parts) + part_numbers) // np.repeat(parts, parts)
    starts = _best_fit(sizes.tolist(), slots)

    table = np.zeros((4, (starts.max() // slots + 1) * slots), np.int64)
    table[2] = -1
    table[:, spans(starts, sizes)] = [
        np.repeat(sentences, lengths),
        positions,
        np.repeat(starts % slots, sizes),
        np.repeat(sizes, sizes),
    ]
    return table.reshape(4, -1, slots)


def _best_fit(sizes: list[int], slots: int) -> Indices:
    """Put each segment in the fullest row that has room, and return the slots where they start."""
    rows_by_room: list[list[int]] = [[] for _ in range(slots)]
    starts = []
    rows = 0
    for size in sizes:
        room = next((room for room in range(size, slots) if rows_by_room[room]), slots)
        if room < slots:
            row = rows_by_room[room].pop()
        else:
            row = rows
            rows += 1
        starts.append((row + 1) * slots - room)
        rows_by_room[room - size].append(row)
    return np.array(starts)
