"""Planning: from a job to the trials that it means. It reads no output folder and no weights."""

from collections import defaultdict
from functools import partial
from itertools import combinations
from typing import NamedTuple

from orthoray.corpus.sentence import Sentence
from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.datasets.targets import Targets
from orthoray.embeddings.stored import StoredVectors
from orthoray.job.expansion import Request, Requests, expand
from orthoray.job.loading import JobFile
from orthoray.plan.held_out import HeldOut
from orthoray.plan.inputs import Inputs, naming
from orthoray.plan.model_checks import check_known_words, equal_steps
from orthoray.plan.training_sets import TrainingSets
from orthoray.plan.trials import SOLVER_VERSIONS, Adaptation, Pair, Search, Trial
from orthoray.probes.settings import Settings
from orthoray.structures.objective import TREE_DEPTH, TREE_DISTANCE
from orthoray.support.errors import InputError


class Unseen(NamedTuple):
    """Where a trial's probe goes once it is trained."""

    targets: list[Dataset]
    adaptations: list[Adaptation]


class Plan(NamedTuple):
    file: JobFile
    inputs: Inputs
    datasets: list[Dataset]
    trials: list[Trial]
    """The trials that belong to no search, and are not adapted."""
    searches: list[Search]
    pairs: list[Pair]
    unseen: dict[tuple[TrainingSet, int, Settings], Unseen]
    training_sets: list[TrainingSet]
    same_as: dict[str, str]
    """For a series' first steps that have not moved yet, the earliest with their weights."""

    def unseen_of(self, trial: Trial) -> Unseen:
        return self.unseen.get((trial.data, trial.layer, trial.settings), Unseen([], []))


def plan_job(file: JobFile, inputs: Inputs) -> Plan:
    """Return the job's plan, or raise InputError."""
    sizes = {name: len(own.splits.get("train", ())) for name, own in inputs.treebanks.items()}
    requests = expand(file, {name: own.shape.layers for name, own in inputs.sources.items()}, sizes)
    requests = _without_twins_of_stored_vectors(requests, inputs)
    held_out = HeldOut(file, inputs.treebanks, requests)
    same_as = equal_steps(file, inputs.sources)
    datasets = _datasets(file, inputs, requests, held_out)
    _refuse_repeats(file, list(datasets.values()), same_as)
    training_sets = TrainingSets(datasets, held_out)

    def trial(request: Request) -> Trial:
        settings, layer, groups = request.settings, request.layer, request.groups
        data = training_sets.of(request)
        if len(groups) > 1:
            own = [next(group for group in groups if name in group) for name in data.names]
            rotations = tuple(map(list(dict.fromkeys(own)).index, own))
            settings = settings.model_copy(update={"rotations": rotations})
        return Trial(data, layer, settings, SOLVER_VERSIONS[settings.solver])

    unseen = {}
    for request, reach in requests.reach.items():
        own, targets = (
            trial(request),
            {n: datasets[request.model, request.weights, n] for n in sizes if n in reach.test_on},
        )
        adaptations = [Adaptation(targets[name], count) for name, count in sorted(reach.adapt)]
        _check_enough_to_adapt(file, adaptations)
        unseen[own.data, own.layer, own.settings] = Unseen(list(targets.values()), adaptations)
    trials = list(map(trial, requests.plain))
    searches = [
        Search(tuple(map(trial, own)), seeds, rule) for own, seeds, rule in requests.searches
    ]
    training_sets.mark_copies()
    return Plan(
        file,
        inputs,
        list(datasets.values()),
        trials,
        searches,
        _pairs(trials),
        unseen,
        training_sets.all(),
        same_as,
    )


def _check_enough_to_adapt(file: JobFile, adaptations: list[Adaptation]) -> None:
    for target, wanted in adaptations:
        if wanted > (usable := len(target.sentences["train"])):
            raise file.error(
                "adapt",
                f"{target.name} has only {usable:,} training sentences that are short enough, "
                "and in neither its dev nor its test split; ask for fewer",
            )


