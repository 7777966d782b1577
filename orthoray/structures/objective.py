"""Objectives: a structure with a readout. This is the one place that spells or reads their names.

Job files, probes and tables hold an objective by its name, as in `dep_distance`.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from orthoray.readouts import registry, targets
from orthoray.readouts.readout import Readout
from orthoray.support.errors import InputError


class Objective(NamedTuple):
    """The names of an objective's structure and readout. Neither needs to be registered."""

    structure: str
    """This is empty for the unnamed targets of `orthoray.fit`."""
    readout: str

    @property
    def name(self) -> str:
        readout = getattr(self.readout, "name", self.readout)  # TRANSITION
        return f"{self.structure}_{readout}" if self.structure else readout

    @classmethod
    def named(cls, name: str) -> "Objective":
        structure, _, readout = name.rpartition("_")  # A readout's name has no underscore.
        return cls(structure, _Name(readout))  # TRANSITION


TREE_DEPTH = "dep_depth"
TREE_LABEL = "dep_label"
TREE_DISTANCE = "dep_distance"
"""The objectives of dependency trees that the paper and DepProbe parse with."""
ROOT_LABEL = "root"


def readout_of(objective: str) -> Readout:
    """Return the objective's readout. It is an error if none of that name is registered."""
    try:
        return registry.readout_named(Objective.named(objective).readout)
    except InputError as error:
        raise InputError(f"{objective}: {error}") from None


# TRANSITION: all below goes as soon as nobody uses it.
READOUTS = DEPTH, LABEL, DISTANCE = tuple(registry.readouts()[:3])


class _Name(str):
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == str(getattr(other, "name", other))

    def __getattr__(self, name: str) -> Any:
        if name not in ("targets", "shape", "pairwise", "metric"):
            raise AttributeError(name)
        return getattr(registry.readout_named(self), name)


def target_fault(readout: Any, values: NDArray[Any], words: int) -> str | None:
    return targets.target_fault(getattr(readout, "targets", readout), values, words)
