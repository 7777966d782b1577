"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches

from orthoray.support.credentials import masked, masked_addresses


class _MaskedError(Exception):
    """An error whose message may quote an address, and never shows the password in it."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(masked_addresses(a) if isinstance(a, str) else a for a in arguments))


class InputError(_MaskedError, ValueError):
    """The input is bad. The message says where, and how to fix it. The program exits with 2."""


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `what`, and offer the nearest one, or else all of them."""
    by_case = {choice.lower(): choice for choice in known}
    if nearest := get_close_matches(str(name).lower(), by_case, n=1):
        return f"unknown {what} {name!r}; did you mean {by_case[nearest[0]]!r}?"
    return f"unknown {what} {name!r}; choose from {', '.join(by_case.values())}"


def first_line(error: BaseException) -> str:
    """Return a library's exception without credentials, short enough to quote in a message."""
    lines = masked(str(error)).strip().splitlines()
    return lines[0] if lines else type(error).__name__


class RunError(_MaskedError, RuntimeError):
    """The run could not go on. What had finished is kept, and the program exits with 1."""
