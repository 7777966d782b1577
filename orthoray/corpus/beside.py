"""Giving the sentences of a treebank the phrases that bracket files have for the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from orthoray.corpus.brackets import unescaped
from orthoray.corpus.sentence import Phrase, Sentence

_ALIKE = str.maketrans("[{]}“”„‘’`", "(())\"\"\"'''")
"""Signs that one file may have where the other has their like. Bracket files avoid parentheses."""
_SPACES = re.compile(r"[\s_]+")


class BracketsByWords:
    """Finds a sentence's tree by its words, so the files may differ in order and in splits."""

    def __init__(self, trees: Iterable[Sentence]) -> None:
        self._phrases: dict[tuple[str, ...], list[tuple[Phrase, ...] | None]] = defaultdict(list)
        for tree in trees:
            self._phrases[_words(tree)].append(tree.phrases)
        self._asked: Counter[tuple[str, ...]] = Counter()

    def added_to(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        """Return the sentences with their phrases. One whose words no tree has gets None."""
        return [replace(sentence, phrases=self._next_for(sentence)) for sentence in sentences]

    def _next_for(self, sentence: Sentence) -> tuple[Phrase, ...] | None:
        """Return the phrases of the first tree for a first copy, of the second for a second."""
        words = _words(sentence)
        trees = self._phrases.get(words, [None])
        self._asked[words] += 1
        return trees[min(self._asked[words], len(trees)) - 1]


def _words(sentence: Sentence) -> tuple[str, ...]:
    return tuple(_SPACES.sub("", unescaped(form).translate(_ALIKE)) for form in sentence.forms)


def unmatched(sentences: Iterable[Sentence]) -> list[Sentence]:
    return [sentence for sentence in sentences if sentence.phrases is None]
