"""Telling repeated sentences by their scores, in a folder whose job.json does not list them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orthoray.storage.documents import Document
from orthoray.storage.sentence_tables import SentenceTable, early_part_name, read_if_whole

_ROUNDING = 1e-4
"""How far two copies' correlations may differ, because they were computed in different batches."""


def inferred_repeats(
    folder: Path, job: Document, dataset: Document
) -> dict[str, list[tuple[int, int]]]:
    """Return, for each split, every repeated sentence's number with that of its first copy.

    A split counts as having no repeats if none of its stored scores can tell.
    """
    repeats = {}
    for split in dataset["splits"]:
        found = map(_repeats_in, _stored_tables(folder, job, dataset, split))
        repeats[split] = next((pairs for pairs in found if pairs is not None), [])
    return repeats


def _stored_tables(
    folder: Path, job: Document, dataset: Document, split: str
) -> Iterator[SentenceTable]:
    """Yield the scores by sentence that the job's probes have on one split of a dataset."""
    treebank = dataset["treebank"]
    for name, trial in job["trials"].items():
        if trial["model"] != dataset["model"]:
            continue
        scored_on = [trial["adapted_to"]] if "adapted_to" in trial else trial["trained_on"]
        if treebank in scored_on:
            record = f"trials/{name}/scores.json"
            part = early_part_name(split, scored_on.index(treebank))
        elif treebank in trial.get("transfers", {}):
            record = f"transfers/{trial['transfers'][treebank]}.json"
            part = split
        else:
            continue
        if split == "train" and not set(job["controls"]).intersection(trial["objectives"]):
            continue  # Only controls are scored on train.
        tables = read_if_whole(folder / record)
        if part in tables:
            yield tables[part]


def _repeats_in(table: SentenceTable) -> list[tuple[int, int]] | None:
    """Return each repeat with its first copy, or None if these scores cannot tell.

    Two sentences are taken for copies if they have the same length and the same value of every
    measure. Pearson's r must be among those, because counts are often equal by chance.
    """
    is_pearson = np.array([metric == "pearson" for _, metric in table.measures], bool)
    values = table.sums / np.maximum(table.counts, 1)
    # A perfect probe gives every sentence the same r.
    is_telling = (table.counts[is_pearson] > 0) & (np.abs(values[is_pearson]) < 1 - 10 * _ROUNDING)
    numbers = np.flatnonzero(is_telling.any(0))
    if not len(numbers):
        return None
    # In this order, a sentence's copies are its neighbours.
    correlations = values[is_pearson].sum(0)
    numbers = numbers[np.lexsort([correlations[numbers], table.lengths[numbers]])]
    is_new = np.diff(table.lengths[numbers]) != 0
    is_new |= (np.abs(np.diff(values[:, numbers])) > _ROUNDING).any(0)
    groups = [sorted(group.tolist()) for group in np.split(numbers, np.flatnonzero(is_new) + 1)]
    return sorted((repeat, first) for first, *others in groups for repeat in others)
