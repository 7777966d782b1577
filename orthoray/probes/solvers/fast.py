"""The `fast` solver: the paper's model, fitted on the constraint instead of by a penalty.

A trained probe uses a small share of the dimensions, so V is thin, and loses each column whose
scaling weights have all reached zero. Vectors are measured in their own units, so that nothing
here depends on their scale. The constants were chosen on EWT's dev split, with BERT-large.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from orthoray.probes.blocks import blocks, sentence_losses
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe
from orthoray.probes.readouts import equations_of, label
from orthoray.probes.recipe import ADAPTING, Recipe, fitted_recipe, shape_of
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes, principal_axes
from orthoray.probes.solvers.replay import stepper_for
from orthoray.probes.solvers.stack import StackedProbes, depths_first
from orthoray.probes.solvers.training import Epoch
from orthoray.structures.objective import LABEL, readout_of
from orthoray.support.arrays import sentence_sums
from orthoray.support.products import product

_SATURATED = 0.95
"""If more than this share of the columns lives to the end, there may have been too few."""
_LEAST_GAIN = 0.01
"""The share of the dev loss that twice the columns must take off, to be kept."""


class Weights(NamedTuple):
    """A stack's parameters, in the coordinates and units of the vectors as they were given."""

    v: Float[Tensor, "trial rotation width rank"] | None
    d: Float[Tensor, "trial objective rank"]
    classifiers: list[label.Classifiers]

    def on_host(self) -> "Weights":
        v = None if self.v is None else self.v.cpu()
        return Weights(v, self.d.cpu(), [own.cpu() for own in self.classifiers])


class FastSolver:
    """Trains a stack epoch by epoch. Trials are known by their numbers in `trials`.

    With `starts`, it adapts those probes' rotations to `train`, along their own `axes`.
    """

    def __init__(
        self,
        trials: Sequence[Settings],
        train: Split,
        dev: Split,
        axes: PrincipalAxes | None,
        starts: Sequence[Probe] = (),
    ) -> None:
        seen = {name: train.labels_in_use(name) for name in trials[0].labelled}
        self._labels = starts[0].labels if starts else seen
        train, dev = train.with_labels(self._labels), dev.with_labels(self._labels)
        used = {names: train.used_words(names) for names in {t.targets for t in trials}}
        width = train.vectors.shape[1]
        if len({shape_of(t, used[t.targets], train.lengths, width) for t in trials}) > 1:
            raise ValueError("the trials of a stack must have one shape")
        if not used[trials[0].targets].any():
            raise ValueError(f"none of its {len(train)} sentences has a target; use more")
        axes = None if trials[0].kind == "scaling" else axes or principal_axes(train.vectors)
        self._trials, self._train, self._axes, self._starts = trials, train, axes, starts
        self._recipes = [
            ADAPTING if starts else fitted_recipe(t, used[t.targets], train.lengths, width)
            for t in trials
        ]
        dev = dev.only({name for trial in trials for name in trial.objectives})
        self._dev = [_DevLoss(own) for own in dev.treebanks()]
        self._steps_taken = 0
        self._can_grow = False

    def epochs(self, stopped: Container[int]) -> Iterator[dict[int, Epoch]]:
        """Yield each epoch's results by trial, and no results while a device is taking steps.

        A trial that ends with nearly all its columns alive is trained again with twice as many,
        for as long as that lowers its dev loss. The epochs of an attempt that does not are dropped.
        """
        rank = self._recipes[0].rank
        crowded: dict[int, Epoch] = {}
        for epochs in self._attempt(list(range(len(self._trials))), rank, stopped):
            crowded |= {n: epoch for n, epoch in epochs.items() if self._is_crowded(epoch, rank)}
            yield {n: epoch for n, epoch in epochs.items() if n not in crowded}
        while crowded := {n: epoch for n, epoch in crowded.items() if n not in stopped}:
            rank *= 2
            wider: dict[int, list[Epoch]] = defaultdict(list)
            for epochs in self._attempt(list(crowded), rank, stopped):
                for number, epoch in epochs.items():
                    wider[number].append(epoch)
                yield {}
            kept = {
                number: [narrower, *wider[number]]
                if _gains(wider[number][-1], narrower)
                else [narrower]
                for number, narrower in crowded.items()
            }
            crowded = {}
            for number, (*earlier, last) in kept.items():
                for epoch in earlier:
                    if number not in stopped:
                        yield {number: replace(epoch, last=False)}
                if earlier and self._is_crowded(last, rank):
                    crowded[number] = last
                elif number not in stopped:
                    yield {number: last}

    def _is_crowded(self, epoch: Epoch, rank: int) -> bool:
        return self._can_grow and epoch.last and epoch.figures["rank"] > _SATURATED * rank

    def _attempt(
        self, numbers: list[int], rank: int, stopped: Container[int]
    ) -> Iterator[dict[int, Epoch]]:
        """Train these trials from the start, with so many columns."""
        recipes: list[Recipe] = [replace(self._recipes[n], rank=rank) for n in numbers]
        trials = [self._trials[n] for n in numbers]
        stack = StackedProbes(trials, recipes, self._train, self._axes, self._starts)
        fixed_rank = self._starts or trials[0].kind in ("scaling", "polar")
        self._can_grow = not fixed_rank and rank < stack.most_columns
        steps_left = stack.steps
        with closing(stepper_for(stack)) as stepper:
            for epochs_left in range(recipes[0].epochs, 0, -1):
                steps = steps_left // epochs_left
                steps_left -= steps
                self._steps_taken += steps
                stepper.launch(steps)
                yield {}
                stepper.join()
                weights = self._weights(stack)
                figures = self._figures(stack, weights, numbers, steps)
                on_host = cache(weights.on_host)
                yield {
                    number: Epoch(
                        figures[number],
                        partial(self._probe, self._trials[number], on_host, index, stack.unit),
                        last=epochs_left == 1,
                        warning=stepper.warning,
                    )
                    for index, number in enumerate(numbers)
                }
                staying = [index for index, number in enumerate(numbers) if number not in stopped]
                if not staying:
                    return
                if len(staying) < len(numbers):
                    stack.keep_trials(staying)
                    numbers = [numbers[index] for index in staying]

    def _figures(
        self, stack: StackedProbes, weights: Weights, numbers: list[int], steps: int
    ) -> dict[int, dict[str, float]]:
        """Return the points that an epoch of so many steps adds to each trial's curves."""
        trials, d = [self._trials[n] for n in numbers], stack.d.values
        rotations = trials[0].rotations or [0] * len(self._dev)
        dev_losses = [
            dev(trials, weights, own) for dev, own in zip(self._dev, rotations, strict=True)
        ]
        columns = {
            "train_loss": stack.summed_loss / steps,
            "dev_loss": torch.stack(dev_losses).mean(0),
            "rank": stack.alive().sum(1),
            "sparsity": d.sum((1, 2)) * (stack.unit if stack.v is None else 1),
        }
        stack.summed_loss.zero_()
        values = {name: column.tolist() for name, column in columns.items()}
        return {
            n: {"step": self._steps_taken}
            | {k: v[place] for k, v in values.items() if k != "sparsity" or trials[place].lambda_s}
            for place, n in enumerate(numbers)
        }

    def _weights(self, stack: StackedProbes) -> Weights:
        classifiers = [own.values for own in stack.classifiers]
        if self._axes is None:
            return Weights(None, stack.d.values, classifiers)
        v = stack.rotations(self._axes.directions)
        return Weights(v, stack.d.values / stack.unit, classifiers)

    def _probe(
        self, settings: Settings, weights: Callable[[], Weights], place: int, unit: float
    ) -> Probe:
        rotations, scales, classifiers = weights()
        held, classifiers = depths_first(settings.objectives), [own[place] for own in classifiers]
        d = scales[place, [held.index(name) for name in settings.objectives]]
        if rotations is None:
            return Probe(settings, None, d, unit, self._labels, classifiers)
        alive = d.any(0)
        v, d = rotations[place][..., alive], d[:, alive]
        classifiers = [torch.cat([own[:, :-1][:, alive], own[:, -1:]], 1) for own in classifiers]
        if settings.kind == "polar":
            classifiers = [normalize(classifiers[0], eps=1e-30)]
        if settings.is_linear:
            return Probe.from_matrix(settings, v[0] * d, unit, self._labels, classifiers)
        return Probe(
            settings, v if settings.rotations else v[0], d, unit, self._labels, classifiers
        )


