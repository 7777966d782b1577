"""Trials, their names, and the groups that they come in."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.job.presets import preset_of
from orthoray.job.probe_options import SearchRange
from orthoray.plan.samples import TrainingSample
from orthoray.probes.settings import Origin, Settings
from orthoray.structures.objective import Objective
from orthoray.support.files import digest
from orthoray.support.version import __version__

SOLVER_VERSIONS = {"fast": 3, "paper": 1}
"""Each solver's version, which is part of a trial's name.

Raise it with any change to the solver's numbers. Raise both with a change to a score's definition.
"""
_LAST_RELEASED_FAST = 2


class Adaptation(NamedTuple):
    """A treebank that a probe has not seen, and on how many of its sentences V is tuned."""

    target: Dataset
    sentences: int


@dataclass(frozen=True)
class Trial:
    """One probe with one seed on one layer: what is named, stored and resumed."""

    data: TrainingSet
    layer: int
    settings: Settings
    solver_version: int
    adaptation: Adaptation | None = None
    keeps_released_name: bool = False
    """Whether the output folder has its cell under the names that an earlier release gave."""

    @property
    def is_named_as_released(self) -> bool:
        is_older = self.settings.solver == "fast" and self.solver_version <= _LAST_RELEASED_FAST
        return is_older or self.keeps_released_name

    @property
    def train_sentences(self) -> int:
        """How many sentences of each treebank it is trained on, or 0 for all of them."""
        return self.data.size if isinstance(self.data, TrainingSample) else 0

    @property
    def cell(self) -> Hashable:
        """What the trial has in common with its other seeds, and with no other trial."""
        data = self.data.drawn_from if isinstance(self.data, TrainingSample) else self.data
        return replace(self.with_settings(seed=0), data=data), self.train_sentences

    def determinants_in(self, dataset: Dataset) -> list[object]:
        """Return all about a dataset that the probe's training or its scores there depend on."""
        determinants = dataset.determinants(self.settings.targets, self.is_named_as_released)
        if dataset.source.key != self.data.source.key:  # The model is told another language there.
            determinants.append({"source": dataset.source.key})
        return determinants

    @cached_property
    def name(self) -> str:
        """A readable name, then a hash of all that determines the trial and of nothing else."""
        determinants = [
            self.solver_version,
            self.data.source.key,
            self.layer,
            *(part for member in self.data.members for part in self.determinants_in(member)),
            # Defaults are left out, so that a new setting renames no finished trial.
            self.settings.model_dump(exclude_defaults=True),
            *self.settings.plugin_code,
        ]
        if self.adaptation:
            target, sentences = self.adaptation
            determinants += [self.determinants_in(target), sentences]
        return "-".join([*self._readable_parts(), digest(determinants)[:12]])

    def _readable_parts(self) -> Iterator[str]:
        yield _title(self.settings)
        yield f"L{self.layer:02}"
        yield f"s{self.settings.seed}"
        # The trials of a solver's first version were released without this word in their names.
        if self.data.source.options.weights == "random" and self.solver_version > 1:
            yield "random"
        if self.train_sentences:
            yield f"n{self.train_sentences}"
        if self.adaptation:
            yield f"adapted{self.adaptation.sentences}"

    @property
    def start(self) -> "Trial":
        """The trial that an adapted one starts from."""
        return replace(self, adaptation=None)

    def with_settings(self, **changes: object) -> "Trial":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def origin(self) -> Origin:
        """Return what the trial's probe keeps of the model and the data that it was trained on."""
        source = self.data.source
        first = self.data.members[0]
        job = first.job
        origin = Origin(
            model=source.name,
            revision=source.revision,
            weights=source.options.weights,
            layer=self.layer,
            treebank=job.named_treebanks[first.name],
            data_digest=first.digest,
            lexical_pairs=job.lexical_pairs,
            max_pieces=first.max_pieces,
            orthoray=__version__,
            solver_version=self.solver_version,
            treebanks=self.data.names,
        )
        if job.wordnets:
            origin["wordnets"] = job.named_wordnets
        if self.train_sentences:
            origin["train_sentences"] = self.train_sentences
        if job.brackets:
            origin["brackets"] = job.named_brackets
        structures = {Objective.named(name).structure for name in self.settings.targets}
        if summarised := sorted(structures & first.targets.summaries.keys()):
            origin["summaries"] = {name: first.targets.summaries[name] for name in summarised}
        if self.adaptation:
            origin["adapted_to"] = self.adaptation.target.name
            origin["adapted_on"] = self.adaptation.sentences
        return cast(Origin, {**origin, **source.options.unusual(), **source.provenance()})


def _title(settings: Settings) -> str:
    """Return the start of a trial's name: its preset, and what that is of, as in `B-dep`."""
    preset = preset_of(settings.kind, settings.objectives)
    if preset is None:
        return "joint"
    if preset in ("C", "D", "E"):
        return preset
    first = settings.objectives[0]
    subject = first if len(settings.objectives) == 1 else Objective.named(first).structure
    return f"{preset}-{subject}"


class Transfer(NamedTuple):
    """A trial's probe on the test split of a treebank that it has not seen."""

    trial: Trial
    target: Dataset

    @property
    def name(self) -> str:
        target = digest(self.trial.determinants_in(self.target))
        return f"{self.trial.name}-on-{target[:12]}"


@dataclass(frozen=True)
class Search:
    """Trials that differ in λ, lowest first. The other seeds run at the λ that wins."""

    candidates: tuple[Trial, ...]
    other_seeds: tuple[int, ...]
    rule: SearchRange

    @cached_property
    def name(self) -> str:
        return digest([self.rule.model_dump(), [trial.name for trial in self.candidates]])


class Pair(NamedTuple):
    """Two trials that were trained apart and parse together."""

    distance: Trial
    depth: Trial


class Evaluation(NamedTuple):
    """One scoring of a trial's probe, on one split."""

    split: str
    ablate: bool
    """Whether smaller subspaces are scored too."""
    objectives: list[str] | None = None


UNSEEN = [Evaluation("test", ablate=False)]
"""An unseen treebank's dev split is never scored, so nothing can be chosen on it."""


def evaluations(controls: frozenset[str]) -> list[Evaluation]:
    """Return what each trial is scored on.

    Controls measure memorisation, so they are scored on the training split too.
    """
    usual = [Evaluation("dev", ablate=False), Evaluation("test", ablate=True)]
    return [*usual, Evaluation("train", True, sorted(controls))] if controls else usual


Stack = list[Trial]
"""Trials of one shape that are computed together. Ray schedules it; no result mentions it."""
