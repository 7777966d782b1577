"""The files of the cache of word vectors: a model's card, an entry's description, and shards."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from xxhash import xxh3_128

from orthoray.storage.documents import Document, DocumentKind, unchanged
from orthoray.support.ownership import first_bytes

_SHARD_HEADER = re.compile(
    rb'\{("__metadata__":\{"checksum":"[0-9a-f]{32}"\},)?"vectors":\{"dtype":"F(16|32)"'
)


def _card_with_sites(card: Document, _: Path) -> Document:
    """Format 3 says whether a model has attention and MLP sites, and names its options.

    A card of format 1 had no `setup`, and neither kind had `corrected` before the model was tried.
    """
    unmeasured: Document = {"languages": [], "vocabulary": None, "setup": ""}
    untried: Document = {"corrected": None, "weights": ""}
    return unmeasured | untried | card | {"has_sites": False, "options": {}}


def _description_with_shared_pieces(description: Document, _: Path) -> Document:
    """Format 3 counts the words that share pieces, which none did before.

    Format 1 cut words by transformers' tokenizer class and not by the model's tokenizer file, so
    its counts may be wrong. It named no unknown words.
    """
    zeros = [0] * len(description["pieces"])
    added = {"unknown": zeros, "unknown_examples": [], "straddled": zeros, "uncut": zeros}
    return added | description | {"is_reliable": "unknown_examples" in description}


MODEL_CARD = DocumentKind(upgrades=[unchanged, _card_with_sites])
ENTRY_DESCRIPTION = DocumentKind(upgrades=[unchanged, _description_with_shared_pieces])


def shard_content(vectors: NDArray[np.floating], address: str) -> bytes:
    """Return a shard's file. Its checksum covers `address`, so that a moved file is noticed."""
    return save({"vectors": vectors}, _metadata(vectors, address))


def read_shard(path: Path, address: str) -> NDArray[np.floating] | None:
    """Return a shard's vectors, or None if the file is missing or damaged.

    Format 1 had no checksum. Before format 2, a model that overflowed left infinities, which only
    single precision was ever stored with.
    """
    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        vectors: NDArray[np.floating] = file.get_tensor("vectors")
        is_finite = vectors.dtype == np.half or np.isfinite(vectors).all()
        if is_finite and file.metadata() in (None, _metadata(vectors, address)):
            return vectors
    return None


def shard_type(path: Path, words: int, width: int) -> str | None:
    """Return "F16" or "F32" if the file is a whole shard of this shape, without reading it."""
    # Opening compares the header with the file's length, so a file that was cut is noticed.
    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        vectors = file.get_slice("vectors")
        if vectors.get_shape() == [words, width] and vectors.get_dtype() in ("F16", "F32"):
            return str(vectors.get_dtype())
    return None


def is_shard(path: Path) -> bool:
    """Return whether the file starts as a shard does. One that was cut short still does."""
    return bool(_SHARD_HEADER.match(first_bytes(path, 128), 8))


def _metadata(vectors: NDArray[np.floating], address: str) -> dict[str, str]:
    checksum = xxh3_128(address.encode())
    checksum.update(np.ascontiguousarray(vectors).data)
    return {"checksum": checksum.hexdigest()}