def _gains(wider: Epoch, narrower: Epoch) -> bool:
    return wider.figures["dev_loss"] < (1 - _LEAST_GAIN) * narrower.figures["dev_loss"]


class _DevLoss:
    """Each trial's loss on whole dev sentences: the mean over those that have a target."""

    def __init__(self, dev: Split) -> None:
        self._split = dev.only_words_with_targets()
        self._blocks = [
            (block, {name: block.gold(name) for name in dev.gold}) for block in blocks(self._split)
        ]
        self._sentences = cache(
            lambda names: np.count_nonzero(sentence_sums(dev.used_words(names), dev.lengths))
        )

    def __call__(
        self, trials: Sequence[Settings], weights: Weights, rotation: int
    ) -> Float[Tensor, " trial"]:
        v, d = None if weights.v is None else weights.v[:, rotation], weights.d
        totals, classifiers = (
            d.new_zeros(len(d)),
            dict(zip(trials[0].labelled, weights.classifiers, strict=True)),
        )
        by_place = list(zip(*(depths_first(trial.objectives) for trial in trials), strict=True))
        for block, gold in self._blocks:
            x = block.vectors()
            z = x[None] if v is None else product(x.flatten(0, 1), v).unflatten(1, x.shape[:2])
            for place, names in enumerate(by_place):
                y, name = z * d[:, place, None, None], names[0]
                if readout_of(name) == LABEL:
                    losses = label.sentence_losses(label.logits(y, classifiers[name]), gold[name])
                else:
                    predicted = equations_of(name).predict(y, trials[0].p)
                    losses = sentence_losses(predicted, torch.stack([gold[n] for n in names]))
                totals += losses.sum(1)
        counts = [max(1, self._sentences(t.objectives)) for t in trials]
        return totals / torch.tensor(counts, device=d.device)
