"""The cache's path, stable names for things, and writing a file whole or not at all."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path
from rich import filesize

from orthoray.support.errors import InputError

AnyPath = str | os.PathLike[str]
PARTIAL_PATTERN = f".partial-{'[0-9a-f]' * 8}-*"
"""The names of files and folders that are still being written."""
# `pathlib` turns the two slashes of an address into one.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.:_-]+:)(?:/+|$)")


def local_path(path: AnyPath, option: str) -> Path:
    """Return the path with `~` expanded, or raise InputError if it is a URL."""
    if scheme := _URL.match(os.fspath(path)):
        address = f"{scheme[1]}//{os.fspath(path)[scheme.end() :]}"
        raise InputError(
            f"{option}: {address} is a URL; give a path on this machine, such as that of a "
            "mounted disk"
        )
    return Path(path).expanduser()


def cache_root() -> Path:
    """Return the folder to which embeddings and downloads are written."""
    chosen = _chosen_cache()
    return chosen if read_only_cache() is None else user_cache_path("orthoray")


def read_only_cache() -> Path | None:
    """Return ORTHORAY_CACHE if it may only be read. New files then go to the usual cache."""
    chosen = _chosen_cache()
    is_read_only = chosen.is_dir() and not os.access(chosen, os.W_OK)
    return chosen if is_read_only and chosen != user_cache_path("orthoray") else None


def _chosen_cache() -> Path:
    chosen = os.environ.get("ORTHORAY_CACHE") or user_cache_path("orthoray")
    return local_path(chosen, "ORTHORAY_CACHE")


def digest(value: object) -> str:
    """Return a stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def slug(text: str) -> str:
    """Return `text` cut down to what is safe in a file name."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:60] or "unnamed"


def size_text(count: float) -> str:
    return filesize.decimal(round(count))


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield an unused hidden path beside `path`, and remove whatever is left there at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all, whatever is there. `GuardedFolder.write` looks first."""
    with scratch_beside(path) as scratch:
        scratch.write_bytes(as_bytes(content))
        scratch.replace(path)
