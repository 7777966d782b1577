"""Trials, their names, and the groups that they come in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

from orthoray import __version__
from orthoray.datasets.dataset import Dataset, TrainingSet
from orthoray.embeddings.stored import StoredVectors
from orthoray.job import schema
from orthoray.job.presets import preset_of
from orthoray.probes.settings import Origin, Settings
from orthoray.structures.objective import Objective
from orthoray.support.files import digest

SOLVER_VERSIONS = {"fast": 3, "paper": 1}
"""Each solver's version. Raise it with any change to its numbers, and both with one to a score."""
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

    def determinants_in(self, dataset: Dataset) -> list[object]:
        """Return all about a dataset that the probe's training or its scores there depend on."""
        determinants = dataset.determinants(self.settings.targets, self.is_named_as_released)
        if dataset.source.key != self.data.source.key:  # The model is told another language there.
            determinants.append({"source": dataset.source.key})
        return determinants

    @cached_property
    def name(self) -> str:
        """A readable name, then a hash of all that determines the trial and of nothing else."""
        source, settings = self.data.source, self.settings
        determinants = [
            self.solver_version,
            source.key,
            self.layer,
            *(part for own in self.data.members for part in self.determinants_in(own)),
            settings.model_dump(exclude_defaults=True),  # A later option renames no old trial.
        ]
        preset, first = preset_of(settings.kind, settings.objectives), settings.objectives[0]
        subject = first if len(settings.objectives) == 1 else Objective.named(first).structure
        title = (
            preset if preset in ("C", "D", "E") else f"{preset}-{subject}" if preset else "joint"
        )
        parts = [title, f"L{self.layer:02}", f"s{settings.seed}"]
        if source.options.weights == "random" and self.solver_version > 1:  # Released names stay.
            parts.append("random")
        if self.adaptation:
            target, sentences = self.adaptation
            determinants += [self.determinants_in(target), sentences]
            parts.append(f"adapted{sentences}")
        return "-".join([*parts, digest(determinants)[:12]])

    @property
    def start(self) -> "Trial":
        """The trial that an adapted one starts from."""
        return replace(self, adaptation=None)

    def with_settings(self, **changes: object) -> "Trial":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def origin(self) -> Origin:
        datasets, source = self.data.members, self.data.source
        first, job = datasets[0], datasets[0].job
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
        if isinstance(source, StoredVectors):
            origin["stored_vectors"] = True
        if self.adaptation:
            origin["adapted_to"], origin["adapted_on"] = (
                self.adaptation.target.name,
                self.adaptation.sentences,
            )
        return cast(Origin, {**origin, **source.options.unusual(), **source.provenance()})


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
    rule: schema.Search

    @cached_property
    def name(self) -> str:
        return digest([self.rule.model_dump(), [trial.name for trial in self.candidates]])


class Pair(NamedTuple):
    """Two trials that were trained apart and parse together."""

    distance: Trial
    depth: Trial


class Evaluation(NamedTuple):
    """A trial's probe on one split."""

    split: str
    ablate: bool
    """Whether smaller subspaces are scored too."""
    objectives: list[str] | None = None


UNSEEN = [Evaluation("test", ablate=False)]
"""An unseen treebank's dev split is never scored, so nothing can be chosen on it."""


def evaluations(controls: frozenset[str]) -> list[Evaluation]:
    """Return what each trial is scored on. Controls measure memorisation, so they get train."""
    usual = [Evaluation("dev", ablate=False), Evaluation("test", ablate=True)]
    return [*usual, Evaluation("train", True, sorted(controls))] if controls else usual


Stack = list[Trial]
"""Trials of one shape that are computed together. Ray schedules it; no result mentions it."""
