"""A sentence's text as it is written, and where each of its words stands in that text."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

Span = tuple[int, int]
"""The first character, counted from 0, and the one after the last."""


class Multiword(NamedTuple):
    """A token that stands for the words from `first` to `last`, both included and from 0."""

    first: int
    last: int
    form: str
    misc: str = "_"


class WrittenText(NamedTuple):
    text: str
    spans: tuple[Span, ...]
    """Each word's characters in the text. The words of one token may share theirs."""


class _Token(NamedTuple):
    form: str
    words: Sequence[str]
    misc: str


def written_text(
    forms: Sequence[str], misc: Sequence[str], multiwords: Sequence[Multiword], text: str
) -> WrittenText:
    """Return `text` if the tokens spell it, and otherwise the text that SpaceAfter gives them."""
    tokens = list(_tokens(forms, misc, multiwords))
    starts = _token_starts(tokens, text)
    if starts is None:
        spaced = [token.form + _space_after(token) for token in tokens]
        starts = list(accumulate(map(len, spaced[:-1]), initial=0))
        text = "".join(spaced[:-1]) + tokens[-1].form
    spans = (_word_spans(token, start) for token, start in zip(tokens, starts, strict=True))
    return WrittenText(text, tuple(span for of_token in spans for span in of_token))


def _tokens(
    forms: Sequence[str], misc: Sequence[str], multiwords: Sequence[Multiword]
) -> Iterator[_Token]:
    by_first_word = {multiword.first: multiword for multiword in multiwords}
    index = 0
    while index < len(forms):
        token = by_first_word.get(index) or Multiword(index, index, forms[index], misc[index])
        yield _Token(token.form, forms[index : token.last + 1], token.misc)
        index = token.last + 1


def _space_after(token: _Token) -> str:
    return "" if "SpaceAfter=No" in token.misc.split("|") else " "


def _token_starts(tokens: Sequence[_Token], text: str) -> list[int] | None:
    """Return where each token starts, or None unless the text is just these tokens and spaces."""
    starts = []
    end = 0
    for token in tokens:
        start = text.find(token.form, end)
        if start < 0 or text[end:start].strip():
            return None
        starts.append(start)
        end = start + len(token.form)
    return None if text[end:].strip() else starts


def _plain_letters(word: str) -> list[str]:
    """Return the letters without case or accents, so that `dar`, `se` and `lo` spell `Dárselo`."""
    return [unicodedata.normalize("NFD", letter)[0].lower() for letter in word]


def _word_spans(token: _Token, start: int) -> list[Span]:
    if _plain_letters("".join(token.words)) != _plain_letters(token.form):
        return [(start, start + len(token.form))] * len(token.words)
    return list(pairwise(accumulate(map(len, token.words), initial=start)))
