"""Where a stack of `fast` trials starts, and how large its steps are.

Random numbers are drawn on the host, so that a seed means the same on every device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from orthoray.probes.applying import Parameters
from orthoray.probes.layout import stack_order
from orthoray.probes.probe import Probe
from orthoray.probes.solvers.axes import PrincipalAxes, sample_of, unit_of
from orthoray.probes.solvers.gradients import objective_loss
from orthoray.readouts.gradients import RowInputs
from orthoray.readouts.norms import matching_scale
from orthoray.readouts.readout import Readout
from orthoray.support.products import product

_DAMPED_ABOVE = 2.0
"""Along an axis that spreads by more units than this, V starts smaller and moves more slowly, in
proportion. Otherwise an offset or a few huge coordinates would drown all else."""
_OUTLIER = 4 * _DAMPED_ABOVE
"""V starts with nothing of such an axis, and is kept too thin to span it: keeping the columns
orthogonal to one that lay along it would shake them all."""
_TRIED_LENGTHS = sorted((2 ** (n / 2) for n in range(-8, 15)), key=lambda n: max(n, 1 / n))
"""The typical lengths of y at which a readout's loss is tried, the nearest to 1 first."""
_SAME_LOSS = 1e-3


class StartingRotations(NamedTuple):
    v: Float[Tensor, "trial width rank"]
    step_sizes: Float[Tensor, "width 1"]
    """A typical entry of V, damped along the axes that spread widely."""
    most_columns: int


def random_rotations(
    seeds: Sequence[int], axes: PrincipalAxes, rank: int, shift_invariant: bool
) -> StartingRotations:
    """Return a random subspace for each seed, leaning to the axes that vary."""
    spreads = (axes.deviations if shift_invariant else axes.spreads)[:, None]
    damping = (_DAMPED_ABOVE / spreads).clamp(max=1)
    ordinary = spreads <= spreads.min().clamp(min=_OUTLIER)
    most_columns = int(ordinary.sum())
    axis_weights = spreads.clamp(1e-3, _DAMPED_ABOVE) * damping * ordinary

    def draw(seed: int) -> Tensor:
        shape = len(spreads), min(rank, most_columns)
        noise = np.random.default_rng([seed, 0]).standard_normal(shape, np.float32)
        weighted = torch.from_numpy(noise).to(spreads.device) * axis_weights
        return torch.as_tensor(torch.linalg.qr(weighted).Q)

    by_seed = {seed: draw(seed) for seed in set(seeds)}
    v = torch.stack([by_seed[seed] for seed in seeds]).contiguous()
    return StartingRotations(v, damping / len(spreads) ** 0.5, most_columns)


def trained_weights(
    probes: Sequence[Probe], axes: PrincipalAxes
) -> tuple[Tensor, Tensor, list[Parameters]]:
    """Return the probes' V, d and parameters as a stack holds them, padded with dead columns."""
    ranks = {probe.scales.shape[1] for probe in probes}
    settings = probes[0].settings
    if len(ranks) > 1 and not all(readout.prunable for readout in settings.readouts.values()):
        raise ValueError("the probes of a stack must have one rank, unless it can be pruned")
    rank = max(1, *ranks)
    device = axes.directions.device

    def stacked(parts: list[Tensor]) -> Tensor:
        return torch.stack([pad(t, (0, rank - t.shape[-1])) for t in parts])

    orders = [stack_order(probe.objectives) for probe in probes]
    v = stacked([probe.basis for probe in probes if probe.basis is not None])
    d = stacked(
        [
            probe.scales[[probe.objectives.index(name) for name in order]]
            for probe, order in zip(probes, orders, strict=True)
        ]
    )
    parameters: list[Parameters] = []
    for names in zip(*orders, strict=True):
        of_probes = [p.readout_parameters(name) for p, name in zip(probes, names, strict=True)]
        values = {}
        for key, declared in settings.readouts[names[0]].parameters.items():
            parts = [found[key] for found in of_probes]
            values[key] = (stacked(parts) if declared.has_rank else torch.stack(parts)).to(device)
        parameters.append(values)
    return product(axes.directions.T, v.to(device)), d.to(device) * axes.unit, parameters


def coordinate_sizes(
    vectors: Float[Tensor, "word width"], shift_invariant: bool
) -> tuple[float, Float[Tensor, " width"]]:
    """Return the vectors' unit and each coordinate's size, for a probe without a rotation."""
    sample = sample_of(vectors)
    unit = unit_of(sample)
    if shift_invariant:
        sample = sample - sample.mean(0)
    return float(unit), sample.square().mean(0).sqrt().clamp(min=unit)


def least_loss_scales(readout: Readout, inputs: RowInputs) -> Float[Tensor, "trial objective"]:
    """Return the size of d at which each objective has the least loss on a batch.

    This assumes nothing of how predictions grow with d. Where several sizes are equally good, as
    all are for a cosine, the words get about unit length.
    """
    z = inputs.z.flatten(1, 2)
    to_unit_length = matching_scale(z, z.new_ones(len(z), 1), 2)
    scales = to_unit_length * torch.tensor(_TRIED_LENGTHS, device=z.device)
    chosen = []
    for objective, parameters in enumerate(inputs.parameters):
        tried = [
            objective_loss(
                readout, inputs.z * scale.view(-1, 1, 1, 1), parameters, inputs, objective
            )
            for scale in scales.unbind(1)
        ]
        losses = torch.stack(tried, 1).nan_to_num(torch.inf)
        least = losses.amin(1, keepdim=True)
        is_as_good = losses <= least + _SAME_LOSS * least.abs()
        chosen.append(scales.gather(1, is_as_good.byte().argmax(1, keepdim=True)))
    return torch.cat(chosen, 1)
