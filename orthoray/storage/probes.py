"""The formats of a saved probe.

Format 1 has a rotation and scaling vectors. Format 2 may also have labels, or several rotations.
Format 3 names the plugins that its readouts come from, and stores their parameters by name.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orthoray.storage.documents import Document, DocumentKind, unchanged


def _from_format_2(card: Document, _: Path) -> Document:
    return {"labels": {}, "plugins": {}, **card}


PROBE_CARD = DocumentKind(upgrades=[unchanged, _from_format_2])


def parameter_key(objective: str, name: str) -> str:
    """Return the name that a readout's parameter has in probe.safetensors."""
    return f"readout/{objective}/{name}"


def upgraded_tensors(tensors: Mapping[str, Any], card: Mapping[str, Any]) -> dict[str, Any]:
    """Return a probe's tensors under today's names.

    Format 2 has a matrix for each objective with labels, whose last column holds the biases. The
    tensors' own names show that, since a card may have been rewritten without them.
    """
    upgraded = dict(tensors)
    for number, objective in enumerate(sorted(card["labels"])):
        matrix = upgraded.pop(f"classifiers.{number}", None)
        if matrix is None:
            continue
        if card["settings"]["kind"] == "polar":
            upgraded[parameter_key("dep_distance", "directions")] = matrix[:, :-1]
        else:
            upgraded[parameter_key(objective, "weights")] = matrix[:, :-1]
            upgraded[parameter_key(objective, "biases")] = matrix[:, -1]
    return upgraded
