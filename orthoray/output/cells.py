"""A cell is the seeds of one probe, scored on one treebank. These are its values by sentence."""

from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.sentence_scores import SentenceScores, over_seeds
from orthoray.output.folder import OutputFolder
from orthoray.output.records import DatasetRecord, JobRecord
from orthoray.output.sentence_files import part_name

Cell = tuple[Hashable, ...]
"""Its values in the columns `results.CELL`."""


class Part(NamedTuple):
    """Where some of a seed's values are: a file, and the treebank's place in it."""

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

    def of(self, cell: Cell, split: str) -> SentenceScores | None:
        """Return a cell's values, pooled over its seeds; None unless every seed has them."""
        if any(part.is_lost for part in self.parts[cell]):
            return None
        found = [(self._read(part.file), part_name(split, part.place)) for part in self.parts[cell]]
        seeds = [own[name] for own, name in found if name in own]
        trials = (
            own
            for (own, _), part in zip(found, self.parts[cell], strict=True)
            if not part.file.startswith("pairs")
        )
        return over_seeds(seeds) if seeds and all(trials) else None

    def baseline(self, model: str, treebank: str, split: str) -> SentenceScores | None:
        """Return the baselines' values on the sentences that this model has."""
        key = self.datasets[model, treebank].get("baseline")
        return (self._baselines(key) or {}).get(split) if key else None

    def shared(self, model: str, others: list[str], treebank: str, split: str) -> NDArray[np.bool_]:
        """Return which of a model's sentences none of the others skips."""
        own, *rest = (_kept(self.datasets[name, treebank], split) for name in (model, *others))
        return np.asarray(np.all([own, *rest], axis=0)[own])


def _kept(dataset: DatasetRecord, split: str) -> NDArray[np.bool_]:
    counts = dataset["splits"][split]
    kept = np.ones(counts["sentences"] + counts["skipped_sentences"], bool)
    kept[dataset.get("skipped", {}).get(split, [])] = False
    return kept
