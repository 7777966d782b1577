"""Calling a structure's functions, so that a fault in a user's is named with its place."""

import inspect
import traceback
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.structures.objective import LABEL, Readout, target_fault
from orthoray.support.errors import InputError, first_line

_SHOWN_WORDS = 8


def called(function: Callable[..., Any], *arguments: object, doing: Callable[[], str]) -> Any:
    """Return what the function returns. If it raises or exits, say where, and what it was doing."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        file, line = _source(function)
        frames = traceback.extract_tb(error.__traceback__)
        line = next((own.lineno for own in reversed(frames) if own.filename == file), line)
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{file}:{line}: {cause}, {doing()}; mend the function") from error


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

    returned = called(function, sentence, context, doing=doing)
    values = _as_array(returned, object if readout == LABEL else np.float32)
    if values is None:
        fault: str | None = "give rows of one length that hold numbers, with NaN for no target"
    else:
        fault = target_fault(readout, values, len(sentence))
    if fault or values is None:
        file, line = _source(function)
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


def _source(function: Callable[..., Any]) -> tuple[str, int | None]:
    """Return the file and the line of a function, of a partial one, or of an object's call."""
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (repr(function), 0)


def _described(sentence: Sentence) -> str:
    text = " ".join(sentence.forms[:_SHOWN_WORDS]) + " …" * (len(sentence) > _SHOWN_WORDS)
    if (location := sentence.location) is None:
        return f"the sentence “{text}”"
    return f"sentence {location.number + 1} at {location.file}:{location.line} (“{text}”)"
