"""Which datasets, without which of their sentences, each probe of a job is trained on."""

from collections import defaultdict
from functools import cache

from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.job.expansion import Request
from orthoray.plan.held_out import HeldOut


class TrainingSets:
    """Makes each training set once, so that its trials share their layers and their stacks."""

    def __init__(self, datasets: dict[tuple[str, str, str], Dataset], held_out: HeldOut) -> None:
        self._whole, self._held_out = datasets, held_out
        self._parts = {(own, own.left_out.tobytes()): own for own in datasets.values()}
        self._sets: dict[tuple[Dataset, ...], TrainingSet] = {}
        self._members = cache(self._find_members)

    def of(self, request: Request) -> TrainingSet:
        trained_on = frozenset[str]().union(*request.groups)
        unseen = self._held_out.unseen(request)
        members = self._members(request.model, request.weights, trained_on, unseen)
        if members not in self._sets:
            self._sets[members] = TrainingSet(members)
        return self._sets[members]

    def _find_members(
        self, model: str, weights: str, trained_on: frozenset[str], unseen: frozenset[str]
    ) -> tuple[Dataset, ...]:
        members = []
        for name in sorted(trained_on):
            whole = self._whole[model, weights, name]
            left_out = self._held_out.left_out(name, trained_on, unseen)
            if (key := (whole, left_out.tobytes())) not in self._parts:
                self._parts[key] = whole.without(left_out)
            members.append(self._parts[key])
        return tuple(members)

    def all(self) -> list[TrainingSet]:
        return list(self._sets.values())

    def mark_copies(self) -> None:
        """Tell each dataset the earlier ones that have its vectors, once all sets are made."""
        names = dict.fromkeys((own.model, own.name) for own in self._whole.values())
        places = {name: place for place, name in enumerate(names)}
        alike: dict[tuple[str, str], list[Dataset]] = defaultdict(list)
        for dataset in sorted(self._parts.values(), key=lambda own: places[own.model, own.name]):
            dataset.earlier_alike = list(earlier := alike[dataset.source.key, dataset.digest])
            earlier.append(dataset)
