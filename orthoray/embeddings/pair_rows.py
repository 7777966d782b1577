"""The rows that give a minimal pair's two log-probabilities, from the text as it is written.

A causal model reads a sentence after its start token, so that the first piece is scored too
(Warstadt et al., 2020). A masked model is asked for each piece in a separate row, in which that
piece and the later pieces of its word are masked (Kauf and Ivanova, 2023).
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.questions import InputRow, Question
from orthoray.support.errors import InputError


class TextPieces(NamedTuple):
    """A sentence's pieces, without special tokens."""

    ids: list[int]
    words: list[int]
    """The number of each piece's word, as the tokenizer cuts words."""


class PairRows:
    """Turns pairs of sentences into a model's rows. The source's prefix is read, and not scored."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._tokenizer = model.tokenizer
        opening, closing = self._frame()
        if not model.is_masked:
            opening = opening or [self._start_token()]
            closing = []
        prefix = model.source.options.prefix
        # A space at the prefix's end goes with the first word, as any other word's space does.
        self._space = " " if prefix.endswith(" ") else ""
        of_prefix = self._tokenizer(prefix.removesuffix(" "), add_special_tokens=False)["input_ids"]
        self._opening: list[int] = opening + of_prefix
        self._closing = closing

    def pieces(self, text: str, location: str) -> TextPieces:
        """Return a sentence's pieces, or raise InputError if the model cannot read them."""
        pieces = self._tokenized(self._space + text)
        length = len(self._opening) + len(pieces.ids) + len(self._closing)
        limit = self._model.source.shape.max_pieces
        if not pieces.ids:
            raise InputError(f"{location}: the tokenizer gives {text!r} no piece; remove the line")
        if length > limit:
            raise InputError(
                f"{location}: a sentence has {length:,} pieces, and the model takes {limit:,}; "
                "shorten it, or remove the line"
            )
        if max(pieces.ids) >= self._model.vocabulary:
            piece = self._tokenizer.convert_ids_to_tokens(max(pieces.ids))
            raise InputError(
                f"{location}: the model has no embedding for the piece {piece!r}; save the "
                "tokenizer that it was trained with, or remove the line"
            )
        return pieces

    def rows(self, good: TextPieces, bad: TextPieces, pair: int, draw: int) -> list[InputRow]:
        """Return a pair's rows. Its sentences have the numbers 2 * pair and 2 * pair + 1."""
        if self._model.is_masked:
            return [*self._masked(good, 2 * pair, draw), *self._masked(bad, 2 * pair + 1, draw)]
        first = self._causal(good, 2 * pair, draw)
        second = self._causal(bad, 2 * pair + 1, draw)
        shared = _in_one_row(first, second)
        return [shared] if len(shared.ids) <= self._model.longest_shared_row else [first, second]

    def typical_row(self, sentence: TextPieces, number: int) -> InputRow:
        """Return one row whose states are like those that the model has in scoring the sentence."""
        if self._model.is_masked:
            return list(self._masked(sentence, number, 0))[number % len(sentence.ids)]
        return self._row(sentence.ids, [], 0)

    def _causal(self, sentence: TextPieces, number: int, draw: int) -> InputRow:
        before = len(self._opening) - 1
        questions = [Question(before + n, piece, number) for n, piece in enumerate(sentence.ids)]
        return self._row(sentence.ids[:-1], questions, draw)  # Nothing follows the last piece.

    def _masked(self, sentence: TextPieces, number: int, draw: int) -> Iterator[InputRow]:
        for asked, (answer, word) in enumerate(zip(*sentence, strict=True)):
            ids = [
                self._tokenizer.mask_token_id if n >= asked and its_word == word else piece
                for n, (piece, its_word) in enumerate(zip(*sentence, strict=True))
            ]
            yield self._row(ids, [Question(len(self._opening) + asked, answer, number)], draw)

    def _row(self, ids: list[int], questions: list[Question], draw: int) -> InputRow:
        erasable = [False] * len(self._opening) + [True] * len(ids) + [False] * len(self._closing)
        erasable[0] = False
        return InputRow(self._opening + ids + self._closing, erasable, questions, draw)

    def _tokenized(self, text: str) -> TextPieces:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        encoded = self._tokenizer(text, **options)
        ids = list(encoded["input_ids"])
        if self._tokenizer.is_fast:
            return TextPieces(ids, encoded.word_ids())
        # Such a tokenizer does not say where its words begin, so they begin at spaces.
        words = [self._tokenizer(word, **options)["input_ids"] for word in text.split()]
        numbers = [number for number, word in enumerate(words) for _ in word]
        return TextPieces(ids, numbers if len(numbers) == len(ids) else list(range(len(ids))))

    def _frame(self) -> tuple[list[int], list[int]]:
        """Return the special tokens that the tokenizer puts before and after a text."""
        inner = self._tokenized("a").ids
        framed: list[int] = self._tokenizer("a")["input_ids"]
        start = next(n for n in range(len(framed)) if framed[n : n + len(inner)] == inner)
        return framed[:start], framed[start + len(inner) :]

    def _start_token(self) -> int:
        """Return what stands before a text: a start token, or the end of the text before."""
        config = self._model.network.config.get_text_config()
        for name in ("bos_token_id", "eos_token_id"):
            for holder in (self._tokenizer, config):
                token = getattr(holder, name, None)
                token = token[0] if token and isinstance(token, list) else token
                if isinstance(token, int) and 0 <= token < self._model.vocabulary:
                    return token
        raise InputError(
            f"model: {self._model.source.label} has no start or end token, so a sentence's first "
            "piece has no probability; set bos_token in its tokenizer_config.json"
        )


def _in_one_row(first: InputRow, second: InputRow) -> InputRow:
    """Return a row with what the two start with, then the first's end, and then the second's."""
    pieces = zip(first.ids, second.ids, strict=False)
    common = len(list(takewhile(lambda both: both[0] == both[1], pieces)))
    shift = len(first.ids) - common
    moved = [
        question._replace(position=question.position + shift * (question.position >= common))
        for question in second.questions
    ]
    return InputRow(
        first.ids + second.ids[common:],
        first.erasable + second.erasable[common:],
        first.questions + moved,
        first.draw,
        [0] * common + [1] * shift + [2] * (len(second.ids) - common),
    )
