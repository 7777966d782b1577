"""The size of a `fast` fit. It is kept apart from the solver, so that planning needs no torch."""

import math
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.probes.settings import Settings
from orthoray.readouts.readout import Readout
from orthoray.support.arrays import Indices, sentence_sums

WIDEST_EXACT = 1024
"""Up to this width, all of a layer's principal axes are found."""
LEADING_AXES = 512
"""A wider layer gets only so many."""
_LEAST_BATCH = 12
_STEPS_A_ROTATION = 150
_PLENTY = 100_000
"""From so many training words a rotation on, a probe needs no guard against fitting their noise."""
_USUAL_WIDTH = 768
_NOISE = 0.35
"""The noise and a readout's shrinkage are chosen for that width. Vectors that repeat each
coordinate n times need √n times as much."""
_DELAY_STEPS = 100
"""On a small treebank, pruning waits so many steps, and as many again for each rotation."""


@dataclass(frozen=True)
class Recipe:
    rank: int
    """The number of columns that V starts with."""
    epochs: int = 6
    rate: float = 0.19
    """V's step, as a share of a typical entry of V: 1 / √width."""
    pruning_delay: float = 0.33
    """For this share of the steps no weight may die and λ_S waits, as V turns to what matters."""
    rotations: int = 1
    """The number of rotations. They take the steps in turn."""
    most_batch: int = 64
    """The most sentences in a batch. A small treebank has fewer, so that it gets `least_steps`."""
    least_steps: int = 600
    most_passes: int = 20
    """A treebank that is too small for that gets so many passes over it."""
    scarcity: float = 0.0
    """The strength of the shrinkage and the noise. It is 0 where there are plenty of words."""
    noise_factor: float = 1.0
    """The mean of the readouts' multiples of the usual noise."""

    def batches(self, sentences: int) -> int:
        """Return the number of batches in one pass over the data."""
        steps = max(self.least_steps, _STEPS_A_ROTATION * self.rotations)
        size = min(self.most_batch, max(_LEAST_BATCH, sentences * self.epochs // steps))
        return math.ceil(sentences / size)

    def steps(self, sentences: int) -> int:
        """Return the number of steps. A small treebank's epochs are several passes each."""
        batches = self.batches(sentences)
        return max(self.epochs * batches, min(self.least_steps, self.most_passes * batches))

    @property
    def noise(self) -> float:
        """The deviation of the noise that is added to the training vectors, in their unit."""
        return _NOISE * self.scarcity * self.noise_factor

    def shrinkage(self, readout: Readout, words: int) -> float:
        """Return what is added to λ_S, if so many words have targets and their mean target is 1."""
        strength = readout.internals.shrinkage * self.scarcity
        return float(strength * (self.rotations / max(1, words)) ** 0.75)


ADAPTING = Recipe(rank=0, rate=0.02)
"""The recipe that turns a trained V towards a few sentences. V keeps the columns that it has."""


def recipe_for(settings: Settings) -> Recipe:
    recipe = _recipe_of_objectives(settings)
    rotations = settings.rotation_count
    # Each of several rotations gets fewer steps, so they are longer.
    return replace(recipe, rotations=rotations, rate=recipe.rate * min(1.6, rotations**0.25))


def fixed_rank(settings: Settings) -> int | None:
    """Return the number of columns of V, if a readout fixes it."""
    return next(filter(None, (r.internals.columns for r in settings.readouts.values())), None)


def _recipe_of_objectives(settings: Settings) -> Recipe:
    if len(settings.objectives) > 2:
        return Recipe(rank=384, rate=0.16, pruning_delay=0.4)
    if rank := fixed_rank(settings):
        return Recipe(rank=rank)
    if settings.pairwise and settings.labelled:
        return Recipe(rank=256)
    if settings.pairwise:
        return Recipe(rank=192)
    # Under a longer delay, idle columns of a depth probe would still be alive at half time.
    return Recipe(rank=128, epochs=4, rate=0.224, pruning_delay=0.15)


class StackShape(NamedTuple):
    """What the `fast` trials of one stack have in common."""

    kind: str
    norm: str
    readouts: tuple[str, ...]
    labelled: tuple[str, ...]
    rotations: tuple[int, ...]
    used_words: bytes
    """A bit for each training word: whether it has a target."""
    words: int
    sentences: int
    """Only words and sentences that have a target are counted."""
    recipe: Recipe
    """The recipe without its rate, which each trial has for itself."""


def fitted_recipe(
    settings: Settings, used: NDArray[np.bool_], lengths: Indices, width: int
) -> Recipe:
    """Return the recipe for a training split in which the `used` words have targets."""
    recipe = recipe_for(settings)
    if used.mean() <= 0.5:  # Then a batch has about as many targets as usual.
        recipe = replace(recipe, epochs=4 * recipe.epochs, most_batch=4 * recipe.most_batch)
    fading = 1 - (len(used) / recipe.rotations / _PLENTY) ** 2
    if fading > 0 and settings.map != "scaling":
        sentences = int(np.count_nonzero(sentence_sums(used, lengths)))
        return _for_few_words(recipe, settings, sentences, width, fading)
    plain_distance = settings.pairwise and not settings.labelled and len(settings.objectives) < 3
    if settings.lambda_s and plain_distance:  # Longer steps gather the same ρ into fewer columns.
        return replace(recipe, rate=1.9 * recipe.rate)
    return recipe


def _for_few_words(
    recipe: Recipe, settings: Settings, sentences: int, width: int, fading: float
) -> Recipe:
    """Return a recipe that gathers the structure into few columns, and leaves out the noise.

    That takes V more steps than fitting the noise does, and the more the wider the vectors are.
    """
    recipe = replace(
        recipe,
        rate=1.5 * recipe.rate,
        least_steps=2 * recipe.least_steps,
        most_passes=min(100, max(2 * recipe.most_passes, width // 2)),
        scarcity=fading * math.sqrt(width / _USUAL_WIDTH),
        noise_factor=fmean(readout.internals.noise for readout in settings.readouts.values()),
    )
    if len(settings.objectives) > 1:
        return recipe  # They take longer to agree on a direction, whose weight must live till then.
    delay = _DELAY_STEPS * (1 + recipe.rotations) / recipe.steps(sentences)
    return replace(recipe, pruning_delay=min(recipe.pruning_delay, delay))


def shape_of(
    settings: Settings, used: NDArray[np.bool_], lengths: Indices, width: int
) -> StackShape:
    readouts = sorted(readout.name for readout in settings.readouts.values())
    return StackShape(
        settings.kind,
        settings.norm,
        tuple(readouts),
        settings.labelled,
        settings.rotations,
        np.packbits(used).tobytes(),
        int(used.sum()),
        int(np.count_nonzero(sentence_sums(used, lengths))),
        replace(fitted_recipe(settings, used, lengths, width), rate=0),
    )


def columns(settings: Settings, width: int) -> int:
    """Return how many dimensions a probe starts with, under either solver."""
    thin = settings.solver == "fast" and settings.map != "scaling"
    return min(width, recipe_for(settings).rank) if thin else width
