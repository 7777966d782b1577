"""A dataset is a vector source on a treebank. A trial trains on one or on several."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import Treebank
from orthoray.embeddings.source import SplitVectors, Vectors, VectorSource
from orthoray.job.loading import JobFile
from orthoray.output.records import SplitCounts
from orthoray.plan.corpus import Corpus, pooled
from orthoray.plan.targets import Targets
from orthoray.probes.recipe import Shape, shape_of
from orthoray.probes.settings import Settings
from orthoray.structures.cache import digest_arrays
from orthoray.support.files import digest

TargetsOf = Callable[[str, str, dict[str, list[Sentence]]], Targets]
"""From a treebank's name, a digest of which sentences are kept, and those, to their targets."""


class Dataset:
    """The sentences that are short enough for the source, with their vectors and gold targets.

    `model` and `name` are what the job calls the source and the treebank.
    """

    def __init__(
        self,
        model: str,
        source: VectorSource,
        name: str,
        treebank: Treebank,
        file: JobFile,
        targets_of: TargetsOf,
    ) -> None:
        self.model, self.name, self.treebank, self.job = model, name, treebank, file.job
        self.source = source.on(name, treebank)
        self.max_pieces = file.job.max_pieces or source.shape.max_pieces
        if self.max_pieces > (limit := source.shape.max_pieces):
            problem = f"{source.label} takes {limit} at most, not {self.max_pieces}"
            raise file.error("max_pieces", problem)
        self.vectors = self._vectors_from(self.source)
        self.kept = {split: own.pieces <= self.max_pieces for split, own in self.vectors.items()}
        for split in (split for split, kept in self.kept.items() if not kept.any()):
            raise file.error(
                file.treebank_key(name),
                f"all {len(self.kept[split])} {split} sentences have over {self.max_pieces} "
                "pieces; raise max_pieces if the model allows, or use shorter sentences",
            )
        sentences = {s: list(compress(treebank.splits[s], k)) for s, k in self.kept.items()}
        self.targets = targets_of(name, digest_arrays(self.kept.values()), sentences)
        self.sentences = self.targets.sentences
        masks = digest_arrays([*self.kept.values(), *self.targets.punctuation.values()])
        self.digest = digest([[own.key for own in self.vectors.values()], masks])
        """A name for the words, the sentences that are kept, and the punctuation."""

    def _vectors_from(self, source: VectorSource) -> dict[str, SplitVectors]:
        splits = self.treebank.splits.items()
        return {name: source.vectors(name, [s.forms for s in split]) for name, split in splits}

    def with_source(self, source: VectorSource) -> "Dataset":
        """Return the same sentences under a source that counts their pieces alike."""
        twin = copy(self)
        twin.source, twin.vectors = source, self._vectors_from(source)
        return twin

    def read(self, layer: int, splits: Iterable[str] = ()) -> dict[str, Vectors]:
        """Return the vectors of these splits, or of all."""
        return {s: self.vectors[s].read(layer, self.kept[s]) for s in splits or self.vectors}

    def words(self, *splits: str) -> int:
        return sum(len(self.targets.punctuation[split]) for split in splits)

    def counts(self, split: str) -> SplitCounts:
        vectors, kept = self.vectors[split], self.kept[split]
        return SplitCounts(
            sentences=len(self.sentences[split]),
            words=self.words(split),
            skipped_sentences=int((~kept).sum()),
            erased_words=int((vectors.erased * kept).sum()),
            unknown_words=int((vectors.unknown * kept).sum()),
            also_in_train=0 if split == "train" else self.treebank.shared_with_train(split),
        )

    def determinants(self, objectives: Iterable[str]) -> list[object]:
        """Return all about the data that a result for these objectives depends on."""
        return [self.digest, [self.targets.digests[name] for name in objectives]]


class TrainingSet:
    """The datasets of one source that a probe is trained on, one after another.

    Their order follows from their content, so that no name or order in the job changes a result.
    """

    def __init__(self, members: Iterable[Dataset]) -> None:
        self.members = sorted(members, key=lambda dataset: dataset.targets.key)
        self.source, self.model = self.members[0].source, self.members[0].model
        self._shapes: dict[Settings, Shape] = {}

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

    def corpus(self) -> Corpus:
        return pooled([member.targets.corpus for member in self.members])

    def words(self, *splits: str) -> int:
        return sum(member.words(*splits) for member in self.members)

    @cached_property
    def train_lengths(self) -> NDArray[np.int64]:
        return np.concatenate([member.targets.lengths["train"] for member in self.members])

    def shape(self, settings: Settings) -> Shape:
        """Return the shape of a `fast` trial on the training split."""
        if (key := settings.model_copy(update={"seed": 0})) not in self._shapes:
            used = [
                np.any([member.targets.used(name) for name in settings.targets], axis=0)
                for member in self.members
            ]
            lengths, width = self.train_lengths, self.source.shape.width
            self._shapes[key] = shape_of(settings, np.concatenate(used), lengths, width)
        return self._shapes[key]
