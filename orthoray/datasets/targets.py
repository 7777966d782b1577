"""A treebank's gold targets: checked, cached, and in the form that workers get."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.datasets.corpus import Corpus, GoldSplit
from orthoray.evaluation.sentence_scores import counts_every_length
from orthoray.probes.gold import pack_labels, targets_per_word
from orthoray.structures import BUILT_IN, lexical
from orthoray.structures.cache import Gold, GoldCache, digest_arrays
from orthoray.structures.counts import unsupported_structures
from orthoray.structures.objective import LABEL, readout_of
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import LexicalPairs, gold_values, structure_of
from orthoray.support.errors import InputError
from orthoray.support.files import digest

_EXAMPLE_LENGTHS = (7, 11, 15)


def needs_wordnet(objectives: Iterable[str]) -> bool:
    return any(structure_of(name) is lexical.STRUCTURE for name in objectives)


class Targets:
    """The targets of some objectives on some sentences. Models that skip the same ones share them.

    Built-in ones that the cache lacks take seconds. They are computed on first use, so that Ray
    can start meanwhile. `error` makes an exception of a split and its problem. `split_name` is
    what structures are told of a lone file that is scored as a test split.
    """

    def __init__(
        self,
        splits: dict[str, list[Sentence]],
        objectives: Iterable[str],
        lexical_pairs: LexicalPairs,
        wordnet: OpenWordnet | None,
        error: Callable[[str, str], InputError],
        split_name: str | None = None,
    ) -> None:
        self.sentences, self.objectives, self._error = splits, sorted(objectives), error
        self._lexical_pairs, self._split_name = lexical_pairs, split_name
        self.wordnet = wordnet if needs_wordnet(self.objectives) else None
        self.lengths = {name: np.array(list(map(len, split))) for name, split in splits.items()}
        self.punctuation = {
            name: np.array([mark for sentence in split for mark in sentence.punctuation])
            for name, split in splits.items()
        }
        self.labels: dict[str, list[str]] = {}
        self._cache = GoldCache(splits, lexical_pairs, wordnet)
        self.key = self._cache.sentences
        self._paths = {name: self._cache.path(name) for name in self.objectives}
        stored = {name: path and self._cache.read(path) for name, path in self._paths.items()}
        self._gold = {name: gold for name, gold in stored.items() if gold}
        self._check_supported([name for name in self.objectives if name not in self._gold])
        for name in (name for name, path in self._paths.items() if not path):
            self.gold(name)  # A user's code may be at fault, which is said before Ray starts.
        self._used: dict[str, NDArray[np.bool_]] = {}

    def gold(self, objective: str) -> Gold:
        if objective not in self._gold:
            compute = self._labels if readout_of(objective) == LABEL else self._numbers
            self._gold[objective] = compute(objective)
            if path := self._paths[objective]:
                self._cache.write(path, self._gold[objective])
        return self._gold[objective]

    @property
    def controls(self) -> frozenset[str]:
        return frozenset(name for name in self.objectives if structure_of(name).control)

    def plugin_controls(self, objectives: Iterable[str]) -> list[str]:
        """Return those of these objectives that a user's code declares to be controls."""
        controls = self.controls.intersection(objectives)
        return sorted(name for name in controls if structure_of(name) not in BUILT_IN)

    def counts_every_length(self, objectives: Sequence[str]) -> bool:
        """Return whether any correlation of these objectives is taken over unusual lengths."""
        correlated = [name for name in objectives if readout_of(name) != LABEL]
        on_train = self.controls.intersection(correlated)
        return any(
            on_train if split == "train" else correlated for split in self._of_unusual_lengths
        )

    @cached_property
    def _of_unusual_lengths(self) -> list[str]:
        return [split for split, lengths in self.lengths.items() if counts_every_length(lengths)]

    @cached_property
    def examples(self) -> list[int]:
        test = self.lengths["test"]
        nearest = (int(np.abs(test - length).argmin()) for length in _EXAMPLE_LENGTHS)
        return [number for number in dict.fromkeys(nearest) if test[number] <= 40]

    @cached_property
    def corpus(self) -> Corpus:
        splits = {name: self._split(name, own) for name, own in self.sentences.items()}
        return Corpus(splits, self.labels, self.controls, self.examples)

    def _split(self, name: str, sentences: Sequence[Sentence]) -> GoldSplit:
        return GoldSplit(
            self.lengths[name],
            {objective: self.gold(objective)[name] for objective in self.objectives},
            self.punctuation[name],
            np.array([head for s in sentences for head in s.heads or [-1] * len(s)], np.int16),
            np.array(self._test_relations) if name == "test" else None,
        )

    @cached_property
    def digests(self) -> dict[str, str]:
        """A hash of each objective's values, which covers trees, WordNet and a user's code."""
        values = {name: digest_arrays(self.gold(name).values()) for name in self.objectives}
        return values | {name: digest([values[name], own]) for name, own in self.labels.items()}

    @cached_property
    def _test_relations(self) -> list[str]:
        return [name or "_" for own in self.sentences["test"] for name in own.universal_relations]

    @cached_property
    def test_relations_digest(self) -> str:
        return digest(self._test_relations)

    @cached_property
    def test_relation_counts(self) -> Counter[str]:
        return Counter(self._test_relations)

    @property
    def bytes(self) -> int:
        lengths = np.concatenate(list(self.lengths.values()))
        return 4 * sum(int((lengths ** len(readout_of(o).shape(1))).sum()) for o in self.objectives)

    def used(self, objective: str) -> NDArray[np.bool_]:
        """Return which training words have a target."""
        if objective not in self._used:
            gold = self.gold(objective)["train"]
            self._used[objective] = targets_per_word(objective, gold, self.lengths["train"]) > 0
        return self._used[objective]

    def _check_supported(self, objectives: list[str]) -> None:
        for split, sentences in self.sentences.items() if objectives else ():
            for name, cause in unsupported_structures(sentences, objectives, self.wordnet).items():
                raise self._unsupported(f"the {name}_ objectives", split, cause)
        if self.wordnet and needs_wordnet(objectives):
            self.wordnet.check_synsets()

    def _values(self, objective: str, split: str) -> list[np.ndarray]:
        return gold_values(
            objective,
            self.sentences[split],
            split,
            self._lexical_pairs,
            self.wordnet,
            self._split_name,
        )

    def _numbers(self, objective: str) -> Gold:
        gold = {}
        for split in self.sentences:
            gold[split] = np.concatenate([own.ravel() for own in self._values(objective, split)])
            if not (gold[split] > 0).any():
                raise self._unsupported(objective, split, "it has no target above 0")
        return gold

    def _labels(self, objective: str) -> Gold:
        values = [own for split in self.sentences for own in self._values(objective, split)]
        lengths = np.concatenate(list(self.lengths.values())).tolist()
        numbers, self.labels[objective] = pack_labels(objective, values, lengths)
        ends = np.cumsum([own.sum() for own in self.lengths.values()])
        gold = dict(zip(self.sentences, np.split(numbers, ends[:-1]), strict=True))
        for split, own in gold.items():
            if len(np.unique(own[~np.isnan(own)])) < 1 + (split == "train"):
                cause = "its words have no labels to tell apart (relations are read from DEPREL)"
                raise self._unsupported(objective, split, cause)
        return gold

    def _unsupported(self, what: str, split: str, cause: str) -> Exception:
        return self._error(split, f"cannot serve {what}: {cause}")
