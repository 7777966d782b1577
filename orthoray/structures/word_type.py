"""The control task for labels: each word form has one random label (Hewitt and Liang, 2019).

The labels are drawn with the frequencies that the real ones have in the training split. Nothing but
a word's identity predicts them, so the score on test is what a probe gets from that alone.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from random import Random

from orthoray.corpus.sentence import Sentence
from orthoray.structures import constituency, dependency, graph
from orthoray.structures.structure import Context, Structure

_NO_CONTEXT = Context("train", 0, "same_pos")


def _real_labels(sentence: Sentence) -> Sequence[str | None]:
    """Return the labels that the treebank's format gives: of edges, relations or phrases."""
    if sentence.is_marked_text:
        labels = graph.STRUCTURE.labels
    elif sentence.phrases and not any(sentence.universal_relations):
        labels = constituency.STRUCTURE.labels
    else:
        labels = dependency.STRUCTURE.labels
    assert labels is not None
    return labels(sentence, _NO_CONTEXT)


def _frequencies(sentences: Sequence[Sentence]) -> dict[str, int]:
    counts = Counter(label for sentence in sentences for label in _real_labels(sentence) if label)
    return dict(sorted(counts.items()))


@lru_cache(maxsize=2**16)
def _draw(form: str) -> float:
    """Return a number from 0 to 1 that depends on the form alone, in every version of Python."""
    return Random(f"type {form}").random()


def _labels(sentence: Sentence, context: Context) -> list[str | None]:
    frequencies = context.summary
    if not frequencies:
        return [None] * len(sentence)
    names = sorted(frequencies)
    ends = list(accumulate(frequencies[name] for name in names))
    return [names[bisect(ends, _draw(form) * ends[-1])] for form in sentence.forms]


STRUCTURE = Structure("type", labels=_labels, control=True, tree=None, summarise=_frequencies)
