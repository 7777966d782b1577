"""A file of the gold cache: one kind of a structure's targets, with an array for each split."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orthoray.support.array_digest import digest_arrays
from orthoray.support.ownership import first_bytes

_FORMAT = "1"
_HEADER = re.compile(rb'\{"__metadata__":\{(("format":"1"|"digest":"[0-9a-f]{16}"),?){2}\}')


def gold_bytes(gold: Mapping[str, NDArray[np.float32]]) -> bytes:
    return save(dict(gold), {"format": _FORMAT, "digest": digest_arrays(gold.values())})


def read_gold(path: Path, splits: Iterable[str]) -> dict[str, NDArray[np.float32]] | None:
    """Return the stored targets, or None if they are absent, damaged or of another format."""
    try:
        with safe_open(path, "numpy") as stored:
            gold = {split: stored.get_tensor(split) for split in splits}
            metadata = stored.metadata()
    except (OSError, SafetensorError, TypeError):
        return None
    is_whole = metadata == {"format": _FORMAT, "digest": digest_arrays(gold.values())}
    return gold if is_whole and all(values.dtype == "f4" for values in gold.values()) else None


def holds_gold(path: Path) -> bool:
    return bool(_HEADER.match(first_bytes(path, 128), 8))
