"""Calling a structure's functions, so that a fault in a user's is named with its place."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import MissingHeadsError, Sentence
from orthoray.structures.objective import LABEL, Readout, target_fault
from orthoray.support.errors import InputError
from orthoray.support.user_code import fault_in, source_of

_SHOWN_WORDS = 8


def checked_targets(
    function: Callable[..., Any],
    objective: str,
    readout: Readout,
    sentence: Sentence,
    context: object,
) -> NDArray[Any]:
    """Return the function's targets for a sentence, or raise InputError."""

    def doing() -> str:
        return f"for {objective} of {_described(sentence)}"

    try:
        returned = function(sentence, context)
    except MissingHeadsError:
        raise InputError(
            f"{sentence.location}: HEAD is '_', so the text has no trees, which {objective} reads; "
            "parse it"
        ) from None
    except (Exception, SystemExit) as error:
        raise fault_in(function, error, doing()) from error
    values = _as_array(returned, object if readout == LABEL else np.float32)
    if values is None:
        fault: str | None = "give rows of one length that hold numbers, with NaN for no target"
    else:
        fault = target_fault(readout, values, len(sentence))
    if fault or values is None:
        file, line = source_of(function)
        shown = " ".join(f"{returned!r:.60}".split())
        raise InputError(f"{file}:{line}: returned {shown}, {doing()}; {fault}")
    return values


def _as_array(returned: object, dtype: type) -> NDArray[Any] | None:
    """Return labels or numbers as an array. NumPy alone would read the text "1" as a number."""
    try:
        values = np.asarray(returned, object if dtype is object else None)
        are_numbers = values.dtype.kind in "biuf" or all(
            own is None or isinstance(own, Real) for own in values.flat
        )
        return values.astype(dtype) if dtype is object or are_numbers else None
    except (ValueError, TypeError, RuntimeError, OverflowError):
        return np.empty(0, object) if dtype is object else None


def _described(sentence: Sentence) -> str:
    text = " ".join(sentence.forms[:_SHOWN_WORDS]) + " …" * (len(sentence) > _SHOWN_WORDS)
    if (location := sentence.location) is None:
        return f"the sentence “{text}”"
    return f"sentence {location.number + 1} at {location} (“{text}”)"
