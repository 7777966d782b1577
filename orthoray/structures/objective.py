"""Objectives: a structure with a readout. This is the one place that spells or reads their names.

Job files, probes and tables hold an objective by its name, as in `dep_distance`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Readout(NamedTuple):
    """What a probe predicts. Its equations are in the file of its name in `probes/readouts/`."""

    name: str
    pairwise: bool
    """Whether a target belongs to a pair of words, and not to one word."""
    metric: str = "spearman"
    """The score by which layers and settings are chosen."""

    def shape(self, words: int) -> tuple[int, ...]:
        """Return the shape of a sentence's targets."""
        return (words, words) if self.pairwise else (words,)


DEPTH, DISTANCE = Readout("depth", pairwise=False), Readout("distance", pairwise=True)
LABEL = Readout("label", pairwise=False, metric="label_accuracy")
READOUTS = DEPTH, LABEL, DISTANCE


class Objective(NamedTuple):
    structure: str
    """Empty for the unnamed targets of `orthoray.fit`."""
    readout: Readout

    @property
    def name(self) -> str:
        return f"{self.structure}_{self.readout.name}" if self.structure else self.readout.name

    @classmethod
    def named(cls, name: str) -> "Objective":
        readout = next((readout for readout in READOUTS if name.endswith(readout.name)), DEPTH)
        return cls(name.removesuffix(readout.name).removesuffix("_"), readout)


TREE_DEPTH, TREE_LABEL, TREE_DISTANCE = (Objective("dep", readout).name for readout in READOUTS)
"""The objectives that dependency trees are decoded from."""
ROOT_LABEL = "root"


def readout_of(name: str) -> Readout:
    return Objective.named(name).readout


def target_fault(readout: Readout, values: NDArray[Any], words: int) -> str | None:
    """Return how to mend a sentence's targets, or None if they are what the readout takes."""
    shape = readout.shape(words)
    if readout == LABEL:
        fit = values.shape == shape and all(v is None or isinstance(v, str) for v in values)
        return None if fit else f"give each of its {words} words a string, or None"
    if values.shape != shape:
        return f"{words} words need shape {shape}, not {values.shape}"
    if values.ndim == 2 and ((values.diagonal() > 0).any() or not _is_symmetric(values)):
        return "make the matrix symmetric, with 0 or NaN on its diagonal"
    if (values < 0).any() or np.isinf(values).any():
        return "targets must be finite and not negative; NaN means none"
    return None


def _is_symmetric(matrix: NDArray[Any]) -> bool:
    exact = matrix.tobytes() == matrix.T.tobytes()
    return exact or np.allclose(matrix, matrix.T, rtol=1e-4, atol=0, equal_nan=True)
