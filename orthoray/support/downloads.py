"""Files that are fetched once into the cache, and checked at each use."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from orthoray.support.documents import json_text, read_json
from orthoray.support.files import file_digest
from orthoray.support.ownership import by_name, guarded_cache, never, starting_with
from orthoray.support.process_settings import log_level

_FORMAT = 1
_MANIFEST = "files.json"
"""The checksum of each file that orthoray has fetched into the folder. Any other is a user's."""
_is_manifest = starting_with(b'{\n "format": 1,\n "files": {')


def download(
    folder: Path, url_of: Callable[[str], str], listing: Callable[[], Mapping[str, str | None]]
) -> list[Path]:
    """Return the files, after fetching those that are absent or damaged. One run does so at a time.

    `listing` gives each file's SHA-256, or None to trust its first download.
    """
    import pooch

    cache = guarded_cache()
    with cache.lock(folder / ".lock"), log_level(pooch.get_logger(), logging.WARNING):
        cache.remove_partial(folder)
        fetched_before = _manifest(folder)
        checksums = dict(fetched_before or listing())
        wanted = [file for file in checksums if not _has_checksum(folder / file, checksums[file])]
        if wanted:
            cache.check(folder / _MANIFEST, _is_manifest)
            is_ours = by_name if fetched_before else never
            with cache.scratch(folder / "download") as scratch:
                for file in wanted:
                    pooch.retrieve(url_of(file), checksums[file], fname=file, path=scratch)
                    checksums[file] = file_digest(scratch / file)
                for file in wanted:
                    cache.move_in(scratch / file, folder / file, is_ours)
            manifest = json_text({"format": _FORMAT, "files": checksums})
            cache.write(folder / _MANIFEST, manifest, _is_manifest)
    return [folder / file for file in sorted(checksums)]


def discard(folder: Path) -> None:
    """Remove what `download` fetched into the folder, so that the next call starts afresh."""
    cache = guarded_cache()
    for file, checksum in _manifest(folder).items():
        if _has_checksum(folder / file, checksum):
            cache.remove(folder / file, by_name)
    cache.remove(folder / _MANIFEST, _is_manifest)


def _manifest(folder: Path) -> dict[str, str]:
    stored = read_json(folder / _MANIFEST, _FORMAT, {"files": dict[str, str]})
    files = stored["files"] if stored else {}
    return {name: checksum for name, checksum in files.items() if Path(name).name == name}


def _has_checksum(path: Path, checksum: str | None) -> bool:
    return path.is_file() and file_digest(path) == checksum
