"""A saved probe's probe.json. It is read without torch, so that planning can check a probe."""

from pathlib import Path
from typing import Any

from orthoray.probes.settings import Origin, Settings
from orthoray.support.documents import is_document, read_json

FORMAT = 2
"""Format 2 may have labels, or several rotations. A probe with neither is stored as format 1."""
_TYPES = {
    "settings": Settings,
    "unit": float,
    "origin": Origin,
    "curves": dict[str, list[float]],
    "sha256": str,
}


def is_card(path: Path) -> bool:
    return is_document(path, FORMAT, _TYPES)


def read_card(folder: Path) -> Any:
    """Return the content of probe.json, or None if it is missing or damaged."""
    return read_json(folder / "probe.json", FORMAT, _TYPES)
