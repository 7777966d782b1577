"""Small files that hold no results, such as a folder's mark, ledger, stamp and progress."""

from pathlib import Path

from orthoray.storage.documents import Document, DocumentKind
from orthoray.support.ownership import first_bytes

ANY_CONTENT = "*"
"""Stands in a ledger for the checksum of a file that changes by other means, or has none."""
_EARLY_CSV_HEADERS = {
    "results.csv": b"trial,kind,objectives",
    "summary.csv": b"kind,objectives,solver",
    "overlap.csv": b"trial,kind,objectives",
    "baselines.csv": b"treebank,split,objective,baseline",
}


def _mark_from_format_1(mark: Document, _: Path) -> Document:
    """Format 1 had the version alone. Such a folder gets its identity as a copy does."""
    return mark | {"identity": "", "inode": None}


MARK = DocumentKind([_mark_from_format_1])
STAMP = DocumentKind()
LEDGER = DocumentKind()
PROGRESS = DocumentKind()
MEASURED_CARD = DocumentKind()
"""The rates that `orthoray doctor` has measured on a GPU. This file is in the cache."""


def read_ledger(ledger_path: Path, stamp_path: Path) -> Document | None:
    """Return a folder's ledger, with the keys `files` and `lost`, or None if it has none.

    The first releases kept no ledger, and listed the report's files in the stamp. They left out the
    CSV files of the results, which are recognised by their headers, and MLflow's database.
    """
    ledger = LEDGER.read(ledger_path, {"files": dict[str, list[str]]})
    if ledger is not None:
        return {"lost": False} | ledger
    stamp = STAMP.read(stamp_path, {"files": list[str]})
    if stamp is None:
        return None
    checksums = stamp.get("digests", {})
    files = {name: [checksums.get(name, ANY_CONTENT)] for name in stamp["files"]}
    for name, header in _EARLY_CSV_HEADERS.items():
        path = stamp_path.with_name(name)
        if path.is_file() and first_bytes(path, len(header)) == header:
            files[name] = [ANY_CONTENT]
    files["mlflow.db"] = [ANY_CONTENT]
    return {"files": files, "lost": False}
