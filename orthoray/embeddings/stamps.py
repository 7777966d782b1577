"""Noticing that a file is no longer the one whose content gave something its name."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from orthoray.support.errors import InputError

_SETTLED_NANOSECONDS = 3e9
"""A file's times are coarse, so one that was written more recently may change without a trace."""


class StampedFile:
    """A file with the digest of its content, which is read again only if the file is touched."""

    def __init__(self, path: Path, digest_of: Callable[[Path], str]) -> None:
        self.path = path
        self._digest_of = digest_of
        self._stamp = _stamp(path)  # Taken first, so that a change during the digest shows too.
        is_settled = time.time_ns() - self._stamp[-1] > _SETTLED_NANOSECONDS
        self.digest = _digest(path, self._stamp, digest_of) if is_settled else digest_of(path)

    def check_unchanged(self) -> None:
        """Raise InputError unless the file still has the content that it had at first."""
        try:
            stamp = _stamp(self.path)
            is_unchanged = stamp == self._stamp or self._digest_of(self.path) == self.digest
        except FileNotFoundError:
            is_unchanged = False
        if not is_unchanged:
            raise InputError(
                f"{self.path}: has changed since the work was planned, and its results would be "
                "kept under the name of its earlier content; run again once it is written"
            )
        self._stamp = stamp


@lru_cache(maxsize=1024)
def _digest(path: Path, _stamp: tuple[int, ...], digest_of: Callable[[Path], str]) -> str:
    """Return a file's digest. A job may name one large model many times, with other options."""
    return digest_of(path)


def _stamp(path: Path) -> tuple[int, ...]:
    """Return what any write changes. A copy can keep the time of modification, but no ctime."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
