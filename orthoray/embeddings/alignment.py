"""From sentences to a model's pieces, so that each word has at least one.

By default each word is tokenized alone and the results are joined. No piece can then straddle two
words, and no offsets have to be trusted, whatever the tokenizer normalises away. A text that is
read as it was written is tokenized whole, and a word takes the pieces that overlap its characters.
"""

import json
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.written_text import Span, WrittenText
from orthoray.support.errors import InputError

Words = Sentence | Sequence[str]
"""A sentence, or just its words."""
ModelText = WrittenText | tuple[str, ...]
"""All that a model is given of a sentence: a text to read whole, or words to read one by one."""
_WORD_STARTS = "▁Ġ"


@dataclass(frozen=True, slots=True)
class Pieces:
    ids: list[int]
    """The model's input, with its special tokens and its prefix."""
    words: list[Span]
    """Each word's range of positions in `ids`. In a text that is read whole, they may overlap."""
    erased: int
    """The number of words for which the tokenizer gave nothing, and which got the unknown piece."""
    unknown: list[int]
    """The numbers of the words that are only the unknown piece, the erased ones among them."""
    straddled: int = 0
    """The number of words with a piece that reaches into a word that has other characters."""
    uncut: int = 0
    """The number of words that have the very characters of another, as those of French `du`."""

    @property
    def start(self) -> int:
        """The first position in `ids` that belongs to a word."""
        return min(first for first, _ in self.words)

    @property
    def counts(self) -> list[int]:
        """The number of pieces of each word."""
        return [end - first for first, end in self.words]


class _Piece(NamedTuple):
    """A piece with the characters that it stands for."""

    id: int
    start: int
    end: int


def forms_of(words: Words) -> tuple[str, ...]:
    return words.forms if isinstance(words, Sentence) else tuple(words)


def model_text(words: Words, spacing: str) -> ModelText:
    sentence = words if isinstance(words, Sentence) else Sentence(tuple(words))
    is_read_whole = spacing == "natural" or sentence.is_marked_text
    return sentence.written() if is_read_whole else sentence.forms


