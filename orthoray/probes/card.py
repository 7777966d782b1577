"""A saved probe's probe.json. It is read without torch, so that planning can check a probe."""

from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from orthoray.probes.settings import Origin, Settings
from orthoray.readouts.description import ReadoutDescription
from orthoray.storage.probes import PROBE_CARD


class ProbeCard(TypedDict):
    settings: dict[str, Any]
    """The fields of `Settings`."""
    plugins: dict[str, dict[str, Any]]
    """The fields of a `ReadoutDescription`, for each readout that comes from a plugin."""
    labels: dict[str, list[str]]
    unit: float
    origin: Origin
    curves: dict[str, list[float]]
    sha256: str
    """The hash of probe.safetensors."""


_TYPES = ProbeCard.__annotations__ | {
    "settings": Settings,
    "plugins": dict[str, ReadoutDescription],
}


def is_card(path: Path) -> bool:
    return PROBE_CARD.recognises(path, _TYPES)


def read_card(folder: Path) -> ProbeCard | None:
    """Return the content of probe.json, or None if it is missing or damaged."""
    return PROBE_CARD.read(folder / "probe.json", _TYPES)


def card_text(card: ProbeCard) -> str:
    return PROBE_CARD.text(card)
