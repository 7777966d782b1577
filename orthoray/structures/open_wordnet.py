"""Wordnets of other languages, as the tab files of the Open Multilingual Wordnet.

Such a file maps lemmas to synsets of Princeton WordNet 3.0, so the hierarchy is the English one.
"""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from orthoray.structures import wordnet
from orthoray.structures.spelling import korean_stems, plain, unmarked
from orthoray.support.errors import InputError
from orthoray.support.files import digest
from orthoray.support.text import read_lines

_SYNSET = re.compile(r"([0-9]{8})-([nvars])")
_KIND = re.compile(r"(?:[\w-]+:)?(lemma|def|exe)(:\w+)?")


class OpenWordnet:
    """The nouns and verbs of one tab file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._senses: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._lines: dict[tuple[str, int], int] = {}
        for number, line in enumerate(read_lines(path), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                self._read(line, number)
        if not self._senses:
            raise InputError(f"{path}: has no nouns or verbs; name a file like wn-data-spa.tab")
        self.digest = digest(sorted((key, sorted(found)) for key, found in self._senses.items()))
        self._unmarked: dict[tuple[str, str], set[int]] = defaultdict(set)
        for (lemma, pos), offsets in self._senses.items():
            self._unmarked[unmarked(lemma), pos] |= offsets
        self.look_up = cache(self._look_up)

    def _read(self, line: str, number: int) -> None:
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) == 2 and line.rstrip(" \r\n").endswith("\t"):
            cells.append("")  # The Arabic wordnet is released with some empty lemmas.
        synset = _SYNSET.fullmatch(cells[0])
        kind = len(cells) > 2 and _KIND.fullmatch(cells[1])
        if not synset or not kind or (kind[1] == "lemma" and len(cells) > 3):
            raise InputError(
                f"{self.path}:{number}: expected a synset, a type and a lemma with tabs between "
                "them, as in 02084071-n, spa:lemma, perro; mend or remove the line"
            )
        if (kind[1], kind[2]) == ("lemma", None) and cells[2] and synset[2] in wordnet.POS.values():
            self._senses[plain(cells[2]), synset[2]].add(int(synset[1]))
            self._lines.setdefault((synset[2], int(synset[1])), number)

    def check_synsets(self) -> None:
        """Raise InputError if a line names a synset that WordNet lacks. This loads WordNet."""
        for (pos, offset), number in self._lines.items():
            if offset not in wordnet.offsets(pos):
                raise InputError(
                    f"{self.path}:{number}: WordNet 3.0 has no synset {offset:08}-{pos}; mend or "
                    "remove the line, or use a file that is made for that version"
                )

    def has(self, lemma: str, upos: str) -> bool:
        return bool(self._offsets(lemma, upos))

    def _look_up(self, lemma: str, upos: str) -> wordnet.Lemma | None:
        offsets = self._offsets(lemma, upos)
        return wordnet.merged([wordnet.synset_at(wordnet.POS[upos], at) for at in offsets])

    def _offsets(self, lemma: str, upos: str) -> set[int]:
        """Return the synsets of the lemma as it is spelt; or else of it without optional marks."""
        if (pos := wordnet.POS.get(upos)) is None:
            return set()
        lemma = plain(lemma)
        if found := self._senses.get((lemma, pos)) or self._unmarked.get((unmarked(lemma), pos)):
            return found
        stems = korean_stems(lemma, is_verb=upos == "VERB")
        return next(filter(None, (self._senses.get((stem, pos)) for stem in stems)), set())
