"""The names that a job gives its models and treebanks, by which tables show them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

_RESERVED = ("each", "all", "own", "all_but_one", "word_order", "commonest_label")
_JOINERS = "\u200c\u200d"


def _is_mark(character: str) -> bool:
    """Return whether this is part of a word but no letter, as Hindi's and Tamil's vowel signs."""
    return unicodedata.category(character) in ("Mn", "Mc") or character in _JOINERS


def valid_name(others: str) -> AfterValidator:
    """Accept a name that is safe in tables and file names. `others` are further signs to allow."""

    def check(name: str) -> str:
        letters = name[:1] + "".join("a" if _is_mark(sign) else sign for sign in name[1:])
        if not re.fullmatch(rf"\w(?:[\w .@{others}-]{{0,98}}[\w.])?", letters) or name in _RESERVED:
            raise ValueError(
                f"{name!r} cannot be a name; use letters, digits, spaces and `.@_-`, and none of "
                f"the words {', '.join(_RESERVED)}"
            )
        return name

    return AfterValidator(check)


Name = Annotated[str, valid_name("")]


def as_name(text: str) -> str:
    """Return the nearest valid name to a text, such as a folder's name."""
    text = unicodedata.normalize("NFC", text)
    marks = "".join(filter(_is_mark, text))
    name = re.sub(rf"[^\w .@{marks}-]+", "-", text).lstrip(f" .@-{marks}").rstrip(" .@-")
    name = name[:100].rstrip(" @-") or "unnamed"
    return f"{name}_" if name in _RESERVED else name


def keyed_by_name(name_of: Callable[[Any], str]) -> BeforeValidator:
    """Let a list stand for a mapping in which each item has the name that `name_of` gives it."""

    def keyed(value: object) -> object:
        if isinstance(value, dict) or value is None:
            return value
        items = value if isinstance(value, list | tuple) else [value]
        names = list(map(name_of, items))
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise ValueError(f"two would be named {name}; name them yourself, as `NAME: VALUE`")
        return dict(zip(names, items, strict=True))

    return BeforeValidator(keyed)
