"""What a structure is, and the ones that a job may name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.structures.checking import checked_targets
from orthoray.structures.objective import DEPTH, DISTANCE, LABEL, Objective
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.support.errors import InputError

LexicalPairs = Literal["same_pos", "published"]


@dataclass(frozen=True)
class Context:
    """Where a sentence stands, and the job's options that bear on gold targets."""

    split: str
    """`train`, `dev` or `test`; `other` for a lone file that is none of these."""
    index: int
    """The sentence's number in its file, from 0. Sentences that are not used count too."""
    lexical_pairs: LexicalPairs
    wordnet: OpenWordnet | None = None
    """The treebank's own wordnet, where it is not English."""
    file: Path | None = None
    """The file that the sentence is in. One file may be dealt out to several splits."""
    seed: str = ""
    """For a control's random draws: the sentence's place among those that are used."""


@dataclass(frozen=True)
class Structure:
    """A source of gold targets, for `<name>_depth`, `<name>_distance` and `<name>_label`.

    NaN is no target.
    """

    name: str
    depths: Callable[[Sentence, Context], ArrayLike] | None = None
    """One value a word."""
    distances: Callable[[Sentence, Context], ArrayLike] | None = None
    """A symmetric matrix, with 0 or NaN on its diagonal."""
    control: bool = False
    """A control task measures memorisation, so it is also scored on the training split."""
    objection: Callable[[Sequence[Sentence]], str | None] = lambda _: None
    """Why these sentences cannot serve the structure, or None if they can."""
    labels: Callable[[Sentence, Context], Sequence[str | None]] | None = None
    """One class a word, or None for no target."""


_STRUCTURES: dict[str, Structure] = {}


def register_structure(structure: Structure) -> None:
    """Let jobs name the structure's objectives. A later one of the same name replaces it."""
    if not re.fullmatch(r"[a-z][a-z0-9]{0,19}", structure.name):
        raise InputError(
            f"structure {structure.name!r}: use up to 20 lower-case letters and digits as its name"
        )
    _STRUCTURES[structure.name] = structure


def _functions() -> dict[str, Callable[[Sentence, Context], Any]]:
    return {
        Objective(name, readout).name: function
        for name, own in _STRUCTURES.items()
        for readout, function in (
            (DEPTH, own.depths),
            (DISTANCE, own.distances),
            (LABEL, own.labels),
        )
        if function is not None
    }


def objectives() -> list[str]:
    """Return the names of all objectives that a job may ask for."""
    return list(_functions())


def structure_of(objective: str) -> Structure:
    return _STRUCTURES[Objective.named(objective).structure]


def gold_values(
    objective: str,
    sentences: Sequence[Sentence],
    split: str,
    lexical_pairs: LexicalPairs = "same_pos",
    wordnet: OpenWordnet | None = None,
    split_name: str | None = None,
) -> list[NDArray[Any]]:
    """Return each sentence's vector of depths or labels, or its matrix of distances.

    `split_name` is what a structure is told in place of `split`.
    """
    function, readout = _functions()[objective], Objective.named(objective).readout
    values = []
    for place, sentence in enumerate(sentences):
        file, index, _ = sentence.location or (None, place, 0)
        seed = f"{split} {place}"
        context = Context(split_name or split, index, lexical_pairs, wordnet, file, seed)
        values.append(checked_targets(function, objective, readout, sentence, context))
    return values
