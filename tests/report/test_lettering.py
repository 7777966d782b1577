"""Names in any script are drawn with a font that has them, and never as boxes."""

import io
import re

import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from orthoray.report.arcs import draw_tree
from orthoray.report.rendering import lettering
from orthoray.report.rendering.plotting import add_legend, heat_map, in_legend

CHINESE, HINDI, TAMIL = "中文", "हिन्दी", "தமிழ்"
pytestmark = pytest.mark.filterwarnings("error:Glyph .* missing from font")


def build_font(path, letters):
    """A font that draws each of these letters as a triangle."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((400, 700))
    pen.lineTo((800, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(letter): "triangle" for letter in letters})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (800, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": path.stem, "styleName": "Regular", "psName": path.stem})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Give the machine only matplotlib's own fonts, and one for each of some scripts."""
    manager, caches = font_manager.fontManager, (lettering._families, lettering._family_with)
    own = [font for font in manager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(manager, "ttflist", own)

    def install(*scripts):
        paths = [build_font(tmp_path / f"Script{n}.ttf", own) for n, own in enumerate(scripts)]
        monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
        for cached in caches:
            cached.cache_clear()

    yield install
    for cached in (*caches, manager._findfont_cached):
        cached.cache_clear()


def drawn(name):
    """The caption's key, and the texts, of a figure with names in ticks, a title and a legend."""
    figure = heat_map(pd.DataFrame(0.5, [CHINESE, "en"], [HINDI, TAMIL]), "ρ", 1)
    panel = figure.axes[0]
    panel.set_title(f"{CHINESE}, layer 2")
    panel.plot([0, 1], **in_legend(name))
    add_legend(figure)
    key = lettering.choose_fonts(figure)
    for suffix in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=suffix, dpi=30)
    texts = [*panel.get_xticklabels(), *panel.get_yticklabels(), panel.title]
    return key, [text.get_text() for text in (*texts, *figure.legends[0].texts)]


def test_installed_fonts_draw_what_the_usual_one_lacks(install):
    install(CHINESE, HINDI, TAMIL)
    name = rf"_$\frac$ {HINDI}-{TAMIL}"
    assert drawn(name) == ("", [HINDI, TAMIL, CHINESE, "en", f"{CHINESE}, layer 2", name])


def test_a_word_that_no_font_has_is_a_number_with_a_key(install):
    install(HINDI)
    key, texts = drawn(f"{TAMIL}, A")
    numbers = {word: number for number, word in re.findall(r"(\[\d\]) is ([^,.]+)", key)}
    chinese, tamil = numbers[CHINESE], numbers[TAMIL]
    assert texts == [HINDI, tamil, chinese, "en", f"{chinese}, layer 2", f"{tamil}, A"]
    assert len(numbers) == 2


def test_a_trees_words_stay_text_for_the_viewers_fonts():
    picture = draw_tree([CHINESE, HINDI, TAMIL], [-1, 0, 0], True)
    assert re.findall(r">([^<]+)</text>", picture) == [CHINESE, HINDI, TAMIL]
