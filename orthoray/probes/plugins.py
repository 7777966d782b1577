"""Trying plugins' readouts before a job starts."""

from collections.abc import Iterable

from orthoray.readouts import registry
from orthoray.structures.objective import Objective


def check_readouts(objectives: Iterable[str]) -> None:
    """Hash the objectives' readouts as they are now."""
    for name in {Objective.named(objective).readout for objective in objectives}:
        registry.rehash(name)
