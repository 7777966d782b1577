"""Joining a job's models and treebanks into the datasets that its probes read.

This needs no weights, so most bad input is refused here before any are downloaded.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from orthoray.corpus.sentence import Sentence
from orthoray.datasets.dataset import Dataset
from orthoray.datasets.targets import Targets
from orthoray.embeddings.source import VectorSource
from orthoray.job.expansion import Request, Requests, expand
from orthoray.job.loading import JobFile
from orthoray.plan.held_out import HeldOut
from orthoray.plan.inputs import Inputs, naming
from orthoray.plan.model_checks import check_known_words
from orthoray.probes.plugins import check_readouts
from orthoray.support.errors import InputError


class DatasetKey(NamedTuple):
    """The job's names of a model and a treebank, and whether the weights are the random twin's."""

    model: str
    weights: str
    treebank: str


class JobData(NamedTuple):
    """A job with its inputs open, from which it is planned."""

    file: JobFile
    inputs: Inputs
    requests: Requests
    held_out: HeldOut
    datasets: dict[DatasetKey, Dataset]

    def lacks_vectors(self, model: str) -> bool:
        """Return whether the model has to be run for any of the layers that the job probes."""
        layers: dict[str, set[int]] = defaultdict(set)
        for request in self.requests.all():
            if request.model == model:
                layers[request.weights].add(request.layer)
        return any(
            vectors.to_extract(sorted(layers[key.weights]))
            for key, dataset in self.datasets.items()
            if key.model == model
            for vectors in dataset.vectors.values()
        )

    def with_sources(self, sources: Mapping[str, VectorSource]) -> "JobData":
        """Return the job with some of its sources replaced by ones that count pieces alike."""
        datasets = dict(self.datasets)
        for key, dataset in self.datasets.items():
            if key.model in sources:
                source = sources[key.model].on(key.treebank, dataset.treebank)
                datasets[key] = _with_weights(dataset.with_source(source), key.weights)
        inputs = self.inputs._replace(sources={**self.inputs.sources, **sources})
        return self._replace(inputs=inputs, datasets=datasets)


def open_data(file: JobFile, inputs: Inputs) -> JobData:
    """Return the job's probes and their datasets, or raise InputError."""
    requests = _requests(file, inputs)
    check_readouts({name for request in requests.all() for name in request.settings.objectives})
    held_out = HeldOut(file, inputs.treebanks, requests)
    return JobData(file, inputs, requests, held_out, _datasets(file, inputs, requests, held_out))


def _requests(file: JobFile, inputs: Inputs) -> Requests:
    shapes = {name: source.shape for name, source in inputs.sources.items()}
    sizes = {
        name: len(treebank.splits.get("train", ())) for name, treebank in inputs.treebanks.items()
    }
    return _without_missing_twins(expand(file, shapes, sizes), inputs)


def _without_missing_twins(requests: Requests, inputs: Inputs) -> Requests:
    """Let `weights: random` apply only to the sources that have a random twin, if any has one."""
    twinless = {name for name, source in inputs.sources.items() if not source.has_random_twin}
    trained = {request.model for request in requests.all() if request.weights != "random"}
    if twinless == inputs.sources.keys() or not twinless <= trained:
        return requests

    def exists(request: Request) -> bool:
        return request.weights != "random" or request.model not in twinless

    return Requests(
        dict.fromkeys(filter(exists, requests.plain)),
        dict.fromkeys(search for search in requests.searches if exists(search.candidates[0])),
        {request: reach for request, reach in requests.reach.items() if exists(request)},
    )


def _datasets(
    file: JobFile, inputs: Inputs, requests: Requests, held_out: HeldOut
) -> dict[DatasetKey, Dataset]:
    objectives = _objectives_by_dataset(requests)
    shared_targets = _SharedTargets(file, inputs, objectives)
    left_out = {name: held_out.left_out(name, frozenset([name])) for name in inputs.treebanks}
    datasets = {}
    for model, source in inputs.sources.items():
        with naming(file, "models", model):
            for name, treebank in inputs.treebanks.items():
                dataset = Dataset(
                    model, source, name, treebank, file, shared_targets.of, left_out[name]
                )
                check_known_words(file, dataset)
                for weights in ("pretrained", "random"):
                    if (key := DatasetKey(model, weights, name)) in objectives:
                        datasets[key] = _with_weights(dataset, weights)
    return datasets


def _with_weights(dataset: Dataset, weights: str) -> Dataset:
    return dataset.with_source(dataset.source.random_twin()) if weights == "random" else dataset


def _objectives_by_dataset(requests: Requests) -> dict[DatasetKey, set[str]]:
    """Return the datasets that the probes read, with the objectives that they need of each."""
    objectives: dict[DatasetKey, set[str]] = defaultdict(set)
    for request in requests.all():
        unseen = requests.reach[request].test_on if request in requests.reach else frozenset()
        for treebank in unseen.union(*request.groups):
            key = DatasetKey(request.model, request.weights, treebank)
            objectives[key].update(request.settings.targets)
    return dict(objectives)


class _SharedTargets:
    """Makes gold targets once for all the models that keep the same sentences of a treebank."""

    def __init__(
        self, file: JobFile, inputs: Inputs, objectives: Mapping[DatasetKey, set[str]]
    ) -> None:
        self._file = file
        self._inputs = inputs
        self._made: dict[tuple[str, str], Targets] = {}
        self._objectives: dict[str, set[str]] = defaultdict(set)
        for key, names in objectives.items():
            self._objectives[key.treebank] |= names
        for treebank in inputs.treebanks:
            if treebank not in self._objectives:
                raise file.error(
                    file.treebank_key(treebank),
                    "no probe is trained or tested on it; name it under train_on or test_on, "
                    "or remove it",
                )

    def of(self, treebank: str, kept: str, sentences: dict[str, list[Sentence]]) -> Targets:
        """Return the targets of these sentences. `kept` is a digest of which ones they are."""
        if (treebank, kept) not in self._made:
            self._made[treebank, kept] = Targets(
                sentences,
                self._objectives[treebank],
                self._file.job.lexical_pairs,
                self._inputs.wordnets.get(treebank),
                partial(self._unsupported, treebank),
            )
        return self._made[treebank, kept]

    def _unsupported(self, treebank: str, split: str, problem: str) -> InputError:
        fix = "list other objectives under `probes`, or use another treebank"
        key = self._file.treebank_key(treebank)
        return self._file.error(key, f"the {split} split {problem}; {fix}")
