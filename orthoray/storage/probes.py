"""The formats of a saved probe.

Format 1 has a rotation and scaling vectors. Format 2 may also have labels, or several rotations.
Format 3 names the plugins that its readouts come from, and may hold any readout's parameters.
"""

from pathlib import Path

from orthoray.storage.documents import Document, DocumentKind, unchanged


def _from_format_2(card: Document, _: Path) -> Document:
    return {"labels": {}, "plugins": {}, **card}


PROBE_CARD = DocumentKind(upgrades=[unchanged, _from_format_2])
