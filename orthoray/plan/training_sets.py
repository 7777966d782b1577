"""Which datasets, without which of their sentences, each probe of a job is trained on."""

from collections import defaultdict
from functools import cache

import numpy as np
from numpy.typing import NDArray

from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.job.expansion import Request
from orthoray.plan.job_data import DatasetKey, JobData
from orthoray.plan.samples import TrainingSample, outside_sample


class TrainingSets:
    """Makes each training set once, so that its trials share their layers and their stacks."""

    def __init__(self, data: JobData) -> None:
        self._data = data
        self._parts = {
            (dataset, dataset.left_out.tobytes()): dataset for dataset in data.datasets.values()
        }
        self._sets: dict[tuple[Dataset, ...], TrainingSet] = {}
        self._unsampled = cache(self._find_unsampled)
        self._sample = cache(self._draw_sample)

    def of(self, request: Request) -> TrainingSet:
        trained_on = frozenset[str]().union(*request.groups)
        unseen = self._data.held_out.unseen(request)
        unsampled = self._unsampled(request.model, request.weights, trained_on, unseen)
        if not request.train_sentences:
            return unsampled
        return self._sample(unsampled, request.train_sentences, request.settings.seed)

    def _find_unsampled(
        self, model: str, weights: str, trained_on: frozenset[str], unseen: frozenset[str]
    ) -> TrainingSet:
        members = tuple(
            self._part(
                self._data.datasets[DatasetKey(model, weights, treebank)],
                self._data.held_out.left_out(treebank, trained_on, unseen),
            )
            for treebank in sorted(trained_on)
        )
        return self._sets.setdefault(members, TrainingSet(members))

    def _draw_sample(self, unsampled: TrainingSet, size: int, seed: int) -> TrainingSet:
        for member in unsampled.members:
            if size >= (usable := len(member.sentences["train"])):
                raise self._data.file.error(
                    "sentences",
                    f"{member.name} has {usable:,} training sentences that are short enough and "
                    f"are not scored, so {size:,} is no sample of them; ask for fewer, or `all`",
                )
        members = tuple(
            self._part(member.whole, outside_sample(member.kept["train"], size, seed))
            for member in unsampled.members
        )
        return self._sets.setdefault(members, TrainingSample(members, size, unsampled))

    def _part(self, whole: Dataset, left_out: NDArray[np.bool_]) -> Dataset:
        key = (whole, left_out.tobytes())
        if key not in self._parts:
            self._parts[key] = whole.without(left_out)
        return self._parts[key]

    def all(self) -> list[TrainingSet]:
        return list(self._sets.values())

    def mark_copies(self) -> None:
        """Tell each dataset the earlier ones that have its vectors, once all sets are made."""
        names = dict.fromkeys((key.model, key.treebank) for key in self._data.datasets)
        positions = {name: position for position, name in enumerate(names)}
        in_order = sorted(self._parts.values(), key=lambda part: positions[part.model, part.name])
        alike: dict[tuple[str, str], list[Dataset]] = defaultdict(list)
        for dataset in in_order:
            earlier = alike[dataset.source.key, dataset.digest]
            dataset.earlier_alike = list(earlier)
            earlier.append(dataset)
