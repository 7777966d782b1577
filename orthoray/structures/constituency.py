"""Constituency: the phrases above a word, and the height of the phrase that joins two words.

A unary chain of phrases counts as one phrase. A word's tag is no phrase.
"""

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Phrase, Sentence
from orthoray.structures.structure import WORD_ORDER, Baseline, Context, Structure


def _shortest_first(sentence: Sentence) -> list[Phrase]:
    return sorted(sentence.phrases or (), key=lambda phrase: phrase.end - phrase.start)


def _depths(sentence: Sentence, _: Context) -> NDArray[np.float32]:
    depths = np.full(len(sentence), np.nan if sentence.phrases is None else 0, np.float32)
    for phrase in sentence.phrases or ():
        depths[phrase.start : phrase.end] += 1
    return depths


def _distances(sentence: Sentence, _: Context) -> NDArray[np.float32]:
    """Return the height of the lowest phrase that holds both words. That is an ultrametric.

    A phrase of words alone has the height 1, and any other is one above its highest part.
    """
    distances = np.full((len(sentence), len(sentence)), np.nan, np.float32)
    if sentence.phrases is None:
        return distances
    np.fill_diagonal(distances, 0)
    highest = np.zeros(len(sentence))  # For each word, the height of its highest phrase so far.
    for start, end, _labels in _shortest_first(sentence):
        highest[start:end] = highest[start:end].max() + 1
        inside = distances[start:end, start:end]
        inside[np.isnan(inside)] = highest[start]
    return distances


def _lowest_labels(sentence: Sentence, words: int) -> list[str | None]:
    """Return the label of the lowest phrase that holds so many words, from each word on."""
    labels: list[str | None] = [None] * len(sentence)
    for phrase in reversed(_shortest_first(sentence)):
        for index in range(phrase.start, phrase.end - words + 1):
            labels[index] = phrase.labels[-1]
    return labels


def _right_branching(sentence: Sentence, _: Context) -> NDArray[np.int64]:
    index = np.arange(len(sentence))
    return (len(sentence) - 1 - np.minimum.outer(index, index)) * (index[:, None] != index)


def _left_branching(sentence: Sentence, context: Context) -> NDArray[np.int64]:
    return _right_branching(sentence, context)[::-1, ::-1]


STRUCTURE = Structure(
    "con",
    depths=_depths,
    distances=_distances,
    labels=lambda sentence, _: _lowest_labels(sentence, words=1),
    needs=["phrases"],
    tree="brackets",
    recall_by=lambda sentence, _: _lowest_labels(sentence, words=2),
    baselines=[
        WORD_ORDER,
        Baseline("right_branching", distances=_right_branching),
        Baseline("left_branching", distances=_left_branching),
    ],
)
