"""The four kinds of gold values that a structure can give, and that a readout can be trained on."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

TargetKind = Literal["depths", "distances", "labels", "heads"]
"""Each is the name of the function of a `Structure` that gives such targets."""


class ReadsTargets:
    """What follows from the kind of a readout's targets."""

    targets: TargetKind

    @property
    def pairwise(self) -> bool:
        """Whether a target belongs to a pair of words, and not to one word."""
        return self.targets == "distances"

    @property
    def predicts_pairs(self) -> bool:
        """Whether there is a prediction for each pair of words."""
        return self.targets in ("distances", "heads")

    @property
    def has_labels(self) -> bool:
        return self.targets == "labels"

    @property
    def chooses_heads(self) -> bool:
        return self.targets == "heads"

    @property
    def is_correlated(self) -> bool:
        """Whether the targets are quantities, which are scored by correlations, and not choices."""
        return self.targets in ("depths", "distances")

    def shape(self, words: int) -> tuple[int, ...]:
        """Return the shape of a sentence's targets."""
        return (words, words) if self.pairwise else (words,)

    def target_fault(self, values: NDArray[Any], words: int) -> str | None:
        """Return how to mend a sentence's targets, or None if they are of the right kind."""
        return target_fault(self.targets, values, words)


def target_fault(kind: TargetKind, values: NDArray[Any], words: int) -> str | None:
    """Return how to mend a sentence's targets, or None if they are of this kind."""
    shape = (words, words) if kind == "distances" else (words,)
    if kind == "labels":
        fit = values.shape == shape and all(v is None or isinstance(v, str) for v in values)
        return None if fit else f"give each of its {words} words a string, or None"
    if values.shape != shape:
        return f"{words} words need shape {shape}, not {values.shape}"
    if kind == "heads":
        is_word = (values >= -1) & (values < words) & (values == values.round())
        fit = (np.isnan(values) | (is_word & (values != np.arange(words)))).all()
        return None if fit else "give each word another word's index from 0, -1 for a root, or NaN"
    if values.ndim == 2 and ((values.diagonal() > 0).any() or not _is_symmetric(values)):
        return "make the matrix symmetric, with 0 or NaN on its diagonal"
    if (values < 0).any() or np.isinf(values).any():
        return "targets must be finite and not negative; NaN means none"
    return None


def _is_symmetric(matrix: NDArray[Any]) -> bool:
    exact = matrix.tobytes() == matrix.T.tobytes()
    return exact or np.allclose(matrix, matrix.T, rtol=1e-4, atol=0, equal_nan=True)
