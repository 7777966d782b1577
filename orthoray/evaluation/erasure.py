"""Removing a subspace from a layer's states, and the subspaces that serve as its controls.

U is an orthonormal basis of the subspace, and μ and Σ are the states' mean and covariance.

    orthogonal    h - UUᵀ(h - μ)
    regression    h - ΣU(UᵀΣU)⁻¹Uᵀ(h - μ)

After either, Uᵀh is constant. After regression, what is left is also uncorrelated with the Uᵀh that
there was, so no copy of it in other directions can be read by a linear map.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.evaluation.subspaces import subspace
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError, unknown

Basis = Float[Tensor, "width dims"]
ErasureMethod = Literal["regression", "orthogonal"]
CONTROLS = "random", "variance_matched"
DRAWS = 8
"""Each control is drawn so often. Sentences take the draws in turn, so no draw's luck decides."""
_MOST_EXPONENT = 16
_NO_VARIANCE = 1e-10
"""A direction with less than this share of the largest variance varies only by rounding."""


@dataclass(frozen=True)
class Eraser:
    """The map h - WUᵀ(h - μ), where W says what goes with each coordinate of the subspace."""

    mean: Float[Tensor, " width"]
    basis: Basis
    removed: Float[Tensor, "width dims"]
    variance_share: float
    """The share of the layer's variance that it removes."""

    @property
    def dims(self) -> int:
        return self.basis.shape[1]

    def to(self, device: torch.device) -> "Eraser":
        mean = self.mean.to(device)
        return Eraser(mean, self.basis.to(device), self.removed.to(device), self.variance_share)

    def __call__(self, states: Float[Tensor, "*word width"]) -> Float[Tensor, "*word width"]:
        eraser = self.to(states.device)
        coordinates = (states.float() - eraser.mean) @ eraser.basis
        return (states.float() - coordinates @ eraser.removed.T).to(states.dtype)


class LayerMoments:
    """The mean and the covariance of a layer's states, which determine its erasers."""

    def __init__(
        self, mean: Float[Tensor, " width"], covariance: Float[Tensor, "width width"]
    ) -> None:
        variances, axes = torch.linalg.eigh(covariance.double())
        self._mean = mean.float()
        # Σ is diagonal along its principal axes, so the private methods take bases along those.
        self._variances = variances.flip(0).clamp(min=torch.finfo(torch.float).tiny)
        self._axes = axes.flip(1)

    @classmethod
    def of(cls, batches: Iterable[Float[Tensor, "piece width"]]) -> "LayerMoments":
        count = 0
        sums = torch.zeros(())
        squares = torch.zeros(())
        for batch in batches:
            states = batch.double()
            count += len(states)
            sums = sums + states.sum(0).cpu()
            squares = squares + (states.T @ states).cpu()
        mean = sums / count
        return cls(mean, squares / count - mean.outer(mean))

    def eraser(self, basis: Basis, method: ErasureMethod) -> Eraser:
        return self._eraser(self._axes.T @ basis.double(), method)

    def erasers(self, basis: Basis, method: ErasureMethod) -> dict[str, list[Eraser]]:
        """Return the subspace's eraser under `probe`, and the draws of each of its controls."""
        seeds = range(DRAWS)
        width, dims = basis.shape
        eraser = self.eraser(basis, method)
        return {
            "probe": [eraser],
            "random": [self.eraser(_random_subspace(width, dims, n), method) for n in seeds],
            "variance_matched": [self.matched_eraser(eraser, method, n) for n in seeds],
        }

    def matched_eraser(self, eraser: Eraser, method: ErasureMethod, seed: int) -> Eraser:
        """Return the eraser of a random subspace of the same size that removes as much variance.

        Its directions are drawn with the covariance to a power, which is solved for.
        """
        from scipy.optimize import brentq

        generator = np.random.default_rng([seed, 1])
        noise = torch.from_numpy(generator.standard_normal(eraser.basis.shape))
        logs = (self._variances / self._variances[0]).clamp(min=1e-8).log()[:, None]

        def drawn(exponent: float) -> Tensor:
            # QR is accurate on rows of very different sizes only if the large ones come first.
            rows = noise * (exponent * (logs - logs.mean())).exp()
            if exponent >= 0:
                return torch.as_tensor(torch.linalg.qr(rows).Q)
            return torch.as_tensor(torch.linalg.qr(rows.flip(0)).Q.flip(0))

        def excess(exponent: float) -> float:
            return self._removal(drawn(exponent), method)[1] - eraser.variance_share

        ends = -_MOST_EXPONENT, _MOST_EXPONENT
        if eraser.dims and excess(ends[0]) < 0 < excess(ends[1]):
            exponent = brentq(excess, *ends, xtol=1e-4)
        else:
            exponent = min((0, *ends), key=lambda candidate: abs(excess(candidate)))
        return self._eraser(drawn(exponent), method)

    def _eraser(self, basis: Tensor, method: ErasureMethod) -> Eraser:
        removed, share = self._removal(basis, method)
        return Eraser(
            self._mean, (self._axes @ basis).float(), (self._axes @ removed).float(), share
        )

    def _removal(self, basis: Tensor, method: ErasureMethod) -> tuple[Tensor, float]:
        """Return W, and the share of the variance that goes with it."""
        covariances = self._variances[:, None] * basis  # ΣU
        inner = basis.T @ covariances  # UᵀΣU
        removed = basis
        if method == "regression":
            floor = _NO_VARIANCE * float(self._variances[0])
            inverse = torch.linalg.pinv(inner, atol=floor, hermitian=True)
            # Nothing can be regressed on a direction that never varies: it goes at right angles.
            removed = covariances @ inverse + basis - basis @ inner @ inverse
        return removed, float(((removed @ inner) * removed).sum() / self._variances.sum())


def probe_subspace(probe: Probe, objective: str | None) -> Basis:
    """Return an orthonormal basis of an objective's dimensions, or of those of all objectives."""
    if objective is not None and objective not in probe.objectives:
        raise InputError(unknown("objective", objective, probe.objectives))
    bases = [subspace(probe, name) for name in ([objective] if objective else probe.objectives)]
    joined = torch.cat(bases, dim=1)
    if len(bases) == 1 or not joined.numel():
        return joined
    directions, lengths, _ = torch.linalg.svd(joined, full_matrices=False)
    return torch.as_tensor(directions[:, lengths > 1e-3])  # Objectives may share dimensions.


def _random_subspace(width: int, dims: int, seed: int) -> Basis:
    noise = np.random.default_rng([seed, 0]).standard_normal((width, dims))
    return torch.as_tensor(torch.linalg.qr(torch.from_numpy(noise)).Q.float())
