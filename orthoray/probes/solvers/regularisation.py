"""What keeps a `fast` probe small, and keeps it from fitting a small treebank's noise."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.data import Split
from orthoray.probes.layout import stack_order
from orthoray.probes.packing import ROW
from orthoray.probes.recipe import Recipe
from orthoray.probes.settings import Settings

_NOISE_WORDS = 64 * ROW


def sparsity_penalties(
    trials: Sequence[Settings],
    recipe: Recipe,
    train: Split,
    mean_targets: Float[Tensor, "trial objective"],
    unit: float,
) -> Float[Tensor, "trial objective 1"]:
    """Return each objective's λ_S, with what its readout and a small treebank add to it.

    Targets s times as large have a loss s times and a d √s times as large. So the shrinkage grows
    with the root of the mean target, and the probe does not depend on the targets' unit. `unit` is
    that of the vectors which d multiplies.
    """
    readouts = [trials[0].readouts[name] for name in stack_order(trials[0].objectives)]
    added = np.array([readout.internals.sparsity for readout in readouts])
    strengths = np.array([trial.lambda_s + added for trial in trials], "f4")
    penalties = train.on_device(strengths) * unit
    if recipe.scarcity:
        shrinkage = [
            [
                recipe.shrinkage(readout, int(np.count_nonzero(train.targets(name))))
                for readout, name in zip(readouts, stack_order(trial.objectives), strict=True)
            ]
            for trial in trials
        ]
        are_quantities = train.on_device(np.array([readout.is_correlated for readout in readouts]))
        sizes = mean_targets.where(are_quantities, 1).sqrt()
        penalties += train.on_device(np.array(shrinkage, "f4")) * sizes
    return penalties[..., None]


@lru_cache(maxsize=1)
def unit_noise(slots: int, width: int) -> np.ndarray:
    """Return rows of Gaussian noise. Drawing them in a step would tie a trial to its device."""
    rows = max(16, _NOISE_WORDS // slots)
    return np.random.default_rng(0).standard_normal((rows, slots, width), np.float32)
