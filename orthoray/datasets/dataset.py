"""A dataset is a vector source on a treebank. A trial trains on one or on several."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import Treebank
from orthoray.datasets.corpus import Corpus, pooled
from orthoray.datasets.targets import Targets
from orthoray.embeddings.source import SplitVectors, Vectors, VectorSource
from orthoray.job.loading import JobFile
from orthoray.output.records import SplitCounts
from orthoray.probes.recipe import StackShape, shape_of
from orthoray.probes.settings import Settings
from orthoray.support.array_digest import digest_arrays
from orthoray.support.errors import InputError
from orthoray.support.files import digest

TargetsOf = Callable[[str, str, dict[str, list[Sentence]]], Targets]
"""Takes a treebank's name, a digest of which sentences are kept, and those; gives their targets."""


class Dataset:
    """The sentences that are short enough for the source, with their vectors and gold targets.

    `model` and `name` are what the job calls the source and the treebank. `left_out` marks the
    training sentences that are also scored. They stay in the cache, and are not read.
    """

    def __init__(
        self,
        model: str,
        source: VectorSource,
        name: str,
        treebank: Treebank,
        file: JobFile,
        targets_of: TargetsOf,
        left_out: NDArray[np.bool_],
    ) -> None:
        self.model = model
        self.name = name
        self.treebank = treebank
        self.job = file.job
        self.source = source.on(name, treebank)
        self.max_pieces = file.job.max_pieces or source.shape.max_pieces
        if self.max_pieces > (limit := source.shape.max_pieces):
            problem = f"{source.label} takes {limit} at most, not {self.max_pieces}"
            raise file.error("max_pieces", problem)
        self.vectors = self._vectors_from(self.source)
        self._file = file
        self._targets_of = targets_of
        self.whole = self
        """The dataset that lacks only the treebank's own dev and test sentences."""
        self.earlier_alike: Sequence[Dataset] = ()
        """The job's earlier datasets that have the same vectors for the same sentences."""
        self._keep_all_but(left_out)

    def _keep_all_but(self, left_out: NDArray[np.bool_]) -> None:
        self.left_out = left_out
        self.kept = {split: self._fit(split) & self._usable(split) for split in self.vectors}
        for split in (split for split, kept in self.kept.items() if not kept.any()):
            raise self._file.error(
                self._file.treebank_key(self.name),
                f"all {self._usable(split).sum()} {split} sentences have over {self.max_pieces} "
                "pieces; raise max_pieces if the model allows, or use shorter sentences",
            )
        sentences = {s: list(compress(self.treebank.splits[s], k)) for s, k in self.kept.items()}
        self.targets = self._targets_of(self.name, digest_arrays(self.kept.values()), sentences)
        self.sentences = self.targets.sentences
        masks = digest_arrays([*self.kept.values(), *self.targets.punctuation.values()])
        self.digest = digest([[vectors.key for vectors in self.vectors.values()], masks])
        """A name for the words, the sentences that are kept, and the punctuation."""

    def _fit(self, split: str) -> NDArray[np.bool_]:
        return self.vectors[split].pieces <= self.max_pieces

    def _usable(self, split: str) -> NDArray[np.bool_]:
        return (
            ~self.left_out if split == "train" else np.ones(len(self.treebank.splits[split]), bool)
        )

    def without(self, left_out: NDArray[np.bool_]) -> "Dataset":
        """Return the dataset for a probe that is scored on more of its training sentences."""
        part = copy(self)
        part._keep_all_but(left_out)
        return part

    def skipped(self, split: str) -> NDArray[np.bool_]:
        """Return which sentences are too long, among those that are not left out."""
        return ~self._fit(split)[self._usable(split)]

    def _vectors_from(self, source: VectorSource) -> dict[str, SplitVectors]:
        splits = self.treebank.splits.items()
        return {name: source.vectors(name, split) for name, split in splits}

    def with_source(self, source: VectorSource) -> "Dataset":
        """Return the same sentences under a source that counts their pieces alike."""
        twin = copy(self)
        twin.source = source
        twin.vectors = self._vectors_from(source)
        twin.whole = twin
        return twin

    def read(self, layer: int, splits: Iterable[str] = ()) -> dict[str, Vectors]:
        """Return the vectors of these splits, or of all."""
        return {split: self._read_split(layer, split) for split in splits or self.vectors}

    def _read_split(self, layer: int, split: str) -> Vectors:
        vectors = self.vectors[split].read(layer, self.kept[split])
        expected = self.words(split), self.source.shape.width_of(layer)
        if vectors.shape != expected:
            raise InputError(
                f"{self.source.label} gave an array of shape {vectors.shape} for layer {layer} of "
                f"the {split} split; give a row for each word of the kept sentences, {expected}"
            )
        return vectors if vectors.dtype == np.half else vectors.astype(np.float32, copy=False)

    def words(self, *splits: str) -> int:
        return sum(len(self.targets.punctuation[split]) for split in splits)

    def counts(self, split: str) -> SplitCounts:
        vectors = self.vectors[split]
        kept = self.kept[split]
        return SplitCounts(
            sentences=len(self.sentences[split]),
            words=self.words(split),
            skipped_sentences=int(self.skipped(split).sum()),
            erased_words=int((vectors.erased * kept).sum()),
            unknown_words=int((vectors.unknown * kept).sum()),
            straddled_words=int((vectors.straddled * kept).sum()),
            uncut_words=int((vectors.uncut * kept).sum()),
            left_out=int((~self._usable(split)).sum()),
        )

    def determinants(self, objectives: Sequence[str], as_released: bool) -> list[object]:
        """Return all about the data that a result for these objectives depends on.

        A trial belongs to one model and its treebanks. So where datasets of other names agree in
        all of this, as two models may on one treebank, their number tells the trials apart.
        """
        content = self._content(objectives, as_released)
        copies = {
            (other.model, other.name)
            for other in self.earlier_alike
            if set(objectives) <= set(other.targets.objectives)
            and other._content(objectives, as_released) == content
        }
        return [*content, {"copy": len(copies)}] if copies else content

    def _content(self, objectives: Sequence[str], as_released: bool) -> list[object]:
        targets = self.targets
        content: list[object] = [self.digest, [targets.digests[name] for name in objectives]]
        if targets.counts_every_length(objectives):
            content.append("every length")
        if not as_released and targets.counts_relations(objectives):
            content.append({"relations": targets.test_relations_digest})
        if not as_released and (controls := targets.plugin_controls(objectives)):
            content.append({"controls": controls})
        return content + targets.tree_determinants(objectives)


