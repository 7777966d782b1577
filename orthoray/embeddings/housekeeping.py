"""Sharing the cache between runs, listing it and pruning it.

The cache may be a folder that also holds a user's files. Only a file whose content shows that
orthoray wrote it is listed or removed.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from orthoray.embeddings.cache import FORMAT
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import VectorSource
from orthoray.support.documents import is_document, read_json
from orthoray.support.files import cache_root, size_text
from orthoray.support.ownership import by_name, first_bytes, guarded_cache
from orthoray.support.progress import say

_HEX = "[0-9a-f]"
_CARD = {"name": str, "revision": str, "shape": dict[str, object]}
_DESCRIPTION = {"pieces": list[int], "erased": list[int]}
_LAYERS = "layer-[0-9][0-9]*"
_SHARD_HEADER = re.compile(
    rb'\{("__metadata__":\{"checksum":"[0-9a-f]{32}"\},)?"vectors":\{"dtype":"F(16|32)"'
)


@dataclass(frozen=True)
class Listing:
    folder: Path
    model: str
    sentences: int
    layers: list[int]
    bytes: int
    last_used: datetime

    def __str__(self) -> str:
        layers = ",".join(map(str, self.layers)) or "none"
        return (
            f"{self.model}: {self.sentences:,} sentences, layers {layers}, "
            f"{size_text(self.bytes)}, last used {self.last_used:%Y-%m-%d}"
        )


def _lock(name: str) -> FileLock:
    return guarded_cache().lock(cache_root() / "locks" / name)


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def in_use(model: VectorSource) -> Iterator[None]:
    """Keep `prune` away from the model's entries. Any number of runs may do so at once."""
    name = f"{model.key}.{uuid.uuid4().hex}.lease"
    lease = _lock(name)
    with _lock("prune"):
        lease.acquire()
    try:
        yield
    finally:
        lease.release()
        guarded_cache().remove(cache_root() / "locks" / name, by_name)


@contextmanager
def extraction_lock(model: CachedModel) -> Iterator[None]:
    """Hold the model's lock on extraction.

    One run at a time extracts with a model, so that no shard is made twice.
    """
    lock = _lock(f"{model.key}.extraction")
    if _is_held(lock):
        say(f"Waiting for another run that is extracting with {model.label}.")
    with lock:
        for layer in model.folder.glob(f"*/{_LAYERS}"):
            guarded_cache().remove_partial(layer)
        yield


def _is_card(path: Path) -> bool:
    return is_document(path, FORMAT, _CARD)


def _is_description(path: Path) -> bool:
    return is_document(path, FORMAT, _DESCRIPTION)


def _is_shard(path: Path) -> bool:
    """Return whether the file starts as a shard does. One that was cut short still does."""
    return bool(_SHARD_HEADER.match(first_bytes(path, 128), 8))


def _shards(entry: Path) -> list[Path]:
    paths = entry.glob(f"{_LAYERS}/[0-9][0-9][0-9][0-9]*.safetensors")
    return [
        path
        for path in paths
        if path.stem.isdecimal()
        and path.parent.name.removeprefix("layer-").isdecimal()
        and guarded_cache().owns(path, _is_shard)
    ]


def _listing(folder: Path) -> Listing | None:
    """Return what a folder holds of an entry, or None if it holds nothing of one."""
    cache = guarded_cache()
    model = folder.parent
    has_card = cache.owns(model / "model.json", _is_card)
    has_description = cache.owns(folder / "entry.json", _is_description)
    shards = _shards(folder)
    if not has_description and not (has_card and shards):
        return None
    card = read_json(model / "model.json", FORMAT, _CARD) if has_card else None
    description = (
        read_json(folder / "entry.json", FORMAT, _DESCRIPTION) if has_description else None
    )
    name = card["name"] if card else model.name
    return Listing(
        folder,
        name + (" (random weights)" if "-random-" in model.name else ""),
        len(description["pieces"]) if description else 0,
        sorted({int(path.parent.name.removeprefix("layer-")) for path in shards}),
        sum(path.stat().st_size for path in shards),
        datetime.fromtimestamp(folder.stat().st_mtime),
    )


def _entries_of(model: Path) -> list[Listing]:
    listings = map(_listing, sorted(model.glob(f"{_HEX * 16}/")))
    return [listing for listing in listings if listing is not None]


def list_entries() -> list[Listing]:
    models = sorted(cache_root().glob("embeddings/*/"))
    return [listing for model in models for listing in _entries_of(model)]


def prune(listing: Listing) -> bool:
    """Remove an entry's files, unless a run is using its model. Other files among them stay."""
    cache = guarded_cache()
    model = listing.folder.parent
    with _lock("prune"):
        if _is_leased(model.name):
            return False
        for path in _shards(listing.folder):
            cache.remove(path, _is_shard)
        for layer in listing.layers:
            cache.remove_partial(listing.folder / f"layer-{layer:02}")
            cache.remove_if_empty(listing.folder / f"layer-{layer:02}")
        cache.remove(listing.folder / "entry.json", _is_description)
        cache.remove_if_empty(listing.folder)
        if not _entries_of(model):
            cache.remove(model / "model.json", _is_card)
            cache.remove_if_empty(model)
    return True


def _is_leased(key: str) -> bool:
    """Return whether a run is using a model. The leases of runs that were killed are removed."""
    cache = guarded_cache()
    for lease in cache_root().glob(f"locks/{key}.{_HEX * 32}.lease"):
        if cache.owns(lease, by_name):
            if _is_held(cache.lock(lease)):
                return True
            cache.remove(lease, by_name)
    return False
