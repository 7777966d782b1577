"""A plan held against an output folder: what is done, what a search has found, what remains."""

from dataclasses import dataclass, field, replace
from itertools import filterfalse

from orthoray.datasets.dataset import Dataset, TrainingSet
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
    """For both, a search's lowest λ stands in while its winner is unknown."""

    @property
    def needs_own_vectors(self) -> bool:
        return bool(self.trials or self.searches or self.pairs or self.adapted)

    @property
    def unseen(self) -> dict[Dataset, tuple[str, ...]]:
        """The splits of other treebanks that it reads."""
        adapting = (trial.adaptation.target for trial in self.adapted if trial.adaptation)
        splits: dict[Dataset, tuple[str, ...]] = {own.target: ("test",) for own in self.transfers}
        return splits | dict.fromkeys(adapting, ("train", "test"))

    @property
    def reads(self) -> dict[Dataset, tuple[str, ...]]:
        members = self.data.members if self.needs_own_vectors else []
        return {member: tuple(member.vectors) for member in members} | self.unseen


@dataclass(frozen=True)
class JobState:
    """A plan with the output folder that it runs into.

    Each answer is read from the folder, so it is current while the job runs.

    An empty folder is answered for without the trials' names, which wait for the gold targets.
    """

    plan: Plan
    folder: OutputFolder

    def scores(self, trial: Trial) -> ScoresRecord | None:
        return self.folder.scores(trial.name) if self.folder.has_trials() else None

    def is_done(self, trial: Trial) -> bool:
        return self.scores(trial) is not None

    def history(self, search: Search, trial: Trial) -> list[CandidateScore] | None:
        """Return a candidate's score after each epoch, or None while it is open."""
        if not self.folder.has_trials():
            return None
        scores = self.scores(trial)
        found = scores["standings"] if scores else self.folder.stops(trial.name).get(search.name)
        return None if found is None else [CandidateScore(*score) for score in found]

    def open_candidates(self, search: Search) -> list[Trial]:
        return [trial for trial in search.candidates if self.history(search, trial) is None]

    def winner(self, search: Search) -> Trial | None:
        """Return the best of the candidates that ran to their end, once no other can win.

        One that failed is tried again by the next run, and holds nothing up meanwhile.
        """
        finished = {t: final_score(own) for t in search.candidates if (own := self.scores(t))}
        if not finished or not all(
            self.folder.failure(t.name) for t in self.open_candidates(search)
        ):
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
        return [replace(trial, adaptation=own) for own in self.plan.unseen_of(trial).adaptations]

    def transfers(self, trial: Trial) -> list[Transfer]:
        return [Transfer(trial, target) for target in self.plan.unseen_of(trial).targets]

    def is_scored(self, transfer: Transfer) -> bool:
        return self.folder.has_trials() and self.folder.transfer(transfer.name) is not None

    def chosen(self, stand_in: bool = False) -> list[Trial]:
        """Return the trials that go to unseen treebanks: of a search, those at the winning λ."""
        trials = list(self.plan.trials) if self.plan.unseen else []
        for search in self.plan.searches if self.plan.unseen else ():
            if best := self.winner(search) or (search.candidates[0] if stand_in else None):
                trials += [best, *(best.with_settings(seed=seed) for seed in search.other_seeds)]
        return list(dict.fromkeys(trials))

    def trials(self) -> list[Trial]:
        """Return all of the job's trials that are known by now."""
        candidates = (trial for search in self.plan.searches for trial in search.candidates)
        later = (trial for search in self.plan.searches for trial in self.confirmations(search))
        adapted = (own for trial in self.chosen() for own in self.adapted(trial))
        return list(dict.fromkeys([*self.plan.trials, *candidates, *later, *adapted]))

    def remaining(self) -> list[LayerWork]:
        """Return what is still to do, layer by layer, so that each layer is loaded once."""
        work: dict[tuple[TrainingSet, int], LayerWork] = {}

        def beside(trial: Trial) -> LayerWork:
            return work.setdefault((trial.data, trial.layer), LayerWork(trial.data, trial.layer))

        for trial in filterfalse(self.is_done, self.plan.trials):
            beside(trial).trials.append(trial)
        for search in filter(self.is_open, self.plan.searches):
            beside(search.candidates[0]).searches.append(search)
        for pair in self.plan.pairs:
            if not self.folder.has_trials() or self.folder.pair(*(t.name for t in pair)) is None:
                beside(pair.distance).pairs.append(pair)
        for trial in self.chosen(stand_in=True):
            for own in filterfalse(self.is_done, self.adapted(trial)):
                beside(trial).adapted.append(own)
            for transfer in filterfalse(self.is_scored, self.transfers(trial)):
                beside(trial).transfers.append(transfer)
        places = {dataset: place for place, dataset in enumerate(self.plan.datasets)}
        return sorted(
            work.values(),
            key=lambda w: (sorted(places[own.whole] for own in w.data.members), w.layer),
        )

    def to_train(self, work: LayerWork) -> list[Trial]:
        """Return the layer's trials still to run. The lowest λ stands in for an unknown winner."""
        trials = [*work.trials, *work.adapted]
        for search in work.searches:
            best = self.winner(search) or search.candidates[0]
            later = (best.with_settings(seed=seed) for seed in search.other_seeds)
            trials += [*self.open_candidates(search), *filterfalse(self.is_done, later)]
        return list(dict.fromkeys(trials))
