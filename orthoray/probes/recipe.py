"""The size of a `fast` fit. Apart from the solver, so that planning needs no torch."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.probes.settings import Settings
from orthoray.structures.objective import Readout, readout_of
from orthoray.support.arrays import Indices, sentence_sums

_BATCH, _LEAST_BATCH = 64, 12
_LEAST_STEPS, _MOST_PASSES = 600, 20
_STEPS_A_ROTATION = 150


@dataclass(frozen=True)
class Recipe:
    rank: int
    """Columns of V to start with."""
    epochs: int = 6
    rate: float = 0.19
    """V's step, as a share of a typical entry of V: 1 / √width."""
    pruning_delay: float = 0.33
    """For this share of the steps no weight may die and λ_S waits, as V turns to what matters."""
    small_batch_rate: float | None = None
    """Set where `rate` needs full batches: with smaller ones, V would miss a direction."""
    repeats: int = 1
    """A factor on the number of steps that leaves the size of a batch alone."""
    rotations: int = 1
    """They take the steps in turn."""

    def for_data(self, sentences: int, share: float) -> "Recipe":
        """Return the recipe for so many sentences, where this share of the words has targets."""
        usual = self.for_targets_on(share)
        if self.small_batch_rate is None or usual._batch_size(sentences) == _BATCH:
            return usual
        return replace(self, rate=self.small_batch_rate, repeats=2).for_targets_on(share)

    def for_targets_on(self, share: float) -> "Recipe":
        """Return a longer, slower recipe if few words have targets: steps are cheap and noisy."""
        return self if share > 0.5 else replace(self, epochs=4 * self.epochs, rate=self.rate / 2)

    def batches(self, sentences: int) -> int:
        """Return the number of batches in one pass over the data."""
        return math.ceil(sentences / self._batch_size(sentences))

    def steps(self, sentences: int) -> int:
        """Return the number of steps. A small treebank's epochs are several passes each."""
        batches = self.batches(sentences)
        return self.repeats * max(self.epochs * batches, min(_LEAST_STEPS, _MOST_PASSES * batches))

    def _batch_size(self, sentences: int) -> int:
        """Return the sentences in a batch: fewer for a small treebank, down to the paper's."""
        steps = max(_LEAST_STEPS, _STEPS_A_ROTATION * self.rotations)
        return min(_BATCH, max(_LEAST_BATCH, sentences * self.epochs // steps))


ADAPTING = Recipe(rank=0, rate=0.02)
"""For turning a trained V towards a few sentences. It keeps the columns that it has."""


def recipe_for(settings: Settings) -> Recipe:
    recipe, rotations = _recipe_of_objectives(settings), settings.rotation_count
    # Each of several rotations gets fewer steps, so they are longer.
    return replace(recipe, rotations=rotations, rate=recipe.rate * min(1.6, rotations**0.25))


def _recipe_of_objectives(settings: Settings) -> Recipe:
    if len(settings.objectives) > 2:
        return Recipe(rank=384, rate=0.16, pruning_delay=0.4)
    if settings.kind == "polar":
        return Recipe(rank=128)
    if settings.pairwise and settings.labelled:
        return Recipe(rank=256)
    if settings.pairwise:
        plain = Recipe(rank=192)
        # Under λ_S, longer steps gather the same ρ into fewer columns.
        return (
            replace(plain, rate=0.36, small_batch_rate=plain.rate) if settings.lambda_s else plain
        )
    # Under a longer delay, idle columns of a depth probe would still be alive at half time.
    return Recipe(rank=128, epochs=4, rate=0.224, pruning_delay=0.15)


class Shape(NamedTuple):
    """What the `fast` trials of one stack have in common."""

    kind: str
    norm: str
    readouts: tuple[Readout, ...]
    labelled: tuple[str, ...]
    rotations: tuple[int, ...]
    used_words: bytes
    """A bit for each training word: whether it has a target."""
    words: int
    sentences: int
    """Both count only those with a target."""
    recipe: Recipe
    """Without its rates, which each trial has for itself."""


def fitted_recipe(settings: Settings, used: NDArray[np.bool_], lengths: Indices) -> Recipe:
    """Return the recipe for a training split in which the `used` words have targets."""
    sentences = np.count_nonzero(sentence_sums(used, lengths))
    return recipe_for(settings).for_data(int(sentences), float(used.mean()))


def shape_of(settings: Settings, used: NDArray[np.bool_], lengths: Indices) -> Shape:
    readouts = sorted(map(readout_of, settings.objectives))
    return Shape(
        settings.kind,
        settings.norm,
        tuple(readouts),
        settings.labelled,
        settings.rotations,
        np.packbits(used).tobytes(),
        int(used.sum()),
        int(np.count_nonzero(sentence_sums(used, lengths))),
        replace(fitted_recipe(settings, used, lengths), rate=0, small_batch_rate=None),
    )


def columns(settings: Settings, width: int) -> int:
    """Return how many dimensions a probe starts with, under either solver."""
    thin = settings.solver == "fast" and settings.kind != "scaling"
    return min(width, recipe_for(settings).rank) if thin else width


def starting_columns(settings: Settings, width: int, alive: float) -> int:
    """Return how many dimensions a probe could choose from, given the most that were `alive`."""
    found = columns(settings, width)
    while found < min(alive, width):  # It started again, with twice as many.
        found = min(2 * found, width)
    return found
