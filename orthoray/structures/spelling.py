"""The spellings under which a treebank's lemma may stand in a wordnet.

Only what a script or an annotation treats as optional is dropped. An accent in a Latin script is
part of the word: French `côte` is not `côté`.
"""

import re
import unicodedata

_OPTIONAL_MARKS = re.compile(
    "[\u064b-\u0652\u0670\u0640]"  # Arabic's vowel signs, and the stroke that stretches a word.
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"  # Hebrew's points and accents.
    "|(?<=[\u0400-\u04ff])[\u0300\u0301]"  # Stress in Cyrillic.
    "|[\u00ad\u200c\u200d]"  # Soft hyphens and joiners.
    r"|(?<=\S)[#=|](?=\S)"  # Where the parts of a compound meet, as in Finnish `koti#koira`.
)
_ALEF_WASLA = "\u0671"
_ALEF = "\u0627"
_HANGUL = re.compile("[\uac00-\ud7a3]")
_KOREAN_VERB_ENDING = "다"


def plain(lemma: str) -> str:
    """Return the lemma as it is matched first: in lower case, with a space for `_`."""
    return unicodedata.normalize("NFC", lemma).lower().replace("_", " ")


def unmarked(lemma: str) -> str:
    """Return a plain lemma without its optional marks."""
    return _OPTIONAL_MARKS.sub("", lemma).replace(_ALEF_WASLA, _ALEF)


def korean_stems(lemma: str, is_verb: bool) -> list[str]:
    """Return the dictionary forms that a lemma such as `집+에서` may have, the longest first.

    Korean treebanks join a word's stem, particles and endings with `+`.
    """
    if "+" not in lemma or not _HANGUL.search(lemma):
        return []
    parts = lemma.split("+")
    stems = ("".join(parts[:count]) for count in range(len(parts), 0, -1))
    return [stem + _KOREAN_VERB_ENDING * is_verb for stem in stems if stem]
