"""Trees as arcs over a line of words, in SVG. The viewer's fonts draw the words, in any script."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from itertools import accumulate
from pathlib import Path

from orthoray.support.ownership import first_bytes

_STEP = 16
_BROAD_SCRIPTS = range(0x0900, 0x10A0)
"""From Devanagari to Burmese. Their letters are broader than Latin ones, most of all Tamil's."""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_START = re.compile(
    rb'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 [0-9]+ [0-9]+" role="img" '
    rb'width="[0-9]+" font-family="sans-serif" font-size="15" stroke-width="1.5"><rect '
)


def is_drawn_tree(path: Path) -> bool:
    """Return whether the file starts as those of `draw_tree` do, and as no editor saves them."""
    return bool(_START.match(first_bytes(path, 256)))


def draw_tree(
    words: Sequence[str],
    heads: Sequence[int],
    directed: bool,
    gold: Sequence[int] | None = None,
    relations: Sequence[str] = (),
) -> str:
    """Return the tree as an SVG picture.

    With `gold`, its arcs go above and the predicted ones below, dashed where they are wrong.
    `relations` are written under their dependents.
    """
    widths = [
        max(18 + _width(word), 10 + round(0.8 * _width(relation)))
        for word, relation in zip(words, relations or [""] * len(words), strict=True)
    ]
    centres = [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]
    above, below = (_levels(heads), {}) if gold is None else (_levels(gold), _levels(heads))
    line = _STEP * max(above.values(), default=0) + 30
    height = line + _STEP * max(below.values(), default=0) + 20 + 12 * bool(relations)

    def arc(word: int, head: int, base: float, rise: float, wrong: bool, dot: bool) -> str:
        start, end = centres[head] + (4 if word > head else -4), centres[word]
        colour, dash = ("#D55E00", "5 3") if wrong else ("#0072B2", "none")
        path = f"M{start} {base}C{start} {base + rise} {end} {base + rise} {end} {base}"
        tip = f'<circle cx="{end}" cy="{base}" r="3" fill="{colour}"/>' if dot else ""
        return f'<path d="{path}" fill="none" stroke="{colour}" stroke-dasharray="{dash}"/>{tip}'

    parts = [
        arc(word, head, line - 18, -1.3 * _STEP * level, False, directed or gold is not None)
        for (word, head), level in above.items()
    ]
    for (word, head), level in below.items():
        right = gold is not None and (gold[word] == head or (not directed and gold[head] == word))
        parts.append(arc(word, head, line + 9, 1.3 * _STEP * level, not right, directed))
    parts += [
        f'<text x="{x}" y="{line}" text-anchor="middle">{escape(_NOT_IN_XML.sub("?", word))}</text>'
        for x, word in zip(centres, words, strict=True)
    ]
    parts += [
        f'<text x="{x}" y="{line + 18}" text-anchor="middle" font-size="12" fill="#555">'
        f"{escape(_NOT_IN_XML.sub('?', relation))}</text>"
        for x, relation in zip(centres, relations, strict=False)
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {sum(widths)} {height}" role="img" '
        f'width="{sum(widths)}" font-family="sans-serif" font-size="15" stroke-width="1.5">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(parts)}</svg>'
    )


def _width(text: str) -> int:
    """Return a generous guess at the text's width in pixels, since its font is not known."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> int:
    if unicodedata.east_asian_width(letter) in "WF":
        return 16
    if unicodedata.category(letter) in ("Mn", "Cf"):  # It is set on another letter, or not seen.
        return 0
    return 14 if ord(letter) in _BROAD_SCRIPTS else 9


def _levels(heads: Sequence[int]) -> dict[tuple[int, int], int]:
    """Return each arc's level, which is one above that of the highest arc that it spans."""
    levels: dict[tuple[int, int], int] = {}
    arcs = [(word, head) for word, head in enumerate(heads) if head >= 0]
    for arc in sorted(arcs, key=lambda arc: abs(arc[0] - arc[1])):
        inner = (
            level
            for other, level in levels.items()
            if min(arc) <= min(other) <= max(other) <= max(arc)
        )
        levels[arc] = 1 + max(inner, default=0)
    return levels
