"""Sentences from text that a user types, or from a file of any kind."""

import os
import re
import unicodedata
from itertools import islice
from pathlib import Path

from orthoray.corpus.formats import read_sentences, treebank_stem
from orthoray.corpus.sentence import Sentence
from orthoray.support.errors import InputError
from orthoray.support.text import read_lines

_FIRST_ROW = re.compile(r"\s*1(-[0-9]+)?(\t[^\t]*){3}")
_FIRST_BRACKETS = re.compile(r"\s*\(\s*(\(\s*)?[A-Z][^\s()]*\s*\([A-Z]")
_CLITIC = re.compile(r"(?i)(.+?)(n['’]t|['’](?:s|re|ve|ll|d|m))")


def is_punctuation(word: str) -> bool:
    return all(unicodedata.category(char).startswith("P") for char in word)


def split_words(text: str) -> list[str]:
    """Split text at spaces, then take punctuation and English clitics off, as UD does."""
    words: list[str] = []
    for token in unicodedata.normalize("NFC", text).split():
        inner = [i for i, char in enumerate(token) if not is_punctuation(char)]
        start, end = (inner[0], inner[-1] + 1) if inner else (0, len(token))
        clitic = _CLITIC.fullmatch(token[start:end])
        words += [
            *token[:start],
            *(clitic.groups() if clitic else [token[start:end]]),
            *token[end:],
        ]
    return words


def _starts_as_a_treebank(path: Path) -> bool:
    """Return whether a file starts, after any comments, as CoNLL-U or a bracket file does."""
    rows = (line for line in read_lines(path) if line.strip() and not line.startswith("#"))
    start = " ".join(islice(rows, 3))
    return bool(_FIRST_ROW.match(start) or _FIRST_BRACKETS.match(start))


def sentences_in(text_or_file: str) -> list[Sentence]:
    """Return a treebank file's sentences, or else one for each line of a file or of the text."""
    is_file = os.path.isfile(os.path.expanduser(text_or_file))
    is_name = is_file or not re.search(r"\s", text_or_file) or "/" in text_or_file
    has_suffix = is_name and treebank_stem(text_or_file) is not None
    if has_suffix or (is_file and _starts_as_a_treebank(Path(text_or_file))):
        return read_sentences(Path(text_or_file), only_text=True)
    is_file = is_file or bool(re.fullmatch(r"\S+\.txt", text_or_file))
    lines = read_lines(Path(text_or_file)) if is_file else text_or_file.split("\n")
    texts = [unicodedata.normalize("NFC", line).strip() for line in lines]
    if sentences := [Sentence(tuple(split_words(text)), text=text) for text in texts if text]:
        return sentences
    raise InputError("there are no words to parse; give a sentence, or a file with one a line")
