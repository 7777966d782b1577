"""The report's stamp, which says what it was last drawn from, so that it is not drawn in vain."""

from pathlib import Path
from typing import NotRequired, TypedDict

from orthoray.storage.bookkeeping import STAMP
from orthoray.support.ownership import GuardedFolder, by_name

STAMP_FILE = ".report.json"


class Stamp(TypedDict):
    """The keys after `files` are written only once MLflow is up to date as well."""

    files: list[str]
    state: NotRequired[str]
    """A digest of all that the report and MLflow were made from."""
    digests: NotRequired[dict[str, str]]
    """The checksum of each file of the report, and of its copy in MLflow."""
    runs_page: NotRequired[str]


def read_stamp(folder: Path) -> Stamp | None:
    return STAMP.read(folder / STAMP_FILE, {"files": list[str]})


def save_stamp(guarded: GuardedFolder, stamp: Stamp) -> None:
    guarded.write(guarded.root / STAMP_FILE, STAMP.text(stamp), by_name)
