"""What a language model is asked: rows of pieces, and the positions at which it must predict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from orthoray.embeddings.alignment import Pieces
from orthoray.support.arrays import Indices

MASKED_SHARE = 0.15


class Question(NamedTuple):
    position: int
    answer: int
    """The piece whose probability is wanted."""
    sentence: int
    """The number of the sentence whose score it is a term of."""


@dataclass(frozen=True, slots=True)
class InputRow:
    """One input of the model."""

    ids: list[int]
    erasable: list[bool]
    """The positions whose states an erasure changes."""
    questions: list[Question]
    draw: int
    """Chooses among the draws of a control."""
    branches: list[int] | None = None
    """For a row that holds two sentences: 0 in their common start, and 1 or 2 in their ends."""


@dataclass(frozen=True)
class QuestionBatch:
    """Rows that are padded on the right to one length."""

    ids: Int[Tensor, "row piece"]
    attention: Int[Tensor, "row piece"]
    erasable: Bool[Tensor, "row piece"]
    draws: Int[Tensor, " row"]
    branches: Int[Tensor, "row piece"] | None
    asked: Bool[Tensor, "row piece"]
    """The positions at which the model predicts. Several questions may share one."""
    predictions: Int[Tensor, " question"]
    """The number of each question's position among the asked ones."""
    answers: Int[Tensor, " question"]
    sentences: Indices
    """The sentence of each question."""

    @classmethod
    def of(cls, rows: Sequence[InputRow], device: torch.device) -> "QuestionBatch":
        def padded(values: list[list[int]] | list[list[bool]]) -> Tensor:
            return pad_sequence(list(map(torch.tensor, values)), batch_first=True).to(device)

        ids = padded([row.ids for row in rows])
        questions = [(n, *question) for n, row in enumerate(rows) for question in row.questions]
        numbers, positions, answers, sentences = np.array(questions, np.int64).reshape(-1, 4).T
        asked, predictions = np.unique(numbers * ids.shape[1] + positions, return_inverse=True)
        is_asked = np.isin(np.arange(ids.numel()), asked).reshape(ids.shape)
        branches = [row.branches or [0] * len(row.ids) for row in rows]
        return cls(
            ids=ids,
            attention=padded([[1] * len(row.ids) for row in rows]),
            erasable=padded([row.erasable for row in rows]),
            draws=torch.tensor([row.draw for row in rows], device=device),
            branches=padded(branches) if any(row.branches for row in rows) else None,
            asked=torch.tensor(is_asked, device=device),
            predictions=torch.tensor(predictions, device=device),
            answers=torch.tensor(answers, device=device),
            sentences=sentences,
        )


def grouped_by_length(
    rows: Sequence[InputRow], most_pieces: int, most_questions: int, equal_lengths: bool
) -> Iterator[list[InputRow]]:
    """Yield batches of rows, shortest first so that there is little padding."""
    batch: list[InputRow] = []
    questions = 0
    for row in sorted(rows, key=lambda row: (row.branches is None, len(row.ids))):
        if batch and (
            (len(batch) + 1) * len(row.ids) > most_pieces
            or questions + len(row.questions) > most_questions
            or (equal_lengths and len(row.ids) != len(batch[0].ids))
            or (row.branches is None) != (batch[0].branches is None)
        ):
            yield batch
            batch = []
            questions = 0
        batch.append(row)
        questions += len(row.questions)
    if batch:
        yield batch


def erasable_positions(sentence: Pieces) -> list[bool]:
    """Return which positions belong to words, but for the first position of the input.

    Models keep an outsize state there, which would be most of the layer's variance.
    """
    erasable = np.zeros(len(sentence.ids), bool)
    for first, end in sentence.words:
        erasable[max(first, 1) : end] = True
    return list(erasable.tolist())


def plain_row(sentence: Pieces, number: int) -> InputRow:
    """Return the sentence as a probe's job gave it to the model, with no question."""
    return InputRow(sentence.ids, erasable_positions(sentence), [], number)


def next_piece_row(sentence: Pieces, number: int, special: Collection[int]) -> InputRow:
    """Ask for each piece of the text from its first word on. Closing special tokens are no text."""
    ids = sentence.ids
    last_word = max(end for _, end in sentence.words)
    end = max([last_word, *(n + 1 for n in range(last_word, len(ids)) if ids[n] not in special)])
    questions = [Question(n - 1, ids[n], number) for n in range(max(sentence.start, 1), end)]
    return InputRow(ids, erasable_positions(sentence), questions, number)


def masked_words_row(sentence: Pieces, number: int, mask: int) -> InputRow:
    """Mask a seeded share of the words, and one at least, and ask for their pieces."""
    count = len(sentence.words)
    chosen = np.random.default_rng(number).permutation(count) < max(1, round(MASKED_SHARE * count))
    masked = {n for word in np.flatnonzero(chosen) for n in range(*sentence.words[word])}
    ids = [mask if n in masked else piece for n, piece in enumerate(sentence.ids)]
    questions = [Question(n, sentence.ids[n], number) for n in sorted(masked)]
    return InputRow(ids, erasable_positions(sentence), questions, number)
