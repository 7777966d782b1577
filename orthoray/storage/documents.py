"""Stored JSON documents. Each has a `format` number, and a `checksum` of all its other content."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from orthoray.support.errors import InputError
from orthoray.support.files import digest

Document = dict[str, Any]
Types = Mapping[str, object]
"""The keys that a document must have, each with the type of its value."""
Upgrade = Callable[[Document, Path], Document | None]
"""Takes a document and its path, and returns it in the next format, or None if it is of no use."""

_SIGNS_OF_DAMAGE = ValueError, LookupError, TypeError, AttributeError, RecursionError


def unchanged(document: Document, _: Path) -> Document:
    """Upgrade a document to a format that only allows more than its own did."""
    return document


@dataclass(frozen=True)
class DocumentKind:
    """A kind of JSON file, such as a probe's card. To raise its format, append an upgrade."""

    upgrades: Sequence[Upgrade] = ()
    """The first turns format 1 into format 2, the second turns that into format 3, and so on."""

    @property
    def _newest_format(self) -> int:
        return len(self.upgrades) + 1

    def text(self, content: Mapping[str, object]) -> str:
        """Return the content as it is stored: in the newest format, and with its checksum."""
        return with_checksum({"format": self._newest_format, **content})

    def read(self, path: Path, types: Types) -> Any:
        """Return a file's content in today's form, or None if the file is missing or damaged.

        The content has neither `format` nor `checksum`. If the file has no checksum, its content
        is checked against `types` instead. A file from a newer orthoray raises InputError.
        """
        if not path.is_file():  # A link to a device would be read for ever.
            return None
        try:
            document = json.loads(path.read_bytes())
            checksum = document.pop("checksum", None)
            if checksum not in (None, digest(document)):
                return None
            stored_format = document.pop("format")
            if stored_format <= self._newest_format:
                content = self._upgraded(document, stored_format, path)
                if content is not None and checksum is None:
                    _check_types(content, types)
                return content
        except (FileNotFoundError, *_SIGNS_OF_DAMAGE):
            return None
        raise newer_format_error(path, stored_format, self._newest_format)

    def recognises(self, path: Path, types: Types) -> bool:
        """Return whether the file is a whole document with these keys, in a known format."""
        try:
            content = self.read(path, types)
        except InputError:
            return False
        return content is not None and types.keys() <= content.keys()

    def _upgraded(self, document: Document, stored_format: int, path: Path) -> Document | None:
        if stored_format < 1:
            return None
        for upgrade in self.upgrades[stored_format - 1 :]:
            upgraded = upgrade(document, path)
            if upgraded is None:
                return None
            document = upgraded
        return document


def newer_format_error(path: Path, stored_format: int, newest_format: int) -> InputError:
    return InputError(
        f"{path}: has format {stored_format}, and this orthoray reads up to {newest_format}; "
        "upgrade orthoray"
    )


def with_checksum(document: Mapping[str, object]) -> str:
    """Return a document, which includes its `format`, as JSON text that ends in its checksum."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    content["checksum"] = digest(content)
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _check_types(content: Document, types: Types) -> None:
    for key, kind in types.items():
        _validator(kind).validate_python(content[key])


@cache
def _validator(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
