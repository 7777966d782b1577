"""The formats that a treebank's files may have. A file's suffix says which reader takes it."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.brackets import read_brackets
from orthoray.corpus.graphs import read_graphs
from orthoray.corpus.plugin_readers import read_with_plugin
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.sentence import Sentence
from orthoray.support.errors import InputError
from orthoray.support.process_settings import collector_paused
from orthoray.support.text import read_lines


class Reader(NamedTuple):
    read: Callable[[Path], list[Sentence]]
    read_text: Callable[[Path], list[Sentence]] | None = None
    """Reads a file whose trees are not wanted, and so may be broken. By default `read` does."""
    is_one_file_a_document: bool = False
    """Whether a folder of files whose names say no split is one treebank, which is to be split."""


CONLLU = Reader(read_conllu, partial(read_conllu, with_heads=False))
BRACKETS = Reader(read_brackets, is_one_file_a_document=True)
_GRAPHS = Reader(read_graphs, partial(read_graphs, with_edges=False))
_READERS = {
    **dict.fromkeys([".conllu", ".conll-u", ".conll", ".conllx", ".conllup"], CONLLU),
    **dict.fromkeys([".ptb", ".mrg", ".tree", ".trees", ".parse"], BRACKETS),
    **dict.fromkeys([".jsonl", ".ndjson"], _GRAPHS),
}
"""If a folder has files of several formats, the earliest format here is read."""
_AFTER_THE_SUFFIX = r"(?:\.txt)?(?:\.(?:gz|bz2|xz|zip))?"


def register_reader(suffix: str, read: Callable[[Path], Iterable[Sentence]]) -> None:
    """Let a treebank be made of files whose names end in `suffix`, such as ".amr".

    `read` takes a file's path, and returns or yields its sentences. A later reader of the same
    suffix replaces an earlier one.
    """
    if not isinstance(suffix, str) or not re.fullmatch(r"\.?[\w-]+(\.[\w-]+)*", suffix):
        raise InputError(f"reader {suffix!r}: give the end of a file's name, such as '.amr'")
    _READERS["." + suffix.lower().removeprefix(".")] = Reader(partial(read_with_plugin, read))


def _split_name(name: str) -> re.Match[str] | None:
    """Return a name's stem and the longest suffix that a reader takes, as groups 1 and 2."""
    suffixes = "|".join(map(re.escape, _READERS))
    return re.fullmatch(f"(.*?)({suffixes}){_AFTER_THE_SUFFIX}", name, re.IGNORECASE)


def treebank_stem(name: str) -> str | None:
    """Return a file's name without its extensions, if a reader takes those."""
    return found[1] if (found := _split_name(name)) else None


def reader_of(path: Path) -> Reader:
    """Return the reader of a file's suffix.

    A file with an unknown suffix, such as `23.auto.clean`, holds brackets if it starts with one.
    Any other is taken for CoNLL-U.
    """
    if found := _split_name(path.name):
        return _READERS[found[2].lower()]
    first_line = next(filter(None, map(str.strip, read_lines(path))), "")
    return BRACKETS if first_line.startswith("(") else CONLLU


def of_first_format(paths: Iterable[Path]) -> list[Path]:
    """Return the files that have a known suffix, and among those the earliest format."""
    readers = {path: reader_of(path) for path in paths if treebank_stem(path.name) is not None}
    first = min(readers.values(), key=list(_READERS.values()).index, default=None)
    return [path for path, reader in readers.items() if reader is first]


def read_sentences(path: Path, only_text: bool = False) -> list[Sentence]:
    """Return every sentence of a file, or raise InputError with file, line and cause.

    With `only_text`, the file's heads or edges are neither checked nor kept.
    """
    reader = reader_of(path)
    # The collector would go over all the sentences so far, again and again. With it, ten times as
    # many graphs take 12.5 times as long to read, and without it 10.5 times.
    with collector_paused():
        return reader.read_text(path) if only_text and reader.read_text else reader.read(path)
