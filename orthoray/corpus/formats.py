"""The formats that a treebank's files may have. A file's suffix says which reader takes it."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.plugin_readers import read_with_plugin
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.sentence import Sentence
from orthoray.support.errors import InputError


class Reader(NamedTuple):
    read: Callable[[Path], list[Sentence]]
    read_text: Callable[[Path], list[Sentence]] | None = None
    """Reads a file whose trees are not wanted, and so may be broken. By default `read` does."""


CONLLU = Reader(read_conllu, partial(read_conllu, with_heads=False))
_READERS = dict.fromkeys([".conllu", ".conll-u", ".conll", ".conllx", ".conllup"], CONLLU)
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
    """Return the reader of a file's suffix. A file with an unknown one is taken for CoNLL-U."""
    return _READERS[found[2].lower()] if (found := _split_name(path.name)) else CONLLU


def read_sentences(path: Path, only_text: bool = False) -> list[Sentence]:
    """Return every sentence of a file, or raise InputError with file, line and cause.

    With `only_text`, the file's dependency trees are neither checked nor kept.
    """
    reader = reader_of(path)
    return reader.read_text(path) if only_text and reader.read_text else reader.read(path)
