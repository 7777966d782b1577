"""The folder in which a Ray that orthoray starts keeps its sockets, logs and spilled objects."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orthoray.support.errors import RunError

_FITS_A_SOCKET = re.compile(r"[\w./-]{1,32}", re.ASCII)
"""A socket's path may have about 100 bytes, and Ray adds some 70 to that of its folder."""
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def scratch_root() -> Path:
    """Return the folder for temporary files that the user or the scheduler has chosen."""
    usual = "/tmp" if sys.platform == "darwin" else tempfile.gettempdir()
    return Path(os.environ.get("RAY_TMPDIR") or usual).absolute()


@contextmanager
def by_a_short_path(folder: Path) -> Iterator[Path]:
    """Yield a path to the folder under which Ray's sockets fit: its own path, or a link to it.

    With a link, Ray's files still go to the disk that the scheduler has set aside for the job.
    """
    if _FITS_A_SOCKET.fullmatch(str(folder)):
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    with _short_private_folder() as holder:
        link = Path(holder, "tmp")
        link.symlink_to(folder)
        yield link


def _short_private_folder() -> tempfile.TemporaryDirectory[str]:
    for parent in _SHORT_FOLDERS:
        with suppress(OSError):
            return tempfile.TemporaryDirectory(prefix="orthoray-", dir=parent)
    raise RunError(
        f"the path of {scratch_root()} is too long for Ray's sockets, and none of "
        f"{', '.join(_SHORT_FOLDERS)} can be written to; set RAY_TMPDIR to a shorter path"
    )
