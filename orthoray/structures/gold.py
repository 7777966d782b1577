"""Calling a structure's functions and checking what they return. A fault is named with its line."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import MissingHeadsError, Sentence
from orthoray.readouts.targets import TargetKind, target_fault
from orthoray.structures.needs import lack_of_heads
from orthoray.structures.objective import readout_of
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import structure_of
from orthoray.structures.structure import Context, LexicalPairs
from orthoray.support.errors import InputError
from orthoray.support.user_code import fault_in, source_of

_SHOWN_WORDS = 8


class SplitContext(NamedTuple):
    """What the contexts of all the sentences of a split share."""

    split: str
    lexical_pairs: LexicalPairs = "same_pos"
    wordnet: OpenWordnet | None = None
    told_split: str | None = None
    """The name that structures are told, for a lone file that is scored as a test split."""
    summary: Any = None

    def of(self, sentence: Sentence, number: int) -> Context:
        """Return the context of the sentence that has this number among those in use."""
        file, index, _ = sentence.location or (None, number, 0)
        return Context(
            self.told_split or self.split,
            index,
            self.lexical_pairs,
            self.wordnet,
            file,
            seed=f"{self.split} {number}",
            summary=self.summary,
        )


def gold_values(
    objective: str, sentences: Sequence[Sentence], shared: SplitContext
) -> list[NDArray[Any]]:
    """Return each sentence's vector of depths, labels or heads, or its matrix of distances."""
    kind = readout_of(objective).targets
    function = getattr(structure_of(objective), kind)
    return checked_values(function, kind, sentences, shared, purpose=objective)


def checked_values(
    function: Callable[..., Any],
    kind: TargetKind,
    sentences: Sequence[Sentence],
    shared: SplitContext,
    purpose: str,
) -> list[NDArray[Any]]:
    """Return what a function gives for each sentence. `purpose` says in an error what it is for."""
    return [
        _checked(function, kind, sentence, shared.of(sentence, number), purpose)
        for number, sentence in enumerate(sentences)
    ]


def _checked(
    function: Callable[..., Any],
    kind: TargetKind,
    sentence: Sentence,
    context: Context,
    purpose: str,
) -> NDArray[Any]:
    try:
        returned = function(sentence, context)
        values = _as_array(returned, object if kind == "labels" else np.float32)
    except MissingHeadsError:
        cause = lack_of_heads(sentence)
        raise InputError(f"{cause}; {purpose} reads the heads, so use a parsed file") from None
    except (Exception, SystemExit) as error:
        raise fault_in(function, error, f"for {purpose} of {_described(sentence)}") from error
    if values is None:
        fault = "give rows of one length that hold numbers, with NaN for no target"
    elif not (fault := target_fault(kind, values, len(sentence)) or ""):
        return values
    file, line = source_of(function)
    shown = " ".join(f"{returned!r:.60}".split())
    doing = f"for {purpose} of {_described(sentence)}"
    raise InputError(f"{file}:{line}: returned {shown}, {doing}; {fault}")


def _as_array(returned: object, dtype: type) -> NDArray[Any] | None:
    """Return labels or numbers as an array. NumPy alone would read the text "1" as a number."""
    try:
        values = np.asarray(returned, object if dtype is object else None)
        are_numbers = values.dtype.kind in "biuf" or all(
            value is None or isinstance(value, Real) for value in values.flat
        )
        return values.astype(dtype) if dtype is object or are_numbers else None
    except MissingHeadsError:
        raise
    except (ValueError, TypeError, RuntimeError, OverflowError):
        return np.empty(0, object) if dtype is object else None


def _described(sentence: Sentence) -> str:
    text = " ".join(sentence.forms[:_SHOWN_WORDS]) + " …" * (len(sentence) > _SHOWN_WORDS)
    if (location := sentence.location) is None:
        return f"the sentence “{text}”"
    return f"sentence {location.number + 1} at {location} (“{text}”)"
