"""Where the cache keeps a model's files."""

from pathlib import Path

from orthoray.support.files import cache_root, read_only_cache


def model_folder(key: str) -> Path:
    """Return the folder that a model's vectors are written to."""
    return cache_root() / "embeddings" / key


def model_folders(key: str) -> list[Path]:
    """Return the folders that they are read from: that one, then the one in a read-only cache."""
    borrowed = read_only_cache()
    return [model_folder(key), *([borrowed / "embeddings" / key] if borrowed else [])]
