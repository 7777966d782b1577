"""Files that pooch fetches once into the cache. They are checked at each use."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from orthoray.storage.downloads import is_manifest, manifest_text, read_manifest
from orthoray.support.files import cache_root, file_digest, read_only_cache
from orthoray.support.ownership import by_name, guarded_cache, never
from orthoray.support.process_settings import log_level

PATIENCE_SECONDS = 20
"""How long a server may stay silent before a download is given up."""
_MANIFEST = "files.json"
"""It lists what orthoray has fetched into the folder. Any other file there is a user's."""

Checksums = Mapping[str, str | None]
"""Each file's SHA-256, or None to trust its first download."""


def download(
    folder: Path,
    url_of: Callable[[str], str],
    listing: Callable[[], Checksums],
    headers: Mapping[str, str] | None = None,
    is_whole: Callable[[Path], bool] | None = None,
) -> list[Path]:
    """Return the files, after fetching those that are absent or damaged.

    If all of them are there, this asks no server and writes nothing. Otherwise one run at a time
    fetches. `is_whole` can tell a file that has no known checksum from, say, a proxy's error page.
    """
    for known in in_each_cache(folder):
        checksums: Checksums = read_manifest(known / _MANIFEST)
        if checksums and not _wanted(known, checksums):
            return [known / file for file in sorted(checksums)]
    with guarded_cache().lock(folder / ".lock"):
        checksums = _fetch(folder, url_of, listing, headers or {}, is_whole)
    return [folder / file for file in sorted(checksums)]


def in_each_cache(path: Path) -> list[Path]:
    """Return a path of the cache, and then its like in a colleague's cache if one is to be read."""
    other = read_only_cache()
    return [path] if other is None else [path, other / path.relative_to(cache_root())]


def _wanted(folder: Path, checksums: Checksums) -> list[str]:
    return [
        file
        for file, checksum in checksums.items()
        if not (folder / file).is_file() or file_digest(folder / file) != checksum
    ]


def _fetch(
    folder: Path,
    url_of: Callable[[str], str],
    listing: Callable[[], Checksums],
    headers: Mapping[str, str],
    is_whole: Callable[[Path], bool] | None,
) -> Checksums:
    import pooch

    cache = guarded_cache()
    cache.remove_partial(folder)
    fetched_before = read_manifest(folder / _MANIFEST)
    checksums = dict(fetched_before or listing())
    if not (wanted := _wanted(folder, checksums)):  # Another run may have fetched them meanwhile.
        return checksums
    cache.check(folder / _MANIFEST, is_manifest)
    downloader = pooch.HTTPDownloader(timeout=PATIENCE_SECONDS, headers=headers)
    quiet = log_level(pooch.get_logger(), logging.WARNING)
    with cache.scratch(folder / "download") as scratch, quiet:
        for file in wanted:
            pooch.retrieve(url_of(file), checksums[file], file, scratch, downloader=downloader)
            if is_whole is not None and not is_whole(scratch / file):
                raise ValueError(f"what came is not a whole {file}")
            checksums[file] = file_digest(scratch / file)
        for file in wanted:
            cache.move_in(scratch / file, folder / file, by_name if fetched_before else never)
    cache.write(folder / _MANIFEST, manifest_text(checksums), is_manifest)
    return checksums
