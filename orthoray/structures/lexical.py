"""Lexical hypernymy: where nouns and verbs stand in WordNet. See docs/method.md."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.structures import wordnet
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.structure import Context, Structure

_LEAST_COVERAGE = 0.75
"""The share of nouns and verbs that a wordnet must know, to pass as the treebank's language."""

_Word = tuple[str, str]
_LookUp = Callable[[str, str], wordnet.Lemma | None]


def _words(sentence: Sentence) -> list[_Word]:
    return list(zip(sentence.lemmas, sentence.upos, strict=True))


def _depths(sentence: Sentence, context: Context) -> list[float]:
    look_up = (context.wordnet or wordnet).look_up
    return [entry.depth if (entry := look_up(*word)) else np.nan for word in _words(sentence)]


def _same_pos(first: _Word, second: _Word, look_up: _LookUp) -> float:
    """Return the paper's distance: edges on the shortest path, within one part of speech."""
    if first[1] == second[1] and (a := look_up(*first)) and (b := look_up(*second)):
        return a.edges_to(b, simulate_root=first[1] == "VERB")
    return np.nan


def _published(first: _Word, second: _Word, look_up: _LookUp) -> float:
    """Return the released code's distance, where only the earlier word could ask for a root."""
    if first == second:
        return 0
    if (a := look_up(*first)) and (b := look_up(*second)):
        return a.edges_to(b, simulate_root=first[1] == "VERB") + 1
    return np.nan


def _distances(sentence: Sentence, context: Context) -> NDArray[np.float32]:
    distance = _published if context.lexical_pairs == "published" else _same_pos
    words = _words(sentence)
    look_up = (context.wordnet or wordnet).look_up
    candidates = [i for i, word in enumerate(words) if look_up(*word) or words.count(word) > 1]
    matrix = np.full((len(words), len(words)), np.nan, np.float32)
    for i, j in combinations(candidates, 2):
        matrix[i, j] = distance(words[i], words[j], look_up)
        matrix[j, i] = matrix[i, j]
    return matrix


def _nouns_and_verbs(sentences: Sequence[Sentence]) -> list[_Word]:
    return [word for sentence in sentences for word in _words(sentence) if word[1] in wordnet.POS]


def coverage(
    sentences: Sequence[Sentence], open_wordnet: OpenWordnet | None = None
) -> tuple[int, int]:
    """Return how many of the nouns and verbs the wordnet knows, and how many there are."""
    words = _nouns_and_verbs(sentences)
    knows = open_wordnet.has if open_wordnet else wordnet.look_up
    return sum(bool(knows(*word)) for word in words), len(words)


def wordnet_objection(
    sentences: Sequence[Sentence], open_wordnet: OpenWordnet | None = None
) -> str | None:
    """Return why the sentences cannot be looked up in their wordnet, or in the English one."""
    if not (words := _nouns_and_verbs(sentences)):
        return "no word has the UPOS NOUN or VERB"
    if sum(lemma in ("_", "") for lemma, _ in words) > len(words) / 2:
        return "its nouns and verbs have no lemmas"
    if (share := coverage(sentences, open_wordnet)[0] / len(words)) >= _LEAST_COVERAGE:
        return None
    known = f"knows only {share:.0%} of its nouns and verbs"
    if open_wordnet:
        return f"{open_wordnet.path.name} {known}, and {_LEAST_COVERAGE:.0%} are needed"
    return f"WordNet is English, and {known} (`wordnets` or --wordnet names another language's)"


STRUCTURE = Structure("lex", _depths, _distances, needs=["wordnet"], tree=None)
