"""Reading and checking CoNLL-U.

Rows are split here and not by the conllu package, which also splits at two spaces, accepts short
rows and keeps no line numbers.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from orthoray.corpus.sentence import MAX_WORDS, Location, Sentence
from orthoray.support.errors import InputError
from orthoray.support.text import read_lines

T = TypeVar("T")
_USUAL_COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC".split()
_READ_COLUMNS = "ID FORM LEMMA UPOS HEAD DEPREL FEATS".split()
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)", re.IGNORECASE)
_NAME = re.compile(r"(.*)\.conll(?:-?u|x|up)?(?:\.txt)?(?:\.(?:gz|bz2|xz|zip))?", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+-[0-9]+|[0-9]+\.[1-9][0-9]*")
_SPREADSHEET_QUOTE = '""""'


class _Word(NamedTuple):
    line: int
    form: str
    lemma: str
    upos: str
    head: str
    relation: str
    features: str


class _BadLineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"{line}: {cause}")


def conllu_stem(name: str) -> str | None:
    """Return a file's name without its extensions, if they are those of a treebank."""
    return found[1] if (found := _NAME.fullmatch(name)) else None


def read_conllu(path: Path) -> list[Sentence]:
    """Return every sentence of a file, or raise InputError with file, line and cause."""
    numbers = count()
    return _read(path, lambda words: _sentence(words, Location(path, next(numbers), words[0].line)))


def read_words(path: Path) -> list[list[str]]:
    """Return the words of each sentence of a file, which needs no trees."""
    return _read(path, lambda words: [word.form for word in words])


def _read(path: Path, convert: Callable[[list[_Word]], T]) -> list[T]:
    sentences, words, blanks = [], 0, 0
    try:
        for block in _blocks(read_lines(path)):
            sentences.append(convert(block))
            words, blanks = words + len(block), blanks + [word.form for word in block].count("_")
    except _BadLineError as fault:
        raise InputError(f"{path}:{fault}") from None
    except MemoryError:
        sentences.clear()
        raise InputError(
            f"{path}: does not fit in this machine's memory; use a part of it"
        ) from None
    if not sentences:
        raise InputError(f"{path}: holds no sentences; expected a CoNLL-U file")
    if blanks > words / 2:
        raise InputError(
            f"{path}: most of its words are '_'; this treebank comes without its text, so merge "
            "the text in first, as its README describes"
        )
    return sentences


class _Columns:
    """The columns of a row: the usual ten, or those that `# global.columns` declares."""

    def __init__(self, names: list[str], line: int = 0) -> None:
        if len(set(names)) < len(names) or not {"ID", "FORM"} <= set(names):
            raise _BadLineError(line, "global.columns must name ID and FORM, and no column twice")
        self._names = names
        self._pick = itemgetter(*(names.index(n) if n in names else -1 for n in _READ_COLUMNS))

    def read(self, row: str, line: int) -> tuple[str, ...]:
        """Return the row's `_READ_COLUMNS`. One that the file lacks is "_"."""
        cells = row.split("\t")
        if len(cells) != len(self._names):
            expected = f"{len(self._names)} columns separated by tabs ({' '.join(self._names)})"
            raise _BadLineError(line, f"expected {expected}, found {len(cells)}")
        return tuple(self._pick([*cells, "_"]))


def _blocks(lines: Iterable[str]) -> Iterator[list[_Word]]:
    words: list[_Word] = []
    columns = _Columns(_USUAL_COLUMNS)
    for number, line in enumerate(lines, 1):
        row = line.strip(" \t\xa0\x1a")
        if not row:
            if words:
                yield words
            words = []
        elif row.startswith("#"):
            if declared := _DECLARATION.fullmatch(row):
                columns = _Columns(declared[1].upper().split(), number)
        elif word := _word(columns.read(row, number), number, len(words) + 1):
            words.append(word)
    if words:
        yield words


def _word(cells: tuple[str, ...], line: int, expected_id: int) -> _Word | None:
    word_id, form, lemma, upos, head, relation, features = cells
    if (word_id := word_id.strip()) != str(expected_id):
        if _RANGE_OR_EMPTY_NODE.fullmatch(word_id):
            return None
        raise _BadLineError(
            line,
            f"expected word ID {expected_id}, found {word_id!r}; IDs count from 1, and a blank "
            "line stands between sentences and nowhere else",
        )
    if expected_id > MAX_WORDS:
        raise _BadLineError(line, f"a sentence may have {MAX_WORDS} words at most; split it")
    if not form:
        raise _BadLineError(line, "FORM is empty; write the word")
    if form == lemma == _SPREADSHEET_QUOTE:
        raise _BadLineError(line, "a spreadsheet has quoted this word; save without quoting")
    upos, relation, features = _clean(upos.upper()), _clean(relation), _clean(features)
    return _Word(line, _clean(form), _clean(lemma), upos, head, relation, features)


@lru_cache(maxsize=2**16)
def _clean(cell: str) -> str:
    """Return the field in NFC, with no space around it.

    CoNLL-U is in NFC, with no space around a field, whatever an editor did to it.
    """
    return sys.intern(unicodedata.normalize("NFC", cell.strip() or cell))


def _sentence(words: list[_Word], location: Location) -> Sentence:
    lines, forms, lemmas, upos, _, relations, features = zip(*words, strict=True)
    heads = tuple([_head(word, words) for word in words])
    _check_tree(heads, lines)
    return Sentence(forms, lemmas, upos, heads, relations, features, location=location)


def _head(word: _Word, words: list[_Word]) -> int:
    if not _NUMBER.fullmatch(head := word.head.strip()):
        unparsed = all(other.head.strip() == "_" for other in words)
        cause = "the text has no trees" if unparsed else "every word needs a head"
        raise _BadLineError(word.line, f"HEAD is {head!r}, not a word's ID or 0; {cause}: parse it")
    if int(head) > len(words):
        raise _BadLineError(
            word.line,
            f"HEAD is {head}, but the sentence ends at word {len(words)}; correct the head, or "
            "remove a blank line inside the sentence",
        )
    return int(head) - 1


def _check_tree(heads: tuple[int, ...], lines: tuple[int, ...]) -> None:
    roots = [line for line, head in zip(lines, heads, strict=True) if head < 0]
    if len(roots) > 1:
        raise _BadLineError(roots[1], f"a second root (HEAD 0), after line {roots[0]}; keep one")
    rooted = {-1}
    for start in range(len(heads)):
        path: set[int] = set()
        at = start
        while at not in rooted:
            if at in path:
                cause = f"word {at + 1} is in a cycle of heads; every word must lead to a root (0)"
                raise _BadLineError(lines[at], cause)
            path.add(at)
            at = heads[at]
        rooted |= path
