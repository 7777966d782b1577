"""Gold targets in the flat form that solvers and scores read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orthoray.readouts.targets import target_fault
from orthoray.structures.objective import readout_of
from orthoray.support.arrays import Indices
from orthoray.support.errors import InputError

MAX_LABELS = 1000


def pack_gold(
    objective: str,
    gold: Sequence[NDArray[np.float32]],
    lengths: Sequence[int],
    numbers: Sequence[int] = (),
) -> NDArray[np.float32]:
    """Check each sentence's depths, distances or heads, and join them in one flat array."""
    readout = readout_of(objective)
    for number, values, length in zip(numbers or range(len(gold)), gold, lengths, strict=True):
        if fault := readout.target_fault(values, length):
            raise InputError(f"{objective}, sentence {number}: {fault}")
    return np.concatenate([values.ravel() for values in gold])


def pack_labels(
    objective: str, labels: Sequence[NDArray[Any]], lengths: Sequence[int]
) -> tuple[NDArray[np.float32], list[str]]:
    """Check each sentence's labels, and return each word's as a number, with the numbers' names."""
    for number, (names, length) in enumerate(zip(labels, lengths, strict=True)):
        if fault := target_fault("labels", names, length):
            raise InputError(f"{objective}, sentence {number}: {fault}")
    words = np.concatenate(labels).tolist()
    numbers = {name: number for number, name in enumerate(sorted(set(words) - {None}))}
    if len(numbers) > MAX_LABELS:
        raise InputError(f"{objective}: has {len(numbers):,} labels; use {MAX_LABELS:,} at most")
    packed = np.array([numbers.get(word, np.nan) for word in words], np.float32)
    return packed, list(map(str, numbers))


def renumbering(names: Sequence[str], wanted: Sequence[str]) -> NDArray[np.float32]:
    """Return each name's number among `wanted`, or NaN. The last entry, NaN, is for no label."""
    numbers = {name: number for number, name in enumerate(wanted)}
    return np.array([*(numbers.get(name, np.nan) for name in names), np.nan], np.float32)


def targets_per_word(objective: str, gold: NDArray[np.float32], lengths: Indices) -> Indices:
    """Count each word's targets in packed gold: its depth, or its row of the distance matrix."""
    known = ~np.isnan(gold)
    if not readout_of(objective).pairwise:
        return known.astype(np.int64)
    row_lengths = np.repeat(lengths, lengths)
    if known.all():
        return row_lengths
    return np.add.reduceat(known, np.cumsum(row_lengths) - row_lengths, dtype=np.int64)
