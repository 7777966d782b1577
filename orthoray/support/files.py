"""Where the cache is, how things are named, and how files appear: whole or not at all."""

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

AnyPath = str | os.PathLike[str]
PARTIAL = ".partial-"


def cache_root() -> Path:
    """Return the folder for embeddings and downloads."""
    return Path(os.environ.get("ORTHORAY_CACHE") or user_cache_path("orthoray")).expanduser()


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


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        if scratch.is_dir():
            remove(path)  # A rename replaces a file, but not a folder with files in it.
        scratch.replace(path)
    finally:
        remove(scratch)


def remove_partial(folder: Path) -> None:
    """Clear what a killed writer left. The caller must hold the folder's lock."""
    name = f"{PARTIAL}{'[0-9a-f]' * 8}-*"
    for pattern in (name, f"*/{name}"):
        for path in list(folder.glob(pattern)):
            remove(path)


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
