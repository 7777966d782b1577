"""Stored JSON documents. Each has a `format` number, and a `checksum` of all its other content."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from orthoray.support.errors import InputError
from orthoray.support.files import digest


def json_text(document: Mapping[str, object]) -> str:
    """Return the document as it is stored, with its checksum."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    content["checksum"] = digest(content)
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path, newest_format: int, types: Mapping[str, object]) -> Any:
    """Return a stored document, or None if it is missing or damaged. A newer format is refused.

    A document without a checksum is held against `types`, the type under each key that it needs.
    """
    if not path.is_file():  # A link to a device would be read for ever.
        return None
    try:
        document = json.loads(path.read_bytes())
        checksum = document.pop("checksum", None)
        if checksum not in (None, digest(document)):
            return None
        if document["format"] <= newest_format:
            for key, kind in types.items() if checksum is None else ():
                _validator(kind).validate_python(document[key])
            return document
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    raise InputError(
        f"{path}: has format {document['format']}, and this orthoray reads up to "
        f"{newest_format}; upgrade orthoray"
    )


def is_document(path: Path, newest_format: int, types: Mapping[str, object]) -> bool:
    """Return whether the file is a whole document with these keys, in a format that is known."""
    try:
        document = read_json(path, newest_format, types)
    except InputError:
        return False
    return document is not None and types.keys() <= document.keys()


@cache
def _validator(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
