"""A plan held against an output folder: what is done, what a search has found, what remains."""

from dataclasses import dataclass, field, replace
from itertools import filterfalse

from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.job.pins import Pin
from orthoray.output.folder import OutputFolder
from orthoray.output.records import ScoresRecord
from orthoray.plan.goals import CandidateScore, final_score, winner
from orthoray.plan.planning import Plan
from orthoray.plan.trials import Pair, Search, Transfer, Trial


@dataclass
class LayerWork:
    """What remains to be done on one layer of a training set, and with its probes."""

    data: TrainingSet
    layer: int
    trials: list[Trial] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    adapted: list[Trial] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    """Here and in `adapted`, a search's lowest λ stands in while its winner is unknown."""

    @property
    def needs_own_vectors(self) -> bool:
        return bool(self.trials or self.searches or self.pairs or self.adapted)

    @property
    def unseen(self) -> dict[Dataset, tuple[str, ...]]:
        """The splits of other treebanks that it reads."""
        splits: dict[Dataset, tuple[str, ...]] = {
            transfer.target: ("test",) for transfer in self.transfers
        }
        adapted_to = (trial.adaptation.target for trial in self.adapted if trial.adaptation)
        return splits | dict.fromkeys(adapted_to, ("train", "test"))

    @property
    def reads(self) -> dict[Dataset, tuple[str, ...]]:
        """All the splits that it reads, by their dataset."""
        members = self.data.members if self.needs_own_vectors else []
        return {member: tuple(member.vectors) for member in members} | self.unseen