class Aligner:
    """A tokenizer for words. Pieces from `vocabulary` up have no embedding, and are refused."""

    def __init__(self, tokenizer: Any, vocabulary: int | None = None) -> None:
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary or math.inf
        self._spacing = "words"
        self._prefix = ""
        self._known: dict[str, list[int]] = {}
        fillers = (tokenizer.unk_token_id, tokenizer.pad_token_id, tokenizer.eos_token_id, 0)
        self._filler: int = next(p for p in fillers if p is not None and p < self._vocabulary)
        self._unknown = _unknown_pieces(tokenizer)
        special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        self._special = set(filter(self._is_marker, special))

        a, b, both = self._encode(["a", "b", "a b"])
        if not a:
            raise InputError("model: its tokenizer gives no pieces; are its files in the folder?")
        # Byte-level vocabularies keep the space before a word inside the word's first piece.
        self._space = "" if a + b == both else " "
        framed: list[int] = tokenizer("a")["input_ids"]
        position = next(i for i in range(len(framed)) if framed[i : i + len(a)] == a)
        self._opening = framed[:position]
        self._closing = framed[position + len(a) :]
        self._check_embedded(self._opening + self._closing, "every sentence")

    def reading(self, spacing: str, prefix: str) -> "Aligner":
        """Return an aligner that spaces sentences in this way, and puts this text before each."""
        aligner = copy(self)
        aligner._spacing = spacing
        aligner._prefix = prefix
        return aligner

    def align(self, sentences: Sequence[Words]) -> list[Pieces]:
        texts = [model_text(sentence, self._spacing) for sentence in sentences]
        lists = (text for text in texts if not isinstance(text, WrittenText))
        self._learn({word for words in lists for word in self._spaced(words)})
        return [
            self._align_whole(text) if isinstance(text, WrittenText) else self._align_words(text)
            for text in texts
        ]

    def _spaced(self, words: Sequence[str]) -> list[str]:
        return [words[0], *(self._space + word for word in words[1:])]

    def _learn(self, words: set[str]) -> None:
        """Tokenize those of the words that are new, each alone."""
        if not (new := sorted(words - self._known.keys())):
            return
        for word, ids in zip(new, self._encode(new), strict=True):
            pieces = self._spell(word) if self._special.intersection(ids) else ids
            self._check_embedded(pieces, f"the word {word.strip()!r}")
            self._known[word] = pieces

    def _align_words(self, forms: Sequence[str]) -> Pieces:
        words = [self._known[word] for word in self._spaced(forms)]
        opening = self._opening
        if self._prefix:
            of_prefix, words[0] = self._cut_after_prefix(forms[0])
            self._check_embedded(of_prefix + words[0], f"the text {self._prefix + forms[0]!r}")
            opening = opening + of_prefix
        filled = [word or [self._filler] for word in words]
        return Pieces(
            ids=opening + [piece for word in filled for piece in word] + self._closing,
            words=list(pairwise(accumulate(map(len, filled), initial=len(opening)))),
            erased=sum(not word for word in words),
            unknown=[number for number, word in enumerate(words) if self._is_unknown(word)],
        )

    def _cut_after_prefix(self, word: str) -> tuple[list[int], list[int]]:
        """Return the pieces of the prefix and of the first word, which are tokenized together.

        A space at the prefix's end goes with the word, as the space before any other word does.
        """
        bare = self._prefix.removesuffix(" ")
        if self._tokenizer.is_fast:
            pieces = self._cut(word)
            ids = [piece.id for piece in pieces]
            length = sum(piece.end <= len(bare) - len(self._prefix) for piece in pieces)
            return ids[:length], ids[length:]
        # Without offsets, the prefix has the pieces that it also has alone.
        alone, ids = self._encode([bare, self._prefix + word], special_tokens=True)
        length = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(alone, ids))))  # noqa: B905
        if self._special.intersection(ids[length:]):
            return alone, self._known[word]
        return ids[:length], ids[length:]

    def _align_whole(self, written: WrittenText) -> Pieces:
        if not self._tokenizer.is_fast:
            raise InputError(
                f"model: its {type(self._tokenizer).__name__} does not say which characters a "
                "piece stands for, so it cannot read a graph's text or use `spacing: natural`; use "
                "a model with a tokenizer.json"
            )
        pieces, erased = self._with_fillers(self._cut(written.text), written.spans)
        ids = [piece.id for piece in pieces]
        self._check_embedded(ids, f"the text {(self._prefix + written.text)[:60]!r}")
        ranges = _overlapping(pieces, written.spans)
        is_unknown = (self._is_unknown(ids[first:end]) for first, end in ranges)
        shift = len(self._opening)
        return Pieces(
            ids=self._opening + ids + self._closing,
            words=[(first + shift, end + shift) for first, end in ranges],
            erased=len(erased),
            unknown=sorted({*erased, *(n for n, unknown in enumerate(is_unknown) if unknown)}),
            straddled=_count_straddled(written.spans, ranges),
            uncut=sum(count for count in Counter(written.spans).values() if count > 1),
        )

    def _cut(self, text: str) -> list[_Piece]:
        """Return the pieces of the prefix and the text. Characters count from the text's start.

        The prefix may spell special tokens. What spells one in the text stays text.
        """
        shift = len(self._prefix)
        encoded = self._tokenizer(
            self._prefix + text,
            add_special_tokens=False,
            split_special_tokens=not self._prefix,
            truncation=False,
            return_offsets_mapping=True,
        )
        pieces = []
        for piece, offsets in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            start, end = (offset - shift for offset in offsets)
            if piece in self._special and start >= 0:
                pieces += [
                    _Piece(letter, at, at + 1)
                    for at in range(start, end)
                    for letter in self._spell(text[at])
                ]
            else:
                pieces.append(_Piece(piece, start, end))
        return pieces

    def _with_fillers(
        self, pieces: list[_Piece], spans: Sequence[Span]
    ) -> tuple[list[_Piece], list[int]]:
        """Give the unknown piece to each word that has none. Also return those words' numbers."""
        ranges = _overlapping(pieces, spans)
        erased = [number for number, (first, end) in enumerate(ranges) if first >= end]
        filled = list(pieces)
        for position, span in sorted({(ranges[n][0], spans[n]) for n in erased}, reverse=True):
            filled.insert(position, _Piece(self._filler, *span))
        return filled, erased

    def _is_marker(self, piece: int) -> bool:
        """Return whether a special piece is no text. A character, such as "!", may serve to pad."""
        return len(self._tokenizer.convert_ids_to_tokens(piece).lstrip(_WORD_STARTS)) > 1

    def _check_embedded(self, ids: list[int], subject: str) -> None:
        for piece in (piece for piece in ids if piece >= self._vocabulary):
            raise InputError(
                f"model: its tokenizer gives {subject} the piece "
                f"{self._tokenizer.convert_ids_to_tokens(piece)!r}, number {piece:,}, and the "
                f"model has only {self._vocabulary:,} embeddings; save the tokenizer that it was "
                "trained with, or the model after resize_token_embeddings"
            )

    def _is_unknown(self, ids: list[int]) -> bool:
        """Return whether a word has no piece but the unknown one, and a mark of its start."""
        if self._unknown.isdisjoint(ids):
            return not ids
        others = self._tokenizer.convert_ids_to_tokens([i for i in ids if i not in self._unknown])
        return all(piece in _WORD_STARTS for piece in others)

    def _spell(self, text: str) -> list[int]:
        """Return a word's pieces letter by letter, without special ones.

        A word like "</s>" is text. Unigram vocabularies match it even when told not to.
        """
        letters = self._encode(list(text))
        return [piece for ids in letters for piece in ids if piece not in self._special]

    def _encode(self, texts: list[str], special_tokens: bool = False) -> list[list[int]]:
        """Return each text's pieces. With `special_tokens`, text that spells one becomes one."""
        encoded = self._tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=not special_tokens,
            truncation=False,
        )
        return list(encoded["input_ids"])


