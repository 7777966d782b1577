"""What tells one output folder from all others, wherever it lies.

A path does not: two users may both have /data/runs/paper. So the folder's mark holds a random
identity, and the number of the folder's inode. A move within a disk keeps that number. A copy has
another, and gets an identity of its own when it is first used.
"""

import uuid

from orthoray import __version__
from orthoray.support.documents import json_text, read_json
from orthoray.support.ownership import GuardedFolder, by_name

MARK = ".orthoray"
FORMAT = 2
"""Format 1 had the version alone. Such a folder gets its identity as a copy does."""
MARK_TYPES = {"orthoray": str}


def folder_identity(guarded: GuardedFolder) -> str:
    """Return the identity of an output folder, after giving it one if it has none of its own."""
    inode = guarded.root.stat().st_ino
    mark = read_json(guarded.root / MARK, FORMAT, MARK_TYPES) or {}
    if mark.get("inode") != inode or "identity" not in mark:
        identity = uuid.uuid4().hex
        mark = {"format": FORMAT, "orthoray": __version__, "identity": identity, "inode": inode}
        guarded.write(guarded.root / MARK, json_text(mark), by_name)
    return str(mark["identity"])
