"""The coordinates in which the `fast` solver works. All trials of a layer share them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.recipe import LEADING_AXES, WIDEST_EXACT
from orthoray.probes.solvers.training import DivergedError
from orthoray.support.products import gram, product

_SAMPLE = 2**15
_CHUNK = 2**12
_WIDE_SAMPLE = 2**13


class PrincipalAxes(NamedTuple):
    """A layer along its uncentred principal axes, where Adam's per-coordinate steps suit it.

    Of a wide layer only the leading axes are found. The other directions are an arbitrary
    orthonormal basis of the rest of the space, in which no direction spreads much.
    """

    directions: Float[Tensor, "width width"]
    spreads: Float[Tensor, " width"]
    """The root mean square along each direction, in units."""
    deviations: Float[Tensor, " width"]
    """The same about the mean, which is all that a shift-invariant readout sees."""
    unit: Float[Tensor, ""]
    train: Float[Tensor, "train_word width"]

    def with_words(self, vectors: Float[Tensor, "word width"]) -> "PrincipalAxes":
        """Return the same axes, with other words along them to train on."""
        return self._replace(train=product(vectors.float(), self.directions / self.unit))


def sample_of(vectors: Float[Tensor, "word width"]) -> Float[Tensor, "sample width"]:
    sample = vectors[:: -(-len(vectors) // _SAMPLE)].float()
    if not sample.amax().isfinite() or not sample.amin().isfinite():
        raise DivergedError("the vectors hold NaN or infinity; check the model's weights")
    return sample


def unit_of(sample: Float[Tensor, "sample width"]) -> Float[Tensor, ""]:
    """Return the median coordinate's standard deviation: no offset or huge coordinate moves it."""
    spreads = sample.std(0, correction=0)
    return spreads[spreads > 0].median().nan_to_num(1.0)


def principal_axes(train: Float[Tensor, "word width"]) -> PrincipalAxes:
    sample = sample_of(train)
    unit = unit_of(sample)
    mean = sample.mean(0)
    # The mean is taken out in single precision and put back in double, so that it costs no digits.
    centred = (sample - mean).div_(unit)
    offset = mean / unit
    find = _all_axes if train.shape[1] <= WIDEST_EXACT else _leading_axes
    directions, variances, rotate = find(centred, offset)
    deviations = variances.clamp(min=0).sqrt().float()
    spreads = deviations.hypot(offset @ directions)

    half = train.dtype == torch.half and float(spreads.max()) < 1000  # Or a value could overflow.
    rotated = torch.empty_like(train, dtype=torch.half if half else torch.float)
    for source, target in zip(train.split(_CHUNK), rotated.split(_CHUNK), strict=True):
        target.copy_(rotate(source.float()).div_(unit))
    return PrincipalAxes(directions, spreads, deviations, unit, rotated)


class _Basis(NamedTuple):
    directions: Float[Tensor, "width width"]
    variances: Float[Tensor, " width"]
    rotate: Callable[[Tensor], Tensor]
    """This multiplies words by `directions`."""


def _all_axes(centred: Float[Tensor, "sample width"], offset: Float[Tensor, " width"]) -> _Basis:
    moments = gram(centred).double() / len(centred)
    offset = offset.double()
    values, directions = torch.linalg.eigh(moments + torch.outer(offset, offset))
    # Libraries differ in the signs that they give; fixed ones let devices agree.
    directions *= directions.gather(0, directions.abs().argmax(0)[None]).sign()
    variances = values - (offset @ directions).square()
    directions = directions.flip(1).float()
    return _Basis(directions, variances.flip(0), lambda words: product(words, directions))


def _leading_axes(
    centred: Float[Tensor, "sample width"], offset: Float[Tensor, " width"]
) -> _Basis:
    """Return a basis that starts with the leading axes, in time that is linear in the width.

    A randomised range finder with one power iteration (Halko et al., 2011) gives the space that
    holds them and the offset. They are exact within that space.
    """
    centred = centred[:: -(-len(centred) // _WIDE_SAMPLE)].contiguous()
    draws = np.random.default_rng(0).standard_normal((len(centred), LEADING_AXES - 1), np.float32)
    space = torch.linalg.qr(product(centred.T, torch.from_numpy(draws).to(centred.device))).Q
    spanning = product(centred.T, product(centred, space))
    space = torch.linalg.qr(torch.cat([offset[:, None], spanning], 1)).Q
    axes = product(space, _all_axes(product(centred, space), offset @ space).directions)
    rotate = _turning_onto(axes)
    directions = rotate(torch.eye(len(axes), device=axes.device))
    return _Basis(directions, rotate(centred).square_().mean(0), rotate)


def _turning_onto(axes: Float[Tensor, "width axis"]) -> Callable[[Tensor], Tensor]:
    """Return the product with an orthogonal matrix whose first columns are ± these axes.

    That matrix is the Q of their QR factorisation: I − YTYᵀ, where Y holds the Householder vectors
    and T⁻¹ is the upper triangle of YᵀY with its diagonal halved. Written so, it takes two thin
    products.
    """
    y = torch.geqrf(axes)[0].tril(-1).contiguous()
    y.diagonal().fill_(1)
    inverse = gram(y).triu()
    inverse.diagonal().mul_(0.5)
    back = torch.linalg.solve_triangular(inverse, y.T, upper=True)
    return lambda words: words - product(product(words, y), back)
