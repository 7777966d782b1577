"""Reading constituency trees in the Penn Treebank's brackets. NLTK parses each tree."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from orthoray.corpus.sentence import MAX_WORDS, Location, Phrase, Sentence
from orthoray.support.errors import InputError
from orthoray.support.text import BadLineError, naming_lines, read_lines

ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPE = re.compile("|".join(ESCAPES) + r"|\\[/*]")
_QUOTES = {"``": '"', "''": '"', "`": "'"}
_BRACKET = re.compile(r"[()]")
_COMMENT_STARTS = ("#", "%%", ";;", "*x*", "<")
"""Between trees: comments, the Penn Treebank's copyright notice, and the tags of SGML."""
_OUTER_LABELS = ("", "ROOT", "TOP", "S1", "VROOT")
_OUTER_START = re.compile(r"\(\s*(?:\(|(?:ROOT|TOP)\b)")
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=|].*")
_CATEGORY = re.compile(r"[A-Z][A-Z0-9$+']*")
_TRACE = "-NONE-"
_PUNCTUATION_TAGS = frozenset(
    [*", . : `` '' HYPH NFP PU PUNC PUNCT PONCT $, $. $[ $*LRB* $LBR".split(), *ESCAPES]
)
_SPACE_IN_A_WORD = re.compile(r"(?<=[^\s()])\xa0(?=[^\s()])")
_PLACEHOLDER = "\0"
"""Stands for such a space while NLTK reads the tree. No line that is read holds it."""


def read_brackets(path: Path) -> list[Sentence]:
    """Return every sentence of a file, or raise InputError with file, line and cause."""
    sentences: list[Sentence] = []
    with naming_lines(path):
        for line, text in _tree_texts(read_lines(path)):
            if sentence := _sentence(text, Location(path, len(sentences), line)):
                sentences.append(sentence)
    if not sentences:
        raise InputError(
            f"{path}: holds no trees; expected brackets, as in (S (NN Rain) (VB fell))"
        )
    return sentences


def _tree_texts(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the number of the line on which each tree starts, and the tree's text."""
    depth = 0
    first_line = 0
    parts: list[str] = []
    for number, line in enumerate(lines, 1):
        if depth == 0 and line.lstrip().startswith(_COMMENT_STARTS):
            continue
        # Without this, a bracket too many in a later tree would hide one too few in this one.
        if depth and line.startswith("(") and (_OUTER_START.match(line) or not parts[-1].strip()):
            raise _never_closed(first_line, depth)
        start = 0
        for bracket in _BRACKET.finditer(line):
            if depth == 0:
                _check_outside(line[start : bracket.end()].removesuffix("("), number, first_line)
                first_line = number
                start = bracket.start()
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                yield first_line, " ".join([*parts, line[start : bracket.end()]])
                parts = []
                start = bracket.end()
        if depth:
            parts.append(line[start:])
        else:
            _check_outside(line[start:], number, first_line)
    if depth:
        raise _never_closed(first_line, depth)


def _never_closed(line: int, depth: int) -> BadLineError:
    return BadLineError(
        line,
        f"the tree that starts here lacks {depth} ')'; close it, and write a word '(' as -LRB-",
    )


def _check_outside(text: str, line: int, last_tree: int) -> None:
    stray = text.strip().strip("\x1a")
    if stray == ")" and last_tree:
        problem = f"the tree at line {last_tree} has a ')' too many"
        raise BadLineError(line, f"{problem}; remove it, and write a word ')' as -RRB-")
    if stray:
        raise BadLineError(line, f"{stray[:30]!r} stands outside any tree; remove it, or add '('")


def _sentence(text: str, location: Location) -> Sentence | None:
    """Return the sentence of a tree, or None if the tree has only traces."""
    from nltk import Tree

    # NLTK takes a bracket after a backslash for a letter, and a no-break space for a word's end.
    text = text.replace("\\)", "\\ )").replace("\\(", "\\ (")
    text = _SPACE_IN_A_WORD.sub(_PLACEHOLDER, unicodedata.normalize("NFC", text))
    walk = _TreeWalk(location.line)
    try:
        walk.add(Tree.fromstring(text))
    except (ValueError, RecursionError):
        raise BadLineError(location.line, "the tree is nested too deeply; split it") from None
    if len(walk.words) > MAX_WORDS:
        raise BadLineError(
            location.line, f"a sentence may have {MAX_WORDS} words at most; split it"
        )
    if not walk.words:
        return None
    return Sentence(
        tuple(map(unescaped, walk.words)),
        upos=tuple("PUNCT" if tag in _PUNCTUATION_TAGS else "_" for tag in walk.tags),
        xpos=tuple(walk.tags),
        phrases=walk.phrases(),
        location=location,
    )


def unescaped(word: str) -> str:
    """Return a word as it is written in text, without the Penn Treebank's spellings of signs."""
    word = _ESCAPE.sub(lambda found: ESCAPES.get(found[0], found[0][1]), word)
    return _QUOTES.get(word, word.replace(_PLACEHOLDER, " "))


class _TreeWalk:
    """Gathers a tree's words and phrases, without its traces and function tags."""

    def __init__(self, line: int) -> None:
        self.words: list[str] = []
        self.tags: list[str] = []
        self._chains: dict[tuple[int, int], list[str]] = {}
        """For each span of words, the labels of the nodes over just that span, lowest first."""
        self._line = line

    def add(self, node: Any) -> None:
        label: str = node.label()
        if not node:
            problem = f"the tree that starts here has the empty bracket ({label})"
            raise BadLineError(self._line, f"{problem}; give it a word, or write -LRB- and -RRB-")
        if len(node) == 1 and isinstance(node[0], str):
            if label != _TRACE:
                self._add_word(node[0], label)
            return
        category = _FUNCTION_TAGS.sub("", label)
        start = len(self.words)
        for child in node:
            if not isinstance(child, str):
                self.add(child)
            elif _CATEGORY.fullmatch(category):
                self._add_word(child, "_")
            else:  # In brackets without labels, a phrase's first word would pass for its label.
                problem = f"in the tree that starts here, {child!r} has no tag"
                raise BadLineError(self._line, f"{problem}; write each word as in (NN dog)")
        if len(self.words) > start:
            self._chains.setdefault((start, len(self.words)), []).append(category)

    def _add_word(self, word: str, tag: str) -> None:
        self.words.append(word)
        self.tags.append(tag)

    def phrases(self) -> tuple[Phrase, ...]:
        phrases = []
        for (start, end), chain in self._chains.items():
            labels = tuple(label for label in reversed(chain) if label not in _OUTER_LABELS)
            if labels or end - start > 1:
                phrases.append(Phrase(start, end, labels or ("ROOT",)))
        return tuple(sorted(phrases, key=lambda phrase: (phrase.start, -phrase.end)))
