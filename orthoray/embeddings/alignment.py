"""From words to pieces, so that each word has its own pieces and at least one.

Each word is tokenized alone and the results are joined. No piece can then straddle two words, and
no offsets have to be trusted, whatever the tokenizer normalises away.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orthoray.support.errors import InputError

_WORD_STARTS = "▁Ġ"


@dataclass(frozen=True, slots=True)
class Pieces:
    ids: list[int]
    """The model's input, with its special tokens."""
    start: int
    """Where in `ids` the first word begins."""
    counts: list[int]
    """Pieces per word."""
    erased: int
    """Words for which the tokenizer gave nothing, and which got the unknown piece."""
    unknown: list[int]
    """The numbers of the words that are only the unknown piece, the erased ones among them."""


class Aligner:
    """A tokenizer for words. Pieces from `vocabulary` up have no embedding, and are refused."""

    def __init__(self, tokenizer: Any, vocabulary: int | None = None) -> None:
        self._tokenizer, self._vocabulary = tokenizer, vocabulary or math.inf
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
        at = next(i for i in range(len(framed)) if framed[i : i + len(a)] == a)
        self._opening, self._closing = framed[:at], framed[at + len(a) :]
        self._check_embedded(self._opening + self._closing, "every sentence")

    def align(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        texts = [[words[0], *(self._space + word for word in words[1:])] for words in sentences]
        if new := sorted({text for words in texts for text in words} - self._known.keys()):
            for text, ids in zip(new, self._encode(new), strict=True):
                pieces = self._spell(text) if self._special.intersection(ids) else ids
                self._check_embedded(pieces, f"the word {text.strip()!r}")
                self._known[text] = pieces
        return [self._join([self._known[text] for text in words]) for words in texts]

    def _is_marker(self, piece: int) -> bool:
        """Return whether a special piece is no text. A character, such as "!", may serve to pad."""
        return len(self._tokenizer.convert_ids_to_tokens(piece).lstrip(_WORD_STARTS)) > 1

    def _check_embedded(self, ids: list[int], place: str) -> None:
        for piece in (piece for piece in ids if piece >= self._vocabulary):
            raise InputError(
                f"model: its tokenizer gives {place} the piece "
                f"{self._tokenizer.convert_ids_to_tokens(piece)!r}, number {piece:,}, and the "
                f"model has only {self._vocabulary:,} embeddings; save the tokenizer that it was "
                "trained with, or the model after resize_token_embeddings"
            )

    def _join(self, words: list[list[int]]) -> Pieces:
        body = [piece for word in words for piece in word or [self._filler]]
        return Pieces(
            ids=self._opening + body + self._closing,
            start=len(self._opening),
            counts=[len(word) or 1 for word in words],
            erased=sum(not word for word in words),
            unknown=[number for number, word in enumerate(words) if self._is_unknown(word)],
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

    def _encode(self, texts: list[str]) -> list[list[int]]:
        encoded = self._tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, truncation=False
        )
        return list(encoded["input_ids"])


def _unknown_pieces(tokenizer: Any) -> set[int]:
    """Return the unknown piece as the tokenizer declares it, and as its file alone may name it."""
    pieces = {tokenizer.unk_token_id}
    if tokenizer.is_fast and tokenizer.unk_token_id is None:
        backend = tokenizer.backend_tokenizer
        model = json.loads(backend.to_str())["model"]
        pieces |= {model.get("unk_id"), backend.token_to_id(model.get("unk_token") or "")}
    return pieces - {None}
