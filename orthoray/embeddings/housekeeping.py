"""Listing the cache of vectors, and pruning it.

The cache may be a folder that also holds a user's files. Only a file whose content shows that
orthoray wrote it is listed or removed.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from orthoray.embeddings.leases import LAYER_FOLDERS, unless_in_use
from orthoray.storage.vector_cache import ENTRY_DESCRIPTION, MODEL_CARD, is_shard
from orthoray.support.files import cache_root, size_text
from orthoray.support.ownership import guarded_cache

_HEX = "[0-9a-f]"
_CARD = {"name": str, "revision": str, "shape": dict[str, object]}
_DESCRIPTION = {"pieces": list[int], "erased": list[int]}


@dataclass(frozen=True)
class Listing:
    folder: Path
    model: str
    """The model's name, by which `prune --model` takes it."""
    options: str
    """Its site, pooling and other options, where those are not the default."""
    sentences: int
    layers: list[int]
    bytes: int
    last_used: datetime

    def __str__(self) -> str:
        layers = ",".join(map(str, self.layers)) or "none"
        return (
            f"{self.model}{self.options}: {self.sentences:,} sentences, layers {layers}, "
            f"{size_text(self.bytes)}, last used {self.last_used:%Y-%m-%d}"
        )


def _is_card(path: Path) -> bool:
    return MODEL_CARD.recognises(path, _CARD)


def _is_description(path: Path) -> bool:
    return ENTRY_DESCRIPTION.recognises(path, _DESCRIPTION)


def _shards(entry: Path) -> list[Path]:
    paths = entry.glob(f"{LAYER_FOLDERS}/[0-9][0-9][0-9][0-9]*.safetensors")
    return [
        path
        for path in paths
        if path.stem.isdecimal()
        and path.parent.name.removeprefix("layer-").isdecimal()
        and guarded_cache().owns(path, is_shard)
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
    card = MODEL_CARD.read(model / "model.json", _CARD) if has_card else None
    description = (
        ENTRY_DESCRIPTION.read(folder / "entry.json", _DESCRIPTION) if has_description else None
    )
    name = card["name"] if card else model.name
    chosen = card["options"] if card else {}
    options = ", ".join(f"{key}: {value!r}" for key, value in chosen.items())
    return Listing(
        folder,
        name + (" (random weights)" if "-random-" in model.name else ""),
        f" [{options}]" if options else "",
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
    with unless_in_use(model.name) as is_free:
        if not is_free:
            return False
        for path in _shards(listing.folder):
            cache.remove(path, is_shard)
        for layer in listing.layers:
            cache.remove_partial(listing.folder / f"layer-{layer:02}")
            cache.remove_if_empty(listing.folder / f"layer-{layer:02}")
        cache.remove(listing.folder / "entry.json", _is_description)
        cache.remove_if_empty(listing.folder)
        if not _entries_of(model):
            cache.remove(model / "model.json", _is_card)
            cache.remove_if_empty(model)
    return True
