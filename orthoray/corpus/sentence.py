"""A sentence with its dependency tree."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MAX_WORDS = 2000
"""The longest sentence accepted. Its distance matrix has four million entries."""
_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()
)
_PUNCTUATION_TAGS = frozenset(["PUNCT", ",", ".", ":", "``", "''", "-LRB-", "-RRB-"])
"""The universal tag, and the Penn Treebank's."""
_PUNCTUATION_RELATIONS = ("punct", "p")


class Location(NamedTuple):
    """Where a sentence was read from."""

    file: Path
    number: int
    """Its number among the file's sentences, from 0."""
    line: int
    """The line of its first word."""


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence's syntactic words with their tree.

    Multiword ranges and empty nodes are not words.
    """

    forms: tuple[str, ...]
    lemmas: tuple[str, ...]
    upos: tuple[str, ...]
    heads: tuple[int, ...]
    """The index of each word's head, from 0; the root has -1."""
    relations: tuple[str, ...] = ()
    """Each word's DEPREL."""
    features: tuple[str, ...] = ()
    """Each word's FEATS, as in `Case=Nom|Number=Sing`; `_` for none."""
    location: Location | None = field(default=None, compare=False, repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.forms)

    @property
    def has_universal_tags(self) -> bool:
        return _UNIVERSAL_TAGS.issuperset(self.upos)

    @property
    def punctuation(self) -> list[bool]:
        """Whether each word is punctuation.

        Where the UPOS column holds other tags or none, a Penn tag or the relation says so too.
        """
        if self.has_universal_tags:
            return [tag == "PUNCT" for tag in self.upos]
        return [
            tag in _PUNCTUATION_TAGS or relation in _PUNCTUATION_RELATIONS
            for tag, relation in zip(self.upos, self.universal_relations, strict=True)
        ]

    @property
    def universal_relations(self) -> list[str | None]:
        """Each word's relation without its subtype, or None where the treebank has none.

        A subtype follows a colon, or an @ as in SUD's `subj@expl`.
        """
        names = (
            name.partition(":")[0].partition("@")[0].lower()
            for name in self.relations or "_" * len(self)
        )
        return [
            None if name in ("", "_") else name if head >= 0 else "root"
            for name, head in zip(names, self.heads, strict=True)
        ]
