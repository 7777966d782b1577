"""Planning: from a job's open inputs to the trials that it means. It reads no output folder."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.job.expansion import Request
from orthoray.job.loading import JobFile
from orthoray.job.sharing import Reach
from orthoray.plan.goal_checks import goal_fault
from orthoray.plan.inputs import Inputs
from orthoray.plan.job_data import DatasetKey, JobData
from orthoray.plan.model_checks import equal_steps
from orthoray.plan.training_sets import TrainingSets
from orthoray.plan.trials import SOLVER_VERSIONS, Adaptation, Pair, Search, Trial
from orthoray.probes.settings import Settings
from orthoray.structures.objective import Objective, readout_of
from orthoray.structures.registry import structure_of


class Unseen(NamedTuple):
    """The unseen treebanks that a trial's probe is tested on and adapted to after training."""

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
    """For each checkpoint whose weights have not moved yet, the earliest one with those weights."""

    def unseen_of(self, trial: Trial) -> Unseen:
        return self.unseen.get((trial.data, trial.layer, trial.settings), Unseen([], []))


def plan_job(data: JobData) -> Plan:
    """Return the job's plan, or raise InputError."""
    datasets = list(data.datasets.values())
    same_as = equal_steps(data.file, data.inputs.sources)
    _refuse_repeats(data.file, datasets, same_as)
    training_sets = TrainingSets(data)
    unseen = {}
    for request, reach in data.requests.reach.items():
        trial = _trial(request, training_sets)
        unseen[trial.data, trial.layer, trial.settings] = _unseen(data, request, reach)
    trials = [_trial(request, training_sets) for request in data.requests.plain]
    searches = [
        Search(tuple(_trial(request, training_sets) for request in candidates), other_seeds, rule)
        for candidates, other_seeds, rule in data.requests.searches
    ]
    _check_goals(data.file, searches)
    training_sets.mark_copies()
    return Plan(
        file=data.file,
        inputs=data.inputs,
        datasets=datasets,
        trials=trials,
        searches=searches,
        pairs=_pairs(trials),
        unseen=unseen,
        training_sets=training_sets.all(),
        same_as=same_as,
    )


def _trial(request: Request, training_sets: TrainingSets) -> Trial:
    training_set = training_sets.of(request)
    settings = request.settings
    if len(request.groups) > 1:
        # Rotations are numbered in the order of the training set's treebanks.
        group_of = {treebank: group for group in request.groups for treebank in group}
        groups = [group_of[treebank] for treebank in training_set.names]
        rotations = tuple(map(list(dict.fromkeys(groups)).index, groups))
        settings = settings.model_copy(update={"rotations": rotations})
    return Trial(training_set, request.layer, settings, SOLVER_VERSIONS[settings.solver])


def _unseen(data: JobData, request: Request, reach: Reach) -> Unseen:
    targets = {
        treebank: data.datasets[DatasetKey(request.model, request.weights, treebank)]
        for treebank in data.inputs.treebanks
        if treebank in reach.test_on
    }
    adaptations = [Adaptation(targets[treebank], count) for treebank, count in sorted(reach.adapt)]
    for target, wanted in adaptations:
        if wanted > (usable := len(target.sentences["train"])):
            raise data.file.error(
                "adapt",
                f"{target.name} has only {usable:,} training sentences that are short enough, "
                "and in neither its dev nor its test split; ask for fewer",
            )
    return Unseen(list(targets.values()), adaptations)


def _check_goals(file: JobFile, searches: list[Search]) -> None:
    """Raise InputError if a search is after a metric that its probe does not have."""
    checked = set()
    for search in searches:
        settings = search.candidates[0].settings
        targets = search.candidates[0].data.members[0].targets
        if (case := (search.rule.goal, settings.kind, settings.objectives, targets)) not in checked:
            checked.add(case)
            if fault := goal_fault(search.rule, settings, targets):
                raise file.error("goal", fault)


def _refuse_repeats(file: JobFile, datasets: list[Dataset], same_as: dict[str, str]) -> None:
    """Raise InputError if two names stand for the same model, or for the same treebank."""
    of_model: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    of_treebank: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for dataset in datasets:
        of_model[dataset.model].add((dataset.name, dataset.source.key, dataset.digest))
        of_treebank[dataset.name].add((dataset.model, dataset.source.key, dataset.digest))
    for first, second in combinations(of_model, 2):
        are_first_steps = same_as.get(first, first) == same_as.get(second, second)
        if of_model[first] == of_model[second] and not are_first_steps:
            raise file.error(f"models.{second}", f"is the same as {first}; keep one")
    treebanks = {dataset.name: dataset.treebank for dataset in datasets}
    for first, second in combinations(of_treebank, 2):
        have_same_vectors = of_treebank[first] == of_treebank[second]
        if have_same_vectors and treebanks[first].splits == treebanks[second].splits:
            raise file.error(f"treebanks.{second}", f"is the same as {first}; keep one")


def _pairs(trials: list[Trial]) -> list[Pair]:
    """Pair each lone tree-distance trial with the lone tree-depth trial of the same settings."""
    on_one_treebank = {
        (trial.data.members[0].whole, trial.train_sentences, trial.layer, trial.settings): trial
        for trial in trials
        if len(trial.data.members) == 1
    }
    pairs = []
    for (dataset, sentences, layer, settings), trial in on_one_treebank.items():
        if len(settings.objectives) == 1:
            [objective] = settings.objectives
            depth = Objective(Objective.named(objective).structure, "depth").name
            of_depth = settings.model_copy(update={"objectives": (depth,)})
            depth_trial = on_one_treebank.get((dataset, sentences, layer, of_depth))
            if depth_trial and _gives_undirected_tree(objective, dataset):
                pairs.append(Pair(trial, depth_trial))
    return pairs


def _gives_undirected_tree(objective: str, dataset: Dataset) -> bool:
    """Return whether a tree is decoded from the objective whose edges depths could direct."""
    has_direction = structure_of(objective).heads is not None
    is_distance = readout_of(objective).targets == "distances"
    return has_direction and is_distance and dataset.targets.tree_kind(objective) == "edges"
