"""Calling a function that a user may have written, so that a fault in it is named with its line."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from orthoray.support.errors import InputError, first_line


def called(function: Callable[..., Any], *arguments: object, doing: Callable[[], str]) -> Any:
    """Return what the function returns. If it raises or exits, say where, and what it was doing."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise fault_in(function, error, doing()) from error


def fault_in(function: Callable[..., Any], error: BaseException, doing: str) -> InputError:
    """Return an error that names the last line of the function's file that the fault passed."""
    file, line = source_of(function)
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == file), line)
    cause = f"{type(error).__name__}: {first_line(error)}"
    return InputError(f"{file}:{line}: {cause}, {doing}; mend the function")


def source_of(function: Callable[..., Any]) -> tuple[str, int | None]:
    """Return the file and the line of a function, of a partial one, or of an object's call."""
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (repr(function), 0)
