"""A sentence: its words, and all that its file says about them."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import NamedTuple, NoReturn

from orthoray.corpus.written_text import Multiword, Span, WrittenText, written_text
from orthoray.support.errors import InputError

MAX_WORDS = 2000
"""The longest sentence accepted. Its distance matrix has four million entries."""
_UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ CONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()
)
_PUNCTUATION_TAGS = frozenset(["PUNCT", ",", ".", ":", "``", "''", "-LRB-", "-RRB-"])
"""The universal tag, and the Penn Treebank's."""
_PUNCTUATION_RELATIONS = ("punct", "p")
WORD_COLUMNS = ("lemmas", "upos", "relations", "features", "xpos", "deps", "misc")
"""The fields of a sentence that hold a string for each word, beside `forms`."""


class Location(NamedTuple):
    """Where a sentence was read from."""

    file: Path
    number: int
    """Its number among the file's sentences, from 0."""
    line: int
    """The line of its first word, or 0 if its reader keeps no lines."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


class Phrase(NamedTuple):
    """A constituent. It holds the words from `start` up to, but without, `end`."""

    start: int
    end: int
    labels: tuple[str, ...]
    """Its label, such as NP. A collapsed unary chain has several, the highest first."""


class Edge(NamedTuple):
    """An edge of a graph, between two nodes that are numbered from 0."""

    parent: int
    child: int
    label: str | None = None


class MissingHeadsError(InputError):
    """Something has read the heads of a sentence that has none."""


class _NoHeads(Sequence[int]):
    """Stands for the heads of a sentence without a tree.

    Reading it raises an error. So a structure that needs heads is refused, and never gets targets
    that are made up, while one that does not need them has nothing to declare.
    """

    def _refuse(self) -> NoReturn:
        raise MissingHeadsError("the sentence has no heads")

    def __getitem__(self, index: object) -> NoReturn:
        self._refuse()

    def __iter__(self) -> Iterator[int]:
        self._refuse()

    def __len__(self) -> int:
        self._refuse()

    def __array__(self, *_: object, **__: object) -> NoReturn:
        self._refuse()

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "NO_HEADS"

    def __reduce__(self) -> str:
        return "NO_HEADS"  # A copy is the same object, so copies of a sentence are equal.


NO_HEADS = _NoHeads()


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence of a treebank, with a value for each word in each of CoNLL-U's columns.

    The words are the syntactic ones: multiword tokens and empty nodes are not among them. A column
    that the file lacks holds `_` for each word. The words of a graph are its nodes.
    """

    forms: tuple[str, ...]
    """Each word's FORM."""
    lemmas: tuple[str, ...] = ()
    """Each word's LEMMA."""
    upos: tuple[str, ...] = ()
    """Each word's UPOS."""
    heads: Sequence[int] = NO_HEADS
    """The index of each word's head. Indices count from 0, and the root's head is -1, so each is
    one less than HEAD. Reading them raises InputError if the sentence has no dependency tree."""
    relations: tuple[str, ...] = ()
    """Each word's DEPREL."""
    features: tuple[str, ...] = ()
    """Each word's FEATS, as in `Case=Nom|Number=Sing`."""
    _: KW_ONLY
    xpos: tuple[str, ...] = ()
    """Each word's XPOS, or its tag in a bracket file."""
    deps: tuple[str, ...] = ()
    """Each word's DEPS, as the file has it."""
    misc: tuple[str, ...] = ()
    """Each word's MISC, as in `Entity=(1-person)|SpaceAfter=No`."""
    id: str = field(default="", compare=False)
    """The sentence's `# sent_id`, or a graph's `id`. It is empty if there is none."""
    text: str = ""
    """The sentence's `# text`, or a graph's text. It is empty if there is none."""
    comments: tuple[str, ...] = field(default=(), compare=False)
    """The comment lines above the sentence, each with its `#`."""
    multiwords: tuple[Multiword, ...] = ()
    """The tokens that stand for several words, such as French `du` for `de` and `le`."""
    phrases: tuple[Phrase, ...] | None = None
    """The constituents, each before those inside it, or None if the sentence has no brackets."""
    spans: tuple[Span, ...] = ()
    """Of a graph, each node's characters in `text`, with the end excluded."""
    edges: tuple[Edge, ...] | None = None
    """A graph's edges, or None if the sentence is no graph."""
    location: Location | None = field(default=None, compare=False, repr=False)
    """The file, number and line that it was read from."""

    def __post_init__(self) -> None:
        # A reader may give lists, and may leave columns out.
        object.__setattr__(self, "forms", tuple(self.forms))
        blank = ("_",) * len(self)
        for name in WORD_COLUMNS:
            object.__setattr__(self, name, tuple(getattr(self, name)) or blank)
        if self.heads is not NO_HEADS:
            heads = () if self.heads is None else tuple(self.heads)
            object.__setattr__(self, "heads", heads or NO_HEADS)

    def __len__(self) -> int:
        return len(self.forms)

    @property
    def has_heads(self) -> bool:
        """Whether the sentence has a dependency tree, so that `heads` may be read."""
        return self.heads is not NO_HEADS

    @property
    def is_marked_text(self) -> bool:
        """Whether the words are marked spans of `text`, which a model must read whole."""
        return bool(self.spans)

    def written(self) -> WrittenText:
        """Return the text as it is written, with each word's span of characters in it.

        Words such as `did` and `n't` get their parts of the token `didn't`. Words that do not
        spell their token, such as French `de` and `le`, each get the whole of `du`.
        """
        if self.is_marked_text:
            return WrittenText(self.text, self.spans)
        return written_text(self.forms, self.misc, self.multiwords, self.text)

    @property
    def identity(self) -> tuple[str, ...]:
        """What a sentence shares with its repeats: its words, or a graph's text and spans."""
        if self.is_marked_text:
            return (self.text, *(f"{start}:{end}" for start, end in self.spans))
        return self.forms

    @property
    def has_universal_tags(self) -> bool:
        """Whether every word's UPOS is a tag of Universal Dependencies."""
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
        names = [name.partition(":")[0].partition("@")[0].lower() for name in self.relations]
        if self.has_heads and -1 in self.heads:
            root = self.heads.index(-1)
            if names[root] not in ("", "_"):
                names[root] = "root"
        return [None if name in ("", "_") else name for name in names]
