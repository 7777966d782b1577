"""A cell is the seeds of one probe, scored on one treebank. These are its values by sentence."""

from collections import defaultdict
from collections.abc import Hashable
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.repeats import copies_by_scores
from orthoray.evaluation.sentence_scores import (
    Measure,
    SentenceScores,
    counts_every_length,
    over_seeds,
)
from orthoray.output.folder import OutputFolder
from orthoray.output.records import DatasetRecord, JobRecord
from orthoray.output.sentence_files import part_name
from orthoray.support.arrays import Indices

Cell = tuple[Hashable, ...]
"""Its values in the columns `results.CELL`."""
Dataset = tuple[str, str]
"""A model and a treebank."""
HELD_OUT = "dev", "test"


class Part(NamedTuple):
    """Where some of a seed's values are: a file, and the treebank's place in it."""

    trial: str
    file: str
    place: int = 0
    is_lost: bool = False
    """Whether the file has been deleted or damaged."""


class CellScores:
    """Reads values by sentence when they are asked for, so that few are held at a time."""

    def __init__(self, folder: OutputFolder, job: JobRecord) -> None:
        self._read = lru_cache(maxsize=32)(folder.sentences)
        self.parts: dict[Cell, list[Part]] = defaultdict(list)
        self.datasets = {(own["model"], own["treebank"]): own for own in job["datasets"]}
        self._baselines = lru_cache(maxsize=32)(folder.baseline)
        self._dataset_of: dict[Cell, Dataset] = {}
        self._copies: dict[tuple[Dataset, str], Indices | None] = {}
        self._only_shared = False

    def add(self, cell: Cell, model: str, treebank: str, part: Part) -> None:
        self.parts[cell].append(part)
        self._dataset_of[cell] = model, treebank

    def on_shared_sentences(self) -> "CellScores":
        """Return a view whose dev and test splits have only the sentences that no model skips."""
        view = copy(self)
        view._only_shared = True
        return view

    def of(self, cell: Cell, split: str) -> SentenceScores | None:
        """Return a cell's values, pooled over its seeds; None unless every seed has them."""
        seeds = [scores for _, scores in self._stored(cell, split)]
        scores = self._as_shown(over_seeds(seeds), self._dataset_of[cell], split) if seeds else None
        return scores if scores and len(scores.lengths) else None

    def by_trial(self, cell: Cell, split: str) -> list[tuple[str, SentenceScores]]:
        """Return the values that `of` pools, each with its trial's name."""
        stored = self._stored(cell, split)
        return [(trial, self._as_shown(s, self._dataset_of[cell], split)) for trial, s in stored]

    def remnants(self, cell: Cell, split: str) -> list[Measure]:
        """Return the correlations that an earlier release took over a remnant of the lengths."""
        baseline = self.baseline(*self._dataset_of[cell], split)
        if baseline is not None and not counts_every_length(baseline.lengths):
            return []  # As nearly always, so the cell's own files need not be read.
        return [own for _, scores in self._stored(cell, split) for own in scores.remnants()]

    def baseline(self, model: str, treebank: str, split: str) -> SentenceScores | None:
        """Return the baselines' values on the sentences that this model's cells have."""
        key = self.datasets[model, treebank].get("baseline")
        scores = (self._baselines(key) or {}).get(split) if key else None
        return scores and self._as_shown(scores, (model, treebank), split)

    def shared(self, model: str, treebank: str, split: str) -> NDArray[np.bool_]:
        """Return which of a model's sentences no other model skips."""
        kept = {
            name: _kept(dataset, split)
            for (name, its_treebank), dataset in self.datasets.items()
            if its_treebank == treebank
        }
        return np.asarray(np.all(list(kept.values()), axis=0)[kept[model]])

    def _stored(self, cell: Cell, split: str) -> list[tuple[str, SentenceScores]]:
        parts = self.parts.get(cell, [])
        if any(part.is_lost for part in parts):
            return []
        files = [(part, self._read(part.file)) for part in parts]
        if not all(file for part, file in files if not part.file.startswith("pairs")):
            return []
        found = [(part.trial, file.get(part_name(split, part.place))) for part, file in files]
        return [(trial, scores) for trial, scores in found if scores]

    def _as_shown(self, scores: SentenceScores, dataset: Dataset, split: str) -> SentenceScores:
        scores = scores.with_copies(self._copies_in(dataset, split)).without_remnants()
        if self._only_shared and split in HELD_OUT:
            return scores.of_sentences(self.shared(*dataset, split))
        return scores

    def _copies_in(self, dataset: Dataset, split: str) -> Indices | None:
        """Return each sentence's first copy. Earlier releases did not record them in job.json."""
        if (dataset, split) not in self._copies:
            record = self.datasets[dataset]
            if split in record.get("repeats", {}):
                copies = np.arange(record["splits"][split]["sentences"])
                repeats, firsts = np.array(record["repeats"][split], np.int64).reshape(-1, 2).T
                copies[repeats] = firsts
                self._copies[dataset, split] = copies
            else:
                self._copies[dataset, split] = self._inferred_copies(dataset, split)
        return self._copies[dataset, split]

    def _inferred_copies(self, dataset: Dataset, split: str) -> Indices | None:
        cells = (cell for cell, its in self._dataset_of.items() if its == dataset)
        seeds = (scores for cell in cells for _, scores in self._stored(cell, split)[:1])
        return next((own for own in map(copies_by_scores, seeds) if own is not None), None)


def _kept(dataset: DatasetRecord, split: str) -> NDArray[np.bool_]:
    counts = dataset["splits"][split]
    kept = np.ones(counts["sentences"] + counts["skipped_sentences"], bool)
    kept[dataset.get("skipped", {}).get(split, [])] = False
    return kept
