"""A name for the content of arrays."""

import hashlib
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray


def digest_arrays(arrays: Iterable[NDArray[Any]]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.data)
    return total.hexdigest()[:16]
