"""Knowing a Ray job's temporary folder.

`ray job submit` runs its command in a copy of the working directory, and throws that copy away.
"""

from pathlib import Path

from orthoray.support.errors import InputError


def is_temporary(path: Path) -> bool:
    return {"runtime_resources", "working_dir_files"} <= set(path.parts)


def refuse_temporary(path: Path, option: str) -> None:
    """Raise InputError if what is written at this path would be lost when the Ray job ends."""
    if is_temporary(path):
        raise InputError(
            f"{option}: {path} is in the Ray job's temporary folder, which is thrown away; "
            f"give an absolute path on a lasting disk, such as /data/{path.name}"
        )
