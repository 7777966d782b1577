"""The ways in which a job file's values may be written."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Discriminator

from orthoray.support.errors import unknown

MAX_TRIALS = 100_000
RANGE = re.compile(r"([0-9]{1,10}) ?(?:-|–|\.\.) ?([0-9]{1,10})")


def as_list(value: object) -> object:
    """Let a single value stand for a list of itself."""
    return value if isinstance(value, list | tuple) else [value]


def with_ranges(value: object) -> object:
    """Return a value or a list as a list, in which a range such as 0-12 is spelt out."""
    items: list[object] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if not (isinstance(item, str) and (ends := RANGE.fullmatch(item))):
            items.append(item)
        elif not 0 <= int(ends[2]) - int(ends[1]) < MAX_TRIALS - len(items):
            raise ValueError(f"{item} is empty or too long; give a range such as 0-12")
        else:
            items += range(int(ends[1]), int(ends[2]) + 1)
    return items


def no_decimal_comma(value: object) -> object:
    """Refuse the 005 of [0,005], which would be read as the two values 0 and 5."""
    if isinstance(value, str) and re.fullmatch(r"0[0-9]+", value):
        raise ValueError(f"{value} seems to follow a decimal comma; write 0.{value}")
    return value


def unique(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuse a list that is empty, or that has a value twice."""
    if not values:
        raise ValueError("the list is empty; give a value, or remove the key")
    if len(set(values)) < len(values):
        raise ValueError("the list has a value twice; keep one")
    return values


def one_of(what: str, known: Callable[[], Iterable[str]]) -> BeforeValidator:
    """Accept the known names. They are asked for at each check, since plugins add to them."""

    def check(value: object) -> object:
        if not isinstance(value, str) or value not in known():
            raise ValueError(unknown(what, value if isinstance(value, str) else "…", known()))
        return value

    return BeforeValidator(check)


def named(what: str, choices: object) -> BeforeValidator:
    """Accept the values of a `Literal` type, and suggest the nearest for any other."""
    literal = get_args(choices)[0] if get_origin(choices) is Annotated else choices
    return one_of(what, lambda: get_args(literal))


def tagged(**tags: type | tuple[type, ...]) -> Discriminator:
    """Choose a union's member by the value's type, so that an error speaks of that member alone."""
    return Discriminator(
        lambda value: next(f"<{tag}>" for tag, kind in tags.items() if isinstance(value, kind))
    )


LIST = (BeforeValidator(as_list), AfterValidator(unique))
"""For a key that takes one value or a list."""
NUMBERS = (BeforeValidator(with_ranges), AfterValidator(unique))
"""For a key that takes whole numbers, which may be written as ranges."""
