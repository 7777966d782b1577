"""Which dimensions a probe uses, what it loses without some, and which its objectives share."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from orthoray.probes.probe import Probe
from orthoray.probes.settings import Overlap

DROPPED_SHARES = {"spearman_drop25": 4, "spearman_drop33": 3, "spearman_drop50": 2}
"""The number of parts that each metric cuts the dimensions into. Each part is dropped in turn."""


def selected_dimensions(probe: Probe, objective: str) -> NDArray[np.int64]:
    return np.flatnonzero(probe.selected(objective).cpu().numpy())


def ablations(probe: Probe, objective: str) -> dict[str, list[NDArray[np.int64]]]:
    """Return the sets of dimensions to keep, per metric. The metric is the mean of their scores."""
    selected = selected_dimensions(probe, objective)
    random = np.random.default_rng(probe.settings.seed)
    kept = {"spearman_selected": [selected]}
    for metric, parts in DROPPED_SHARES.items():
        if len(selected) >= parts:
            dropped = np.array_split(random.permutation(selected), parts)
            kept[metric] = [np.setdiff1d(selected, part) for part in dropped]
    return kept


def overlaps(probe: Probe) -> list[Overlap]:
    """Return the dimensions that each ordered pair of a joint probe's objectives shares."""
    if len(probe.objectives) < 2:
        return []
    masks = {objective: probe.selected(objective) for objective in probe.objectives}
    return [
        {"objective": a, "other": b, "shared_dims": int((masks[a] & masks[b]).sum())}
        for a, b in product(masks, repeat=2)
    ]


def parameter_counts(probe: Probe) -> dict[str, int]:
    """Return the counts of Eq. 14 and 15, however few of its columns a solver trains."""
    width = probe.width
    settings = probe.settings
    if settings.is_linear:
        matrix = width**2
        free = width**2
        others = 0
    else:
        rotations = (settings.map == "orthogonal") * settings.rotation_count
        matrix = rotations * width**2
        free = rotations * width * (width - 1) // 2
        others = width * len(settings.objectives)
    labels = sum(map(len, probe.labels.values()))
    others += (width + 1) * labels if settings.edge_labels else _readout_parameter_count(probe)
    return {"parameters": matrix + others, "degrees_of_freedom": free + others}


def _readout_parameter_count(probe: Probe) -> int:
    """Return the size of the readouts' parameters, as if y had all of the vectors' width."""
    return sum(
        math.prod(parameter.sized({"rank": probe.width, "labels": len(probe.labels.get(name, ()))}))
        for name, readout in probe.settings.readouts.items()
        for parameter in readout.parameters.values()
    )


def subspace(probe: Probe, objective: str) -> Float[Tensor, "width dims"]:
    """Return an orthonormal basis of the dimensions that an objective selects."""
    basis = probe.for_treebank(None).basis
    dims = selected_dimensions(probe, objective)
    selected = (torch.eye(probe.width) if basis is None else basis.cpu())[:, dims]
    # A penalty leaves V only nearly orthogonal, and a linear probe's columns may lie at any angle.
    is_orthonormal = not (probe.settings.penalised or probe.settings.is_linear)
    return selected if is_orthonormal else torch.as_tensor(torch.linalg.qr(selected).Q)


class Similarity(NamedTuple):
    dims_a: int
    dims_b: int
    similarity: float
    """The mean squared cosine of the principal angles, or NaN if a subspace is empty."""
    chance: float


def similarity(a: Float[Tensor, "width a"], b: Float[Tensor, "width b"]) -> Similarity:
    """Compare two subspaces, given by orthonormal bases."""
    dims = a.shape[1], b.shape[1]
    return Similarity(*dims, float((a.T @ b).square().sum() / min(dims)), max(dims) / len(a))
