"""Gradient steps for a matrix with orthonormal columns."""

import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.products import gram, product

Matrix = Float[Tensor, "width rank"]
_BETAS = 0.9, 0.99


def tangent(v: Matrix, gradient: Matrix) -> Matrix:
    """The part of the gradient along which VᵀV stays put: G - V·sym(VᵀG). Overwrites G."""
    inner = product(v.T, gradient)
    return gradient.sub_(product(v, inner + inner.T), alpha=0.5)


def retract(v: Matrix) -> Matrix:
    """Back to orthonormal columns, by a Newton-Schulz step: V(3I - VᵀV)/2 squares the error.

    That treats all columns alike, so where they fill most of the space, several can get stuck in
    sharing one direction. There the Q of V = QR is taken, which gives it to the first of them.
    """
    width, rank = v.shape
    if 2 * rank <= width:
        correction = gram(v).mul_(-0.5)
        correction.diagonal().add_(1.5)
        return product(v, correction)
    r = torch.linalg.cholesky_ex(gram(v), upper=True).L
    identity = torch.eye(rank, dtype=r.dtype, device=r.device)
    return product(v, torch.linalg.solve_triangular(r, identity, upper=True))


class Adam:
    """Adam's direction, for a tensor that loses columns as it trains, as torch's cannot."""

    def __init__(self, like: Tensor) -> None:
        self._mean, self._square = torch.zeros_like(like), torch.zeros_like(like)
        self._steps = 0

    def direction(self, gradient: Tensor) -> Tensor:
        first, second = _BETAS
        self._steps += 1
        self._mean.lerp_(gradient, 1 - first)
        self._square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        unbias = (1 - second**self._steps) ** 0.5 / (1 - first**self._steps)
        return self._square.add(1e-30).rsqrt_().mul_(self._mean).mul_(unbias)

    def keep(self, columns: Tensor) -> None:
        self._mean = self._mean.index_select(1, columns)
        self._square = self._square.index_select(1, columns)
