"""What tells one output folder from all others, wherever it lies.

A path does not, since two users may both have /data/runs/paper. So the folder's mark holds a random
identity, and the number of the folder's inode. A move within a disk keeps that number. A copy has
another, and gets an identity of its own when it is first used.
"""

import uuid
from pathlib import Path

from orthoray.storage.bookkeeping import MARK
from orthoray.support.ownership import GuardedFolder, by_name
from orthoray.support.version import __version__

MARK_FILE = ".orthoray"
_MARK_TYPES = {"orthoray": str, "identity": str, "inode": int | None}


def has_mark(folder: Path) -> bool:
    return MARK.read(folder / MARK_FILE, _MARK_TYPES) is not None


def folder_identity(guarded: GuardedFolder) -> str:
    """Return the identity of an output folder, after giving it one if it has none yet."""
    path = guarded.root / MARK_FILE
    inode = guarded.root.stat().st_ino
    mark = MARK.read(path, _MARK_TYPES)
    if mark is None or mark["inode"] != inode:
        mark = {"orthoray": __version__, "identity": uuid.uuid4().hex, "inode": inode}
        guarded.write(path, MARK.text(mark), by_name)
    return str(mark["identity"])