@dataclass(frozen=True)
class JobState:
    """A plan with the output folder that it runs into.

    Each answer is read from the folder, so it is current while the job runs. What one of the
    `reused` folders has finished counts as finished too.

    A trial's name needs the gold targets, which take seconds to compute. So no name is asked for
    while the folders hold no trials.
    """

    plan: Plan
    folder: OutputFolder
    reused: tuple[OutputFolder, ...] = ()
    pins: dict[str, Pin] = field(default_factory=dict)
    """The commits of the job's hub models, and of all that the folder has had before."""

    def _folders(self) -> list[OutputFolder]:
        return [folder for folder in (self.folder, *self.reused) if folder.has_trials()]

    def has_trials(self) -> bool:
        return bool(self._folders())

    def folder_with(self, trial: Trial) -> OutputFolder:
        """Return the first folder that has finished the trial, or else the job's own."""
        if not self.reused:
            return self.folder
        finished = (folder for folder in self._folders() if folder.scores(trial.name))
        return next(finished, self.folder)

    def scores(self, trial: Trial) -> ScoresRecord | None:
        return next(filter(None, (folder.scores(trial.name) for folder in self._folders())), None)

    def is_done(self, trial: Trial) -> bool:
        return self.scores(trial) is not None

    def history(self, search: Search, trial: Trial) -> list[CandidateScore] | None:
        """Return a candidate's score after each epoch, or None while it is open."""
        if scores := self.scores(trial):
            return [CandidateScore(*score) for score in scores["standings"]]
        for folder in self._folders():
            if (standings := folder.stops(trial.name).get(search.name)) is not None:
                return [CandidateScore(*score) for score in standings]
        return None

    def open_candidates(self, search: Search) -> list[Trial]:
        return [trial for trial in search.candidates if self.history(search, trial) is None]

    def winner(self, search: Search) -> Trial | None:
        """Return the best of the candidates that ran to their end, once no other can win.

        One that failed is tried again by the next run, and holds nothing up meanwhile.
        """
        finished = {
            trial: final_score(scores, search.rule)
            for trial in search.candidates
            if (scores := self.scores(trial))
        }
        have_failed = (self.folder.failure(trial.name) for trial in self.open_candidates(search))
        if not finished or not all(have_failed):
            return None
        return list(finished)[winner(search.rule, list(finished.values()))]

    def confirmations(self, search: Search) -> list[Trial]:
        """Return the other seeds at the winning λ."""
        best = self.winner(search)
        return [best.with_settings(seed=seed) for seed in search.other_seeds] if best else []

    def is_open(self, search: Search) -> bool:
        unconfirmed = not all(map(self.is_done, self.confirmations(search)))
        return unconfirmed or bool(self.open_candidates(search))

    def adapted(self, trial: Trial) -> list[Trial]:
        adaptations = self.plan.unseen_of(trial).adaptations
        return [replace(trial, adaptation=adaptation) for adaptation in adaptations]

    def transfers(self, trial: Trial) -> list[Transfer]:
        return [Transfer(trial, target) for target in self.plan.unseen_of(trial).targets]

    def is_scored(self, transfer: Transfer) -> bool:
        """Return whether the transfer has its scores, here or where its probe comes from."""
        if not self.has_trials():
            return False
        folders = {self.folder, self.folder_with(transfer.trial)}
        return any(folder.transfer(transfer.name) is not None for folder in folders)

    def is_parsed(self, pair: Pair) -> bool:
        """Return whether the pair has its scores, here or where both of its probes come from."""
        if not self.has_trials():
            return False
        folders = {self.folder}
        if (source := self.folder_with(pair.distance)) is self.folder_with(pair.depth):
            folders.add(source)
        names = pair.distance.name, pair.depth.name
        return any(folder.pair(*names) is not None for folder in folders)

    def chosen(self, stand_in: bool = False) -> list[Trial]:
        """Return the trials whose probes may go to unseen treebanks.

        Of a search, those are its trials at the winning λ. With `stand_in`, the lowest λ takes the
        place of a winner that is not known yet.
        """
        if not self.plan.unseen:
            return []
        trials = list(self.plan.trials)
        for search in self.plan.searches:
            if best := self.winner(search) or (search.candidates[0] if stand_in else None):
                trials += [best, *(best.with_settings(seed=seed) for seed in search.other_seeds)]
        return list(dict.fromkeys(trials))

    def trials(self) -> list[Trial]:
        """Return all of the job's trials that are known by now."""
        candidates = (trial for search in self.plan.searches for trial in search.candidates)
        later = (trial for search in self.plan.searches for trial in self.confirmations(search))
        adapted = (copy for trial in self.chosen() for copy in self.adapted(trial))
        return list(dict.fromkeys([*self.plan.trials, *candidates, *later, *adapted]))

    def later_trials(self) -> int:
        """Return how many more trials there will be once every search has its winner."""
        return sum(
            len(search.other_seeds)
            + (1 + len(search.other_seeds)) * len(self.adapted(search.candidates[0]))
            for search in self.plan.searches
            if self.winner(search) is None
        )

    def remaining(self) -> list[LayerWork]:
        """Return what is still to do, layer by layer, so that each layer is loaded once."""
        work: dict[tuple[TrainingSet, int], LayerWork] = {}

        def beside(trial: Trial) -> LayerWork:
            return work.setdefault((trial.data, trial.layer), LayerWork(trial.data, trial.layer))

        for trial in filterfalse(self.is_done, self.plan.trials):
            beside(trial).trials.append(trial)
        for search in filter(self.is_open, self.plan.searches):
            beside(search.candidates[0]).searches.append(search)
        for pair in filterfalse(self.is_parsed, self.plan.pairs):
            beside(pair.distance).pairs.append(pair)
        for trial in self.chosen(stand_in=True):
            for adapted in filterfalse(self.is_done, self.adapted(trial)):
                beside(trial).adapted.append(adapted)
            for transfer in filterfalse(self.is_scored, self.transfers(trial)):
                beside(trial).transfers.append(transfer)
        positions = {dataset: position for position, dataset in enumerate(self.plan.datasets)}

        def order(work: LayerWork) -> tuple[list[int], int]:
            return sorted(positions[member.whole] for member in work.data.members), work.layer

        return sorted(work.values(), key=order)

    def to_train(self, work: LayerWork) -> list[Trial]:
        """Return the layer's trials still to run. The lowest λ stands in for an unknown winner."""
        trials = [*work.trials, *work.adapted]
        for search in work.searches:
            best = self.winner(search) or search.candidates[0]
            later = (best.with_settings(seed=seed) for seed in search.other_seeds)
            trials += [*self.open_candidates(search), *filterfalse(self.is_done, later)]
        return list(dict.fromkeys(trials))
