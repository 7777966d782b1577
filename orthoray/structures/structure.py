"""What a structure is: the functions that give a sentence's gold targets, and how to judge them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.structures.open_wordnet import OpenWordnet

LexicalPairs = Literal["same_pos", "published"]
TreeKind = Literal["edges", "brackets"]


@dataclass(frozen=True)
class Context:
    """Where a sentence stands, and those options of the job that bear on gold targets."""

    split: str
    """`train`, `dev` or `test`. A lone file that is none of these is `other`."""
    index: int
    """The sentence's number in its file, from 0. Sentences that are not used count too."""
    lexical_pairs: LexicalPairs
    """The job's option of that name."""
    wordnet: OpenWordnet | None = None
    """The treebank's wordnet, if the job names one in place of the English WordNet."""
    file: Path | None = None
    """The file that the sentence is in. One file may be dealt out to several splits."""
    seed: str = ""
    """A string that differs for each sentence in use, to seed a control's random draws."""
    summary: Any = None
    """What the structure's `summarise` made of the training split."""


NumberFunction = Callable[[Sentence, Context], ArrayLike]
LabelFunction = Callable[[Sentence, Context], Sequence[str | None]]


@dataclass(frozen=True)
class Baseline:
    """A guess at a structure's targets that needs no model. It is scored as a probe is."""

    name: str
    """Its name in baselines.csv, in lower-case letters, digits and underscores."""
    depths: NumberFunction | None = None
    """A function that gives one guess for each word."""
    distances: NumberFunction | None = None
    """A function that gives a symmetric matrix of guesses."""
    _: KW_ONLY
    gives_brackets: bool = True
    """False if the guesses imply no phrases, so that no bracket scores are taken of them."""


def positions(sentence: Sentence, _: Context | None = None) -> NDArray[np.int64]:
    """Return each word's position in the text, from 0. A graph may list its nodes in any order."""
    if not sentence.is_marked_text:
        return np.arange(len(sentence))
    in_order = {span: position for position, span in enumerate(sorted(set(sentence.spans)))}
    return np.array([in_order[span] for span in sentence.spans])


def position_gaps(sentence: Sentence, _: Context | None = None) -> NDArray[np.int64]:
    in_text = positions(sentence)
    return np.abs(in_text[:, None] - in_text)


WORD_ORDER = Baseline("word_order", positions, position_gaps, gives_brackets=False)


@dataclass(frozen=True)
class Structure:
    """A source of gold targets. Each of its functions takes a `Sentence` and a `Context`.

    With `depths` a job can name the objective `<name>_depth`, with `distances` it can name
    `<name>_distance`, and so on for every readout that takes such targets.
    """

    name: str
    """Up to 20 lower-case letters and digits."""
    depths: NumberFunction | None = None
    """A function that gives a number for each word, or NaN for no target."""
    distances: NumberFunction | None = None
    """A function that gives a symmetric matrix, with 0 or NaN on its diagonal. NaN is no target."""
    control: bool = False
    """A control task measures memorisation, so it is also scored on the training split."""
    objection: Callable[[Sequence[Sentence]], str | None] = lambda _: None
    """A function that says why a split's sentences cannot serve the structure, or returns None."""
    labels: LabelFunction | None = None
    """A function that gives a string for each word, or None for no target."""
    _: KW_ONLY
    heads: NumberFunction | None = None
    """A function that gives the index of each word's head, from 0. A root has -1, and a word with
    no single head has NaN. With heads, trees are scored with their direction too, and `labels` are
    taken for the labels of the edges."""
    needs: Sequence[str] = ()
    """The fields of `Sentence` that it cannot do without, such as "misc", and "wordnet" if it reads
    one. A treebank that lacks one is refused before the work."""
    tree: TreeKind | Literal["auto"] | None = "auto"
    """How predicted distances are decoded and scored. With "edges", the distances count the edges
    of a tree over the words, and a spanning tree gives UUAS. With "brackets", a distance is the
    height of the lowest phrase that holds both words, and joining neighbours gives bracket F1.
    "auto" is "edges" if every sentence's distances are those of a tree, and otherwise None."""
    recall_by: LabelFunction | None = None
    """A function that gives the names by which a tree's recall is broken down: for each word, that
    of the edge to its head, or that of the lowest phrase that holds it and the next word."""
    baselines: Sequence[Baseline] = (WORD_ORDER,)
    """The guesses that depths and distances are compared with. Labels are compared with each
    form's commonest label."""
    summarise: Callable[[Sequence[Sentence]], Any] | None = None
    """A function of the training sentences, whose result the other functions get as
    `Context.summary`. A probe stores it, so it must be something that JSON can hold."""

    def __post_init__(self) -> None:
        for name in ("needs", "baselines"):  # As tuples, they leave a structure hashable.
            if isinstance(getattr(self, name), list):
                object.__setattr__(self, name, tuple(getattr(self, name)))
