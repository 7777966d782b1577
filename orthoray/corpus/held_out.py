"""Finding the sentences of one split that are also in others."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence

Texts = frozenset[str]


def _text(sentence: Sentence) -> str:
    """Return what two copies of a sentence share, even if their words are cut or cased otherwise.

    Two graphs over one text are copies, whichever spans they mark.
    """
    text = sentence.text if sentence.is_marked_text else "".join(sentence.forms)
    return text.replace(" ", "").casefold()


def texts_of(sentences: Iterable[Sentence]) -> Texts:
    return frozenset(map(_text, sentences))


def are_among(sentences: Sequence[Sentence], texts: Texts) -> NDArray[np.bool_]:
    return np.array([_text(sentence) in texts for sentence in sentences], bool)
