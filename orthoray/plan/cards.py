"""A GPU's size and speed: an H100's by a model, or those that `orthoray doctor` has measured."""

import math
from pathlib import Path
from typing import NamedTuple

from orthoray.embeddings.source import WEIGHTS_SHARE
from orthoray.storage.bookkeeping import MEASURED_CARD
from orthoray.support.files import cache_root
from orthoray.support.ownership import guarded_cache


class Card(NamedTuple):
    name: str
    bytes: float
    kernel_seconds: float
    """The fixed cost of a kernel in a replayed graph."""
    bytes_a_second: float
    """The rate at which kernels read and write memory, beyond that cost."""
    single_flops: float
    half_flops: float
    """The operations a second of matrix products, in single precision and in half."""
    is_measured: bool = False

    def seconds(self, kernels: float, moved_bytes: float) -> float:
        return kernels * self.kernel_seconds + moved_bytes / self.bytes_a_second


PEAK_SHARE = 0.56
H100 = Card("H100", 80e9, 3.2e-6, PEAK_SHARE * 3.35e12, PEAK_SHARE * 67e12, PEAK_SHARE * 989e12)
"""The data sheet's rates, with the two constants of the cost model in docs/measurements.md."""


def cards_needed(weight_bytes: float, card_bytes: float) -> int:
    return math.ceil(weight_bytes / (WEIGHTS_SHARE * card_bytes))


def _path() -> Path:
    return cache_root() / "measured-card.json"


def save_card(card: Card) -> None:
    text = MEASURED_CARD.text({"card": card._asdict()})
    guarded_cache().write(_path(), text, lambda _: _measured_card() is not None)


def _measured_card() -> Card | None:
    stored = MEASURED_CARD.read(_path(), {"card": Card})
    return Card(**stored["card"]) if stored else None


def card_to_price() -> Card:
    """Return the card that `orthoray doctor` measured last, or else the modelled H100."""
    return _measured_card() or H100
