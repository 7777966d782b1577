"""Objectives: a structure with a readout. This is the one place that spells or reads their names.

Job files, probes and tables hold an objective by its name, as in `dep_distance`.
"""

from typing import NamedTuple

from orthoray.readouts import registry
from orthoray.readouts.readout import Readout
from orthoray.support.errors import InputError


class Objective(NamedTuple):
    """The names of an objective's structure and readout. Neither needs to be registered."""

    structure: str
    """This is empty for the unnamed targets of `orthoray.fit`."""
    readout: str

    @property
    def name(self) -> str:
        return f"{self.structure}_{self.readout}" if self.structure else self.readout

    @classmethod
    def named(cls, name: str) -> "Objective":
        structure, _, readout = name.rpartition("_")  # A readout's name has no underscore.
        return cls(structure, readout)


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