class TrainingSet:
    """The datasets of one source that a probe is trained on, one after another.

    Their order follows from their content, so that no name or order in the job changes a result.
    """

    def __init__(self, members: Iterable[Dataset]) -> None:
        self.members = list(members)
        if len(self.members) > 1:
            self.members.sort(
                key=lambda d: (d.targets.key, d.treebank.digest, d.digest, d.source.key)
            )
        self.source = self.members[0].source
        self.model = self.members[0].model
        self._shapes: dict[Settings, StackShape] = {}

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def read(self, layer: int) -> dict[str, Vectors]:
        if len(self.members) == 1:
            return self.members[0].read(layer)
        return {
            split: np.concatenate([member.read(layer, [split])[split] for member in self.members])
            for split in self.members[0].vectors
        }

    def left_out_for_others(self) -> dict[str, int]:
        """Return how many sentences each member lacks because other treebanks score them."""
        return {
            member.name: int(member.left_out.sum() - member.whole.left_out.sum())
            for member in self.members
            if member is not member.whole
        }

    def corpus(self) -> Corpus:
        return pooled([member.targets.corpus for member in self.members])

    def words(self, *splits: str) -> int:
        return sum(member.words(*splits) for member in self.members)

    @cached_property
    def train_lengths(self) -> NDArray[np.int64]:
        return np.concatenate([member.targets.lengths["train"] for member in self.members])

    def shape(self, settings: Settings) -> StackShape:
        """Return the shape of a `fast` trial on the training split."""
        if (key := settings.model_copy(update={"seed": 0})) not in self._shapes:
            used = [
                np.any([member.targets.used(name) for name in settings.targets], axis=0)
                for member in self.members
            ]
            width = self.source.shape.width
            self._shapes[key] = shape_of(settings, np.concatenate(used), self.train_lengths, width)
        return self._shapes[key]
