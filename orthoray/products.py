"""The large matrix products, by the quicker of the two BLAS libraries at hand.

torch's x86 build uses MKL, which holds back on other makers' processors; NumPy's OpenBLAS does
not. The choice goes by maker and not by a race, so that one machine always gives the same bits.
"""

from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor


def _mkl_holds_back() -> bool:
    processors = Path("/proc/cpuinfo")
    return processors.exists() and "AuthenticAMD" in processors.read_text()


_USE_NUMPY = _mkl_holds_back()


def product(a: Float[Tensor, "m k"], b: Float[Tensor, "k n"]) -> Float[Tensor, "m n"]:
    """a @ b, outside autograd."""
    # With more threads, the two libraries' idle pools would spin against each other.
    if _USE_NUMPY and a.device.type == "cpu" and torch.get_num_threads() == 1:
        return torch.from_numpy(a.numpy() @ b.numpy())
    return a @ b


def gram(a: Float[Tensor, "m n"]) -> Float[Tensor, "n n"]:
    """aᵀa. NumPy sees that it is symmetric and computes half; torch has no such routine."""
    if a.device.type == "cpu" and torch.get_num_threads() == 1:
        array = a.numpy()
        return torch.from_numpy(array.T @ array)
    if a.device.type != "cpu" or a.shape[1] < 512:
        return a.T @ a
    left, right = a.tensor_split(2, dim=1)
    corner = left.T @ right
    return torch.cat([torch.cat([gram(left), corner], 1), torch.cat([corner.T, gram(right)], 1)])
