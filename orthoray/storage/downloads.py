"""The manifest of a folder of downloads, which lists each fetched file with its checksum."""

from collections.abc import Mapping
from pathlib import Path

from orthoray.storage.documents import DocumentKind
from orthoray.support.ownership import starting_with

_MANIFEST = DocumentKind()
is_manifest = starting_with(b'{\n "format": 1,\n "files": {')


def manifest_text(checksums: Mapping[str, str | None]) -> str:
    return _MANIFEST.text({"files": checksums})


def read_manifest(path: Path) -> dict[str, str]:
    """Return each listed file's checksum. A name that leads out of the folder is passed over."""
    stored = _MANIFEST.read(path, {"files": dict[str, str]})
    files = stored["files"] if stored else {}
    return {name: checksum for name, checksum in files.items() if Path(name).name == name}