def _overlapping(pieces: Sequence[_Piece], spans: Sequence[Span]) -> list[Span]:
    """Return, for each span of characters, the range of the pieces that overlap it."""
    # A piece that stands for no character, such as a trimmed space, must not break the order.
    ends = list(accumulate((piece.end for piece in pieces), max))
    starts = list(accumulate((piece.start for piece in reversed(pieces)), min))[::-1]
    return [(bisect_right(ends, start), bisect_left(starts, end)) for start, end in spans]


def _count_straddled(spans: Sequence[Span], ranges: Sequence[Span]) -> int:
    """Return how many words share a piece with a word whose characters lie apart from theirs."""
    owners: dict[int, list[Span]] = {}
    for span, (first, end) in zip(spans, ranges, strict=True):
        for position in {first, end - 1}:
            owners.setdefault(position, []).append(span)
    straddled = {
        span
        for sharers in owners.values()
        for span in sharers
        if any(other[0] >= span[1] or other[1] <= span[0] for other in sharers)
    }
    return sum(span in straddled for span in spans)


def _unknown_pieces(tokenizer: Any) -> set[int]:
    """Return the unknown piece as the tokenizer declares it, and as its file alone may name it."""
    pieces = {tokenizer.unk_token_id}
    if tokenizer.is_fast and tokenizer.unk_token_id is None:
        backend = tokenizer.backend_tokenizer
        model = json.loads(backend.to_str())["model"]
        pieces |= {model.get("unk_id"), backend.token_to_id(model.get("unk_token") or "")}
    return pieces - {None}
