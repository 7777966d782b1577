"""Running a reader that a user wrote, and checking the sentences that it gives."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from orthoray.corpus.heads import is_tree
from orthoray.corpus.sentence import MAX_WORDS, WORD_COLUMNS, Location, Sentence
from orthoray.support.errors import InputError
from orthoray.support.user_code import fault_in, source_of


def read_with_plugin(read: Callable[[Path], Iterable[Sentence]], path: Path) -> list[Sentence]:
    """Return the sentences that `read` finds in a file, each with its location."""
    try:
        sentences = list(read(path))
    except InputError:  # The reader has named a fault of the file itself.
        raise
    except (Exception, SystemExit) as error:
        raise fault_in(read, error, f"while reading {path}") from error
    if not sentences:
        raise InputError(f"{path}: its reader finds no sentences; check the file")
    for number, sentence in enumerate(sentences, 1):
        if fault := _fault(sentence):
            file, line = source_of(read)
            raise InputError(f"{file}:{line}: sentence {number} of {path} {fault}")
    return [
        replace(sentence, location=sentence.location or Location(path, number, 0))
        for number, sentence in enumerate(sentences)
    ]


def _fault(sentence: object) -> str | None:
    if not isinstance(sentence, Sentence):
        return f"is a {type(sentence).__name__}; give an orthoray.Sentence for each"
    if not 0 < len(sentence) <= MAX_WORDS:
        return f"has {len(sentence)} words; give from 1 to {MAX_WORDS}"
    for name in ("forms", *WORD_COLUMNS):
        column = getattr(sentence, name)
        if len(column) != len(sentence) or not all(isinstance(cell, str) for cell in column):
            return f"has {len(sentence)} words; give a string for each in `{name}`"
    if not all(sentence.forms):
        return "has an empty word; give each its form"
    if sentence.has_heads and not (
        len(sentence.heads) == len(sentence) and is_tree(sentence.heads)
    ):
        return "has heads that form no tree; count words from 0, and give the root the head -1"
    if sentence.spans and sentence.forms != tuple(sentence.text[a:b] for a, b in sentence.spans):
        return "has spans that are not its words; give each word's start and end in `text`"
    return None
