"""Taking a user's arrays as tensors."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from orthoray.support.errors import InputError


def as_tensor(values: object, argument: str) -> Tensor:
    """Return a tensor, a NumPy array or nested lists of real numbers as a tensor."""
    if isinstance(values, Tensor) and not values.is_complex():
        return values.detach()
    with suppress(ValueError, TypeError, RuntimeError):
        if isinstance(values, list | tuple) and all(isinstance(row, Tensor) for row in values):
            return torch.stack(values).detach()
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return torch.from_numpy(array.astype("f2" if array.dtype == "f2" else "f4"))
    raise InputError(
        f"{argument}: is {type(values).__name__}, and no rectangular array of real numbers; "
        "give a tensor or a NumPy array, with NaN and not None where a target is missing"
    )
