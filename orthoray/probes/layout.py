"""The order in which a stack holds a trial's objectives: those of one readout lie together."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from orthoray.probes.settings import Settings
from orthoray.readouts.readout import Readout
from orthoray.readouts.registry import order_of
from orthoray.structures.objective import Objective, readout_of


class ReadoutGroup(NamedTuple):
    readout: Readout
    objectives: slice
    """The positions of the readout's objectives in the stack's order."""


def stack_order(objectives: Sequence[str]) -> list[str]:
    """Return the objectives by readout.

    Those with labels are also sorted by name, since their parameters' sizes differ, and must agree
    between the trials of a stack.
    """

    def key(name: str) -> tuple[object, ...]:
        return order_of(Objective.named(name).readout), name if readout_of(name).has_labels else ""

    return sorted(objectives, key=key)


def readout_groups(settings: Settings) -> list[ReadoutGroup]:
    groups = []
    start = 0
    for readout, names in groupby(stack_order(settings.objectives), settings.readouts.__getitem__):
        end = start + len(list(names))
        groups.append(ReadoutGroup(readout, slice(start, end)))
        start = end
    return groups
