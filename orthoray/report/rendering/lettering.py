"""Drawing users' names in a figure as they are written, in any script.

Matplotlib's font lacks Chinese, Japanese, Korean and the scripts of India, among others, and
draws a box for each such letter. So a figure's text falls back on the machine's fonts. A word that
none of them can draw is replaced by a number, and the caption says what the number stands for.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_WORD = re.compile(r"[^\s,:+()]+")
_REGULAR = 400, "normal"
"""A face's weight and style. Matplotlib complains of a family that has no such face."""


def choose_fonts(figure: Figure) -> str:
    """Make all of a figure's text drawable. Return what its caption has to add, if anything."""
    numbers: dict[str, int] = {}

    def numbered(word: re.Match[str]) -> str:
        if word[0] not in numbers:
            return word[0]
        return f"[{numbers[word[0]]}]"

    texts = [text for text in figure.findobj(Text) if text.get_text()]
    for text in texts:
        if r"\mathdefault" not in text.get_text():  # Matplotlib's numbers on a log scale.
            text.set_parse_math(False)
        for word in _fall_back(text):
            numbers.setdefault(word, len(numbers) + 1)
    if not numbers:
        return ""
    for axis in chain.from_iterable((panel.xaxis, panel.yaxis) for panel in figure.axes):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        if (changed := [_WORD.sub(numbered, label) for label in labels]) != labels:
            axis.set_ticklabels(changed)  # Or the next draw would set the old ones again.
    for text in texts:
        text.set_text(_WORD.sub(numbered, text.get_text()))
    key = ", ".join(f"[{number}] is {word}" for word, number in numbers.items())
    return (
        f" In this figure, {key}. No installed font has those letters: install one, such as Noto "
        "Sans for that script, and draw the figure again."
    )


def _fall_back(text: Text) -> Iterator[str]:
    """Give a text the fonts that its words need, and yield the words that no font has."""
    if text.get_text().isascii():
        return
    usual = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    families = list(text.get_fontfamily())
    for word in _WORD.findall(text.get_text()):
        missing = "".join(sign for sign in word if not _has(usual, sign))
        if not missing:
            continue
        # One font for the whole word joins its letters. Failing that, each letter may have another.
        whole = _family_with(missing)
        found = [whole] if whole else list(map(_family_with, missing))
        if all(found):
            families += found
        else:
            yield word
    text.set_fontfamily(list(dict.fromkeys(families)))


def _has(font: FT2Font, letters: str) -> bool:
    """Return whether the font can draw the letters. Joiners and the like are not drawn."""
    return all(font.get_char_index(ord(c)) or unicodedata.category(c) == "Cf" for c in letters)


@cache
def _family_with(letters: str) -> str:
    """Return the name of an installed font that has all of these letters, or nothing."""
    for family in _families():
        with suppress(OSError, RuntimeError, ValueError):  # The file is damaged, or has gone.
            wanted = font_manager.FontProperties(family=[family])
            path = font_manager.findfont(
                wanted, fallback_to_default=False, rebuild_if_missing=False
            )
            if _has(font_manager.get_font(path), letters):
                return family
    return ""


@cache
def _families() -> list[str]:
    """Return the installed families that have a regular face, those without serifs first."""
    manager = font_manager.fontManager
    # Matplotlib keeps its list from its first use, so that lacks what was installed since.
    for path in sorted(set(font_manager.findSystemFonts()) - {f.fname for f in manager.ttflist}):
        with suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    regular = {font.name for font in manager.ttflist if (font.weight, font.style) == _REGULAR}
    # A font of last resort has a box for every letter.
    names = (name for name in regular if "lastresort" not in name.replace(" ", "").lower())
    return sorted(names, key=lambda name: ("Sans" not in name, name))
