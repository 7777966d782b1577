"""Squared p-norms, which the depth and the distance have in common."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from orthoray.support.deferred import torch

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor

SHRINKAGE = 8.0
"""The strength of the penalty that keeps a squared norm from fitting a small treebank's noise."""


def squared_norms(y: Float[Tensor, "*word rank"], p: float = 2) -> Float[Tensor, " *word"]:
    """Return each word's squared p-norm (Eq. 8)."""
    if p == 2 or not y.shape[-1]:
        return y.square().sum(-1)
    if p == math.inf:
        return y.abs().amax(-1).square()
    return (y.abs().sum(-1) if p == 1 else y.abs().pow(p).sum(-1)).pow(2 / p)


def squared_norm_gradient(y: Float[Tensor, "*word rank"], p: float) -> Float[Tensor, "*word rank"]:
    """Return the gradient of ‖y‖ₚ², which is 2 ‖y‖ₚ sign(y) (|y| / ‖y‖ₚ)^(p - 1)."""
    if p == 2 or not y.shape[-1]:
        return 2 * y
    norm = squared_norms(y, p).sqrt()[..., None]
    if p == 1:
        return 2 * norm * y.sign()
    if p == math.inf:
        largest = y.abs().argmax(-1, keepdim=True)
        return torch.zeros_like(y).scatter_(-1, largest, 2 * y.gather(-1, largest))
    return y.abs().pow(p - 2) * y * (2 * norm.clamp(min=1e-20).pow(2 - p))


def matching_scale(
    y: Float[Tensor, "trial word rank"], targets: Float[Tensor, "trial objective"], p: float
) -> Float[Tensor, "trial objective"]:
    """Return the factor that makes the median squared norm of y as large as each target."""
    norms = squared_norms(y, p)
    typical = norms.where(norms > 0, math.nan).nanmedian(-1, keepdim=True).values.nan_to_num(1.0)
    return (targets / typical).sqrt()
