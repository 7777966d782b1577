"""A job's sentences and gold targets, checked against the model and ready to send to workers."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import Treebank
from orthoray.embeddings.cache import CachedModel, Entry
from orthoray.files import digest
from orthoray.job.loading import JobFile
from orthoray.probes.gold import pack_gold
from orthoray.probes.settings import is_distance
from orthoray.structures import gold_values, structure_of
from orthoray.structures.census import objections

_EXAMPLE_LENGTHS = (7, 11, 15)


@dataclass(frozen=True)
class Annotations:
    """All of a split but its vectors."""

    lengths: NDArray[np.int64]
    punctuation: NDArray[np.bool_]
    gold: dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Corpus:
    """What a worker needs of the treebank, so that it needs neither the files nor WordNet."""

    splits: dict[str, Annotations]
    controls: frozenset[str]
    """The objectives that are scored on the training split too."""
    examples: list[int]
    """The test sentences whose predicted trees are kept."""


class Inputs:
    def __init__(
        self, file: JobFile, treebank: Treebank, model: CachedModel, objectives: Iterable[str]
    ) -> None:
        self._file, self._treebank = file, treebank
        limit = model.shape.max_pieces
        self.max_pieces = file.job.max_pieces or limit
        if self.max_pieces > limit:
            problem = f"{model.source.label} takes {limit} at most, not {self.max_pieces}"
            raise file.error("max_pieces", problem)
        self.entries = {
            split: Entry(model, [sentence.forms for sentence in sentences])
            for split, sentences in treebank.splits.items()
        }
        self.kept = {s: entry.pieces <= self.max_pieces for s, entry in self.entries.items()}
        self.sentences = {s: list(compress(treebank.splits[s], k)) for s, k in self.kept.items()}
        for split, sentences in self.sentences.items():
            if not sentences:
                raise file.error(
                    "treebank",
                    f"all {len(self.kept[split])} {split} sentences have over {self.max_pieces} "
                    "pieces; raise max_pieces if the model allows, or use shorter sentences",
                )

        objectives = sorted(set(objectives))
        self._check_served(objectives)
        test = self.sentences["test"]
        nearest = (
            min(range(len(test)), key=lambda i: abs(len(test[i]) - n)) for n in _EXAMPLE_LENGTHS
        )
        self.corpus = Corpus(
            splits={s: self._annotate(s, found, objectives) for s, found in self.sentences.items()},
            controls=frozenset(name for name in objectives if structure_of(name).control),
            examples=[i for i in dict.fromkeys(nearest) if len(test[i]) <= 40],
        )
        splits = self.corpus.splits.values()
        self.text_digest = digest(
            [
                [entry.folder.name for entry in self.entries.values()],
                _digest_arrays([*self.kept.values(), *(split.punctuation for split in splits)]),
            ]
        )
        # Hashing the values covers all that shapes them: trees, lemmas, WordNet, a user's code.
        self.gold_digests = {
            name: _digest_arrays(split.gold[name] for split in splits) for name in objectives
        }

    def words(self, *splits: str) -> int:
        return sum(int(self.corpus.splits[split].lengths.sum()) for split in splits)

    @cached_property
    def coverage(self) -> dict[str, float]:
        """Per objective, roughly the share of the training words that have a target."""
        return {
            name: float(1 - np.isnan(gold).mean()) ** (0.5 if is_distance(name) else 1)
            for name, gold in self.corpus.splits["train"].gold.items()
        }

    def _check_served(self, objectives: list[str]) -> None:
        for split, sentences in self.sentences.items():
            for name, cause in objections(sentences, objectives).items():
                raise self._unserved(f"the {name}_ objectives", split, cause)

    def _annotate(
        self, split: str, sentences: list[Sentence], objectives: list[str]
    ) -> Annotations:
        lengths = [len(sentence) for sentence in sentences]
        gold = {}
        for name in objectives:
            values = gold_values(name, sentences, split, self._file.job.lexical_pairs)
            gold[name] = pack_gold(name, values, lengths)
            if not (gold[name] > 0).any():
                raise self._unserved(name, split, "it has no target above 0")
        punctuation = np.array([tag == "PUNCT" for s in sentences for tag in s.upos])
        return Annotations(np.array(lengths), punctuation, gold)

    def _unserved(self, what: str, split: str, cause: str) -> Exception:
        fix = "list other objectives under `probes`, or use another treebank"
        return self._file.error(
            "treebank", f"the {split} split cannot serve {what}: {cause}; {fix}"
        )

    def describe(self) -> dict[str, Any]:
        """For the resolved job."""
        splits = {
            split: {
                "sentences": len(self.sentences[split]),
                "words": self.words(split),
                "skipped_sentences": int((~kept).sum()),
                "erased_words": int(self.entries[split].erased[kept].sum()),
                "also_in_train": 0 if split == "train" else self._treebank.shared_with_train(split),
            }
            for split, kept in self.kept.items()
        }
        examples = (self.sentences["test"][i] for i in self.corpus.examples)
        return {
            "files": self._treebank.files,
            "digest": self.text_digest,
            "gold_digests": self.gold_digests,
            "max_pieces": self.max_pieces,
            "splits": splits,
            "examples": [{"words": s.forms, "upos": s.upos, "heads": s.heads} for s in examples],
        }


def _digest_arrays(arrays: Iterable[NDArray[Any]]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.data)
    return total.hexdigest()[:16]
