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

import numpy as np
import torch

from orthoray.probes.applying import of_probe
from orthoray.probes.data import Split
from orthoray.probes.layout import stack_order
from orthoray.probes.probe import Probe
from orthoray.probes.recipe import ADAPTING, fitted_recipe, fixed_rank, shape_of
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes, principal_axes
from orthoray.probes.solvers.gradients import in_use
from orthoray.probes.solvers.replay import stepper_for
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.probes.solvers.training import Epoch, SplitLoss, StackWeights, linear_probe
from orthoray.support.arrays import sentence_sums

_SATURATED = 0.95
"""If more than this share of the columns lives to the end, there may have been too few."""
_LEAST_GAIN = 0.01
"""The share of the dev loss that twice the columns must take off, to be kept."""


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
        train = train.with_labels(self._labels)
        dev = dev.with_labels(self._labels)
        used = {names: train.used_words(names) for names in {t.targets for t in trials}}
        width = train.vectors.shape[1]
        if len({shape_of(t, used[t.targets], train.lengths, width) for t in trials}) > 1:
            raise ValueError("the trials of a stack must have one shape")
        if not used[trials[0].targets].any():
            raise ValueError(f"none of its {len(train)} sentences has a target; use more")
        axes = None if trials[0].map == "scaling" else axes or principal_axes(train.vectors)
        self._trials = trials
        self._train = train
        self._axes = axes
        self._starts = starts
        self._recipes = [
            ADAPTING if starts else fitted_recipe(t, used[t.targets], train.lengths, width)
            for t in trials
        ]
        dev = dev.only({name for trial in trials for name in trial.objectives})
        self._dev = [_DevLoss(treebank) for treebank in dev.treebanks()]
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
        recipes = [replace(self._recipes[n], rank=rank) for n in numbers]
        trials = [self._trials[n] for n in numbers]
        stack = StackedProbes(trials, recipes, self._train, self._axes, self._starts)
        keeps_rank = self._starts or stack.v is None or fixed_rank(trials[0])
        self._can_grow = not keeps_rank and rank < stack.most_columns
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
        self, stack: StackedProbes, weights: StackWeights, numbers: list[int], steps: int
    ) -> dict[int, dict[str, float]]:
        """Return the points that an epoch of so many steps adds to each trial's curves."""
        trials = [self._trials[number] for number in numbers]
        rotations = trials[0].rotations or [0] * len(self._dev)
        dev_losses = [
            dev(trials, weights, rotation)
            for dev, rotation in zip(self._dev, rotations, strict=True)
        ]
        columns = {
            "train_loss": stack.summed_loss / steps,
            "dev_loss": torch.stack(dev_losses).mean(0),
            "rank": stack.alive().sum(1),
            "sparsity": stack.d.values.sum((1, 2)) * (stack.unit if stack.v is None else 1),
        }
        stack.summed_loss.zero_()
        values = {name: column.tolist() for name, column in columns.items()}
        return {
            number: {"step": self._steps_taken}
            | {k: v[index] for k, v in values.items() if k != "sparsity" or trials[index].lambda_s}
            for index, number in enumerate(numbers)
        }

    def _weights(self, stack: StackedProbes) -> StackWeights:
        d = stack.d.values
        parameters = [
            in_use(trained.readout, trained.values, d[:, position])
            for position, trained in enumerate(stack.parameters)
        ]
        if self._axes is None:
            return StackWeights(None, d, parameters)
        return StackWeights(stack.rotations(self._axes.directions), d / stack.unit, parameters)

    def _probe(
        self, settings: Settings, on_host: Callable[[], StackWeights], index: int, unit: float
    ) -> Probe:
        """Return the probe of the trial at this index in its stack, without its dead columns."""
        weights = on_host()
        readouts = settings.readouts
        order = stack_order(settings.objectives)
        d = weights.d[index, [order.index(name) for name in settings.objectives]]
        parameters = {
            name: of_probe(values, index)
            for name, values in zip(order, weights.parameters, strict=True)
        }
        if weights.v is None:
            return Probe(settings, None, d, unit, self._labels, parameters)
        kept = d.any(0) | (not all(readout.prunable for readout in readouts.values()))
        v = weights.v[index][..., kept]
        d = d[:, kept]
        for objective, values in parameters.items():
            declared = readouts[objective].parameters
            parameters[objective] = {
                name: tensor[..., kept] if declared[name].has_rank else tensor
                for name, tensor in values.items()
            }
        if settings.is_linear:
            return linear_probe(settings, v[0], d[0], unit, self._labels, parameters[order[0]])
        return Probe(settings, v if settings.rotations else v[0], d, unit, self._labels, parameters)


def _gains(wider: Epoch, narrower: Epoch) -> bool:
    return wider.figures["dev_loss"] < (1 - _LEAST_GAIN) * narrower.figures["dev_loss"]


class _DevLoss:
    """Each trial's loss on whole dev sentences: the mean over those that have a target."""

    def __init__(self, dev: Split) -> None:
        self._loss = SplitLoss(dev)
        self._sentences = cache(
            lambda names: np.count_nonzero(sentence_sums(dev.used_words(names), dev.lengths))
        )

    def __call__(
        self, trials: Sequence[Settings], weights: StackWeights, rotation: int
    ) -> torch.Tensor:
        counts = [max(1, self._sentences(trial.objectives)) for trial in trials]
        totals = self._loss.total(trials, weights, rotation)
        return totals / torch.tensor(counts, device=totals.device)