def _without_twins_of_stored_vectors(requests: Requests, inputs: Inputs) -> Requests:
    """Let `weights: random` apply to the models that have weights, if any has."""
    stored = {name for name, own in inputs.sources.items() if isinstance(own, StoredVectors)}
    trained = {request.model for request in requests.all() if request.weights != "random"}
    if stored == inputs.sources.keys() or not stored <= trained:
        return requests

    def exists(request: Request) -> bool:
        return request.weights != "random" or request.model not in stored

    return Requests(
        dict.fromkeys(filter(exists, requests.plain)),
        dict.fromkeys(search for search in requests.searches if exists(search.candidates[0])),
        {request: reach for request, reach in requests.reach.items() if exists(request)},
    )


def _datasets(
    file: JobFile, inputs: Inputs, requests: Requests, held_out: HeldOut
) -> dict[tuple[str, str, str], Dataset]:
    """Return the datasets that the requests read, by model, weights and treebank."""
    objectives: dict[str, set[str]] = defaultdict(set)
    wanted: set[tuple[str, str, str]] = set()
    for request in requests.all():
        unseen = requests.reach[request].test_on if request in requests.reach else frozenset()
        for name in unseen.union(*request.groups):
            objectives[name].update(request.settings.targets)
            wanted.add((request.model, request.weights, name))
    for name in (name for name in inputs.treebanks if name not in objectives):
        problem = "no probe is trained or tested on it; name it under train_on or test_on"
        raise file.error(file.treebank_key(name), f"{problem}, or remove it")
    shared: dict[tuple[str, str], Targets] = {}

    def targets_of(name: str, kept: str, sentences: dict[str, list[Sentence]]) -> Targets:
        if (name, kept) not in shared:
            error, wordnet = partial(_unsupported, file, name), inputs.wordnets.get(name)
            shared[name, kept] = Targets(
                sentences, objectives[name], file.job.lexical_pairs, wordnet, error
            )
        return shared[name, kept]

    datasets = {}
    left_out = {name: held_out.left_out(name, frozenset([name])) for name in inputs.treebanks}
    for model, source in inputs.sources.items():
        with naming(file, "models", model):
            for name, treebank in inputs.treebanks.items():
                dataset = Dataset(model, source, name, treebank, file, targets_of, left_out[name])
                check_known_words(file, dataset)
                if (model, "pretrained", name) in wanted:
                    datasets[model, "pretrained", name] = dataset
                if (model, "random", name) in wanted:
                    datasets[model, "random", name] = dataset.with_source(
                        dataset.source.random_twin()
                    )
    return datasets


def _unsupported(file: JobFile, treebank: str, split: str, problem: str) -> InputError:
    fix = "list other objectives under `probes`, or use another treebank"
    return file.error(file.treebank_key(treebank), f"the {split} split {problem}; {fix}")


def _refuse_repeats(file: JobFile, datasets: list[Dataset], same_as: dict[str, str]) -> None:
    """Raise InputError if two names stand for the same model, or for the same treebank."""
    of_model: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    of_treebank: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for own in datasets:
        of_model[own.model].add((own.name, own.source.key, own.digest))
        of_treebank[own.name].add((own.model, own.source.key, own.digest))
    for first, second in combinations(of_model, 2):
        are_first_steps = same_as.get(first, first) == same_as.get(second, second)
        if of_model[first] == of_model[second] and not are_first_steps:
            raise file.error(f"models.{second}", f"is the same as {first}; keep one")
    treebanks = {own.name: own.treebank for own in datasets}
    for first, second in combinations(of_treebank, 2):
        have_same_vectors = of_treebank[first] == of_treebank[second]
        if have_same_vectors and treebanks[first].splits == treebanks[second].splits:
            raise file.error(f"treebanks.{second}", f"is the same as {first}; keep one")


def _pairs(trials: list[Trial]) -> list[Pair]:
    """Pair each lone tree-distance trial with the lone tree-depth trial of the same settings."""
    alone = {
        (trial.data.members[0].whole, trial.layer, trial.settings): trial
        for trial in trials
        if len(trial.data.members) == 1
    }
    pairs = []
    for (dataset, layer, settings), trial in alone.items():
        of_depth = settings.model_copy(update={"objectives": (TREE_DEPTH,)})
        if settings.objectives == (TREE_DISTANCE,) and (dataset, layer, of_depth) in alone:
            pairs.append(Pair(trial, alone[dataset, layer, of_depth]))
    return pairs
