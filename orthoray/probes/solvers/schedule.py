"""The learning rates and the phases of a `fast` fit, step by step."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

_WARM_UP = 10
_NORM_MEMORY = 25
"""The norm of an objective's gradient is averaged over so many steps."""


class Schedule(NamedTuple):
    """What changes from one step to the next."""

    lr_factor: Tensor
    updates: Tensor
    v_lr_factor: Tensor
    v_updates: Tensor
    """Several rotations take the steps in turn, so each has had fewer updates than d."""
    before_pruning: Tensor
    pruning: Tensor
    """One of these two is 1, and the other 0."""
    forgetting: Tensor
    """The weight of this step in the running norm of an objective's gradient."""


def schedule_rows(steps: int, pruning_delay: float, rotations: int) -> np.ndarray:
    """Return a row for each step, with the fields of `Schedule` as its columns."""
    done = np.arange(1, steps + 1)
    v_updates = (done - 1) // rotations + 1
    left = 1 - (done - 1) / steps
    waits = done <= pruning_delay * steps
    columns = [
        np.minimum(done / _WARM_UP, left),
        done,
        np.minimum(v_updates / _WARM_UP, left),
        v_updates,
        waits,
        ~waits,
        1 / np.minimum(done, _NORM_MEMORY),
    ]
    return np.stack(columns, 1).astype("f4")
