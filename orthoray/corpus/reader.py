"""Reading and checking CoNLL-U.

Rows are split here and not by the conllu package, which also splits at two spaces, accepts short
rows and keeps no line numbers.
"""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.sentence import MAX_WORDS, NO_HEADS, Location, Sentence
from orthoray.corpus.written_text import Multiword
from orthoray.support.errors import InputError
from orthoray.support.text import BadLineError, naming_lines, read_lines

_USUAL_COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC".split()
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)", re.IGNORECASE)
_METADATA = re.compile(r"#\s*(sent_id|text)\s*=\s*(.*)", re.DOTALL)
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[1-9][0-9]*")
_SPREADSHEET_QUOTE = '""""'


class _Row(NamedTuple):
    """A line's cells in the usual order, and its number."""

    id: str
    form: str
    lemma: str
    upos: str
    xpos: str
    features: str
    head: str
    relation: str
    deps: str
    misc: str
    line: int


@dataclass
class _SentenceLines:
    comments: list[str] = field(default_factory=list)
    words: list[_Row] = field(default_factory=list)
    multiwords: list[Multiword] = field(default_factory=list)


def read_conllu(path: Path, with_heads: bool = True) -> list[Sentence]:
    """Return every sentence of a file, or raise InputError with file, line and cause.

    A sentence in which every HEAD is `_` has no heads. Without `with_heads`, none has.
    """
    with naming_lines(path):
        sentences = [
            _sentence(lines, with_heads, Location(path, number, lines.words[0].line))
            for number, lines in enumerate(_sentence_lines(read_lines(path)))
        ]
    if not sentences:
        raise InputError(f"{path}: holds no sentences; expected a CoNLL-U file")
    blanks = sum(sentence.forms.count("_") for sentence in sentences)
    if blanks > sum(map(len, sentences)) / 2:
        raise InputError(
            f"{path}: most of its words are '_'; this treebank comes without its text, so merge "
            "the text in first, as its README describes"
        )
    return sentences


class _Columns:
    """The columns of a row: the usual ten, or those that `# global.columns` declares."""

    def __init__(self, names: list[str], line: int = 0) -> None:
        if len(set(names)) < len(names) or not {"ID", "FORM"} <= set(names):
            raise BadLineError(line, "global.columns must name ID and FORM, and no column twice")
        self._names = names
        self._pick = itemgetter(*(names.index(n) if n in names else -1 for n in _USUAL_COLUMNS))

    def read(self, text: str, line: int) -> _Row:
        """Return a line's cells. A column that the file lacks is "_"."""
        cells = text.split("\t")
        if len(cells) != len(self._names):
            expected = f"{len(self._names)} columns separated by tabs ({' '.join(self._names)})"
            raise BadLineError(line, f"expected {expected}, found {len(cells)}")
        is_clean = text.isascii() and " " not in text
        cells.append("_")
        return _Row._make([*map(sys.intern if is_clean else _clean, self._pick(cells)), line])


def _sentence_lines(lines: Iterable[str]) -> Iterator[_SentenceLines]:
    sentence = _SentenceLines()
    columns = _Columns(_USUAL_COLUMNS)
    for number, line in enumerate(lines, 1):
        text = line.strip(" \t\xa0\x1a")
        if text.startswith("#"):
            sentence.comments.append(unicodedata.normalize("NFC", text))
            if declared := _DECLARATION.fullmatch(text):
                columns = _Columns(declared[1].upper().split(), number)
        elif text:
            _add_row(sentence, columns.read(text, number))
        elif sentence.words:
            yield sentence
            sentence = _SentenceLines()
    if sentence.words:
        yield sentence


def _add_row(sentence: _SentenceLines, row: _Row) -> None:
    expected_id = len(sentence.words) + 1
    if row.id == str(expected_id):
        _check_word(row, expected_id)
        sentence.words.append(row)
    elif ends := _RANGE.fullmatch(row.id):
        sentence.multiwords.append(
            Multiword(int(ends[1]) - 1, int(ends[2]) - 1, row.form, row.misc)
        )
    elif not _EMPTY_NODE.fullmatch(row.id):
        raise BadLineError(
            row.line,
            f"expected word ID {expected_id}, found {row.id!r}; IDs count from 1, and a blank "
            "line stands between sentences and nowhere else",
        )


def _check_word(row: _Row, word_id: int) -> None:
    if word_id > MAX_WORDS:
        raise BadLineError(row.line, f"a sentence may have {MAX_WORDS} words at most; split it")
    if not row.form:
        raise BadLineError(row.line, "FORM is empty; write the word")
    if row.form == row.lemma == _SPREADSHEET_QUOTE:
        raise BadLineError(row.line, "a spreadsheet has quoted this word; save without quoting")


@lru_cache(maxsize=2**16)
def _clean(cell: str) -> str:
    """Return a cell in NFC with no space around it, as CoNLL-U asks, whatever an editor did."""
    return sys.intern(unicodedata.normalize("NFC", cell.strip() or cell))


def _sentence(lines: _SentenceLines, with_heads: bool, location: Location) -> Sentence:
    _, forms, lemmas, upos, xpos, features, _, relations, deps, misc, _ = zip(
        *lines.words, strict=True
    )
    metadata = {found[1]: found[2] for found in map(_METADATA.fullmatch, lines.comments) if found}
    return Sentence(
        forms,
        lemmas,
        tuple(map(sys.intern, map(str.upper, upos))),
        _heads(lines.words) if with_heads else NO_HEADS,
        relations,
        features,
        xpos=xpos,
        deps=deps,
        misc=misc,
        id=metadata.get("sent_id", ""),
        text=metadata.get("text", ""),
        comments=tuple(lines.comments),
        # A range that lies outside the sentence, as in a file that was cut by hand, says nothing.
        multiwords=tuple(
            token
            for token in lines.multiwords
            if token.form and 0 <= token.first <= token.last < len(forms)
        ),
        location=location,
    )


def _heads(words: list[_Row]) -> Sequence[int]:
    if all(word.head == "_" for word in words):
        return NO_HEADS
    heads = [_head(word, len(words)) for word in words]
    _check_tree(heads, [word.line for word in words])
    return heads


def _head(word: _Row, length: int) -> int:
    if not _NUMBER.fullmatch(word.head):
        raise BadLineError(
            word.line,
            f"HEAD is {word.head!r}, not a word's ID or 0; give every word of the sentence a head",
        )
    if int(word.head) > length:
        raise BadLineError(
            word.line,
            f"HEAD is {word.head}, but the sentence ends at word {length}; correct the head, or "
            "remove a blank line inside the sentence",
        )
    return int(word.head) - 1


def _check_tree(heads: list[int], lines: list[int]) -> None:
    roots = [line for line, head in zip(lines, heads, strict=True) if head < 0]
    if len(roots) > 1:
        raise BadLineError(roots[1], f"a second root (HEAD 0), after line {roots[0]}; keep one")
    rooted = {-1}
    for start in range(len(heads)):
        path: set[int] = set()
        at = start
        while at not in rooted:
            if at in path:
                cause = f"word {at + 1} is in a cycle of heads; every word must lead to a root (0)"
                raise BadLineError(lines[at], cause)
            path.add(at)
            at = heads[at]
        rooted |= path
