"""The large matrix products, by the quicker of the two BLAS libraries at hand.

torch's x86 build uses MKL, which holds back on other makers' processors; NumPy's OpenBLAS does
not. The choice goes by maker and not by a race, so that one machine always gives the same bits.
On an AMD Zen 3, a distance and a depth trial on BERT-large and EWT take 27.9 s so, and 30.1 s
under MKL alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from orthoray.support.deferred import torch

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor


def _mkl_holds_back() -> bool:
    processors = Path("/proc/cpuinfo")
    return processors.exists() and "AuthenticAMD" in processors.read_text()


_USE_NUMPY = _mkl_holds_back()


def product(a: Float[Tensor, "*b m k"], b: Float[Tensor, "*b k n"]) -> Float[Tensor, "*b m n"]:
    """Return a @ b."""
    if a.requires_grad or b.requires_grad:
        return a @ b
    # With more threads, the two libraries' idle pools would spin against each other.
    if _USE_NUMPY and _on_one_core(a) and a.dtype != torch.bfloat16:
        with np.errstate(all="ignore"):  # As in torch. A loss that is not finite is reported.
            return torch.from_numpy(a.numpy() @ b.numpy())
    return a @ b


def add_product_(
    total: Float[Tensor, "b m n"], a: Float[Tensor, "b m k"], b: Float[Tensor, "b k n"], by: float
) -> Float[Tensor, "b m n"]:
    """Add by * a @ b to total, in place."""
    if _USE_NUMPY and _on_one_core(a):
        return total.add_(product(a, b), alpha=by)
    return total.baddbmm_(a, b, alpha=by)


def gram(a: Float[Tensor, "*b m n"]) -> Float[Tensor, "*b n n"]:
    """Return aᵀa. NumPy sees that it is symmetric and computes half; torch has no such routine."""
    if _on_one_core(a):
        with np.errstate(all="ignore"):
            return torch.from_numpy(a.numpy().mT @ a.numpy())
    if a.device.type != "cpu" or a.shape[-1] < 512:
        return a.mT @ a
    left, right = a.tensor_split(2, dim=-1)
    corner = left.mT @ right
    upper = torch.cat([gram(left), corner], -1)
    lower = torch.cat([corner.mT, gram(right)], -1)
    return torch.cat([upper, lower], -2)


def _on_one_core(a: Tensor) -> bool:
    return a.device.type == "cpu" and torch.get_num_threads() == 1


@contextmanager
def tensor_float_32(allowed: bool) -> Iterator[None]:
    """Let CUDA round the inputs of single-precision products to 10 bits, or forbid it to."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def has_quick_bfloat16(device: torch.device) -> bool:
    """Return whether the device has matrix units for bfloat16: a GPU from Ampere on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
