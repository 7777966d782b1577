"""What `erase`, `erased` and `judge` share: a text, a layer's moments, and a batch's erasure."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, get_args

import numpy as np

from orthoray.corpus.plain_text import sentences_in
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.questions import InputRow, QuestionBatch
from orthoray.embeddings.states import PieceStates
from orthoray.embeddings.taps import Change
from orthoray.evaluation.erasure import Eraser, ErasureMethod, LayerMoments
from orthoray.support.errors import InputError, unknown
from orthoray.support.files import AnyPath
from orthoray.support.progress import bar

T = TypeVar("T")
PIECES_A_DIMENSION = 16
"""A layer's covariance is measured on about so many pieces for each of its dimensions."""


def check_method(method: str) -> None:
    if method not in get_args(ErasureMethod):
        raise InputError(unknown("method", method, get_args(ErasureMethod)))


def read_text(path: AnyPath) -> list[Sentence]:
    """Return the sentences of a treebank's file, or of a file with one on each line."""
    if not Path(path).expanduser().is_file():
        raise InputError(
            f"{path}: is no file; name a treebank's file, or one with a sentence a line"
        )
    return sentences_in(str(path))


def evenly_spread(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index] for index in np.linspace(0, len(items), count, False, dtype=int)]


def enough_for_moments(rows: Sequence[InputRow], width: int) -> int:
    """Return how many of these rows it takes to measure a covariance of this width."""
    pieces = max(1, sum(sum(row.erasable) for row in rows))
    return -(-PIECES_A_DIMENSION * width * len(rows) // pieces)


def measure_layer(model: LanguageModel, rows: Sequence[InputRow], subject: str) -> LayerMoments:
    """Return the moments of the states that an erasure would change in these rows."""
    if sum(sum(row.erasable) for row in rows) < 2:
        raise InputError(f"{subject}: has too few words to measure the layer on; give more text")
    groups = model.grouped(rows)
    with bar("Measuring the layer", len(groups), len(groups)) as advance:

        def states(group: list[InputRow]) -> PieceStates:
            found = model.erasable_states(model.batch_of(group))
            advance(1)
            return found

        return LayerMoments.of(map(states, groups))


def erasure_of(batch: QuestionBatch, draws: Sequence[Eraser]) -> Change:
    """Return the change that erases each row's words by the draw that the row takes."""

    def change(states: PieceStates) -> PieceStates:
        changed = states.clone()
        for number, eraser in enumerate(draws):
            chosen = batch.erasable & (batch.draws % len(draws) == number)[:, None]
            changed[chosen] = eraser(states[chosen])
        return changed

    return change
