"""Many `fast` trials as one tensor program.

Each trial has its own start, batches, objectives and λ_S; only the shapes are shared. A step reads
nothing back from the device, changes no shape and writes in place, so that a GPU can replay it.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from orthoray.probes.data import Split
from orthoray.probes.packing import ROW
from orthoray.probes.probe import Probe
from orthoray.probes.readouts import polar, stack_gradients
from orthoray.probes.readouts.gradients import Gradients
from orthoray.probes.recipe import Recipe
from orthoray.probes.rows import RowBatch, Rows
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes
from orthoray.probes.solvers.manifold import newton_schulz_, qr_, tangent
from orthoray.probes.solvers.parameters import Classifier, Pace, Parameter
from orthoray.probes.solvers.start import (
    coordinate_sizes,
    random_rotations,
    trained_weights,
    typical_scales,
)
from orthoray.structures.objective import DEPTH, LABEL, READOUTS, readout_of
from orthoray.support.products import has_quick_bfloat16, product, tensor_float_32

_WARM_UP = 10
_SCALING_RATE = {"orthogonal": 0.25, "linear": 0.25, "polar": 0.25, "scaling": 0.1}
"""As a share of the weights' starting size."""
_LABEL_SCALE = 0.5
_LABEL_SPARSITY = 2e-3
"""Added to a label's λ_S. A softmax never gains by a weight of zero, so it would select all."""
_NORM_MEMORY = 25
"""Steps over which the norm of an objective's gradient is averaged."""
_MOST_OFFSET = 32
"""How many deviations from zero an axis may lie, for bfloat16's 8 bits to resolve its words."""
_NOISE_ROWS = 64
_MOST_COPIED_BYTES = 2**30
"""Larger vectors are rounded to bfloat16 batch by batch, which is slower but needs no copy."""


class _Schedule(NamedTuple):
    """What changes from one step to the next."""

    lr_factor: Tensor
    updates: Tensor
    v_lr_factor: Tensor
    v_updates: Tensor
    """Several rotations take the steps in turn, so each has had fewer updates than d."""
    before_pruning: Tensor
    pruning: Tensor
    """One of these two is 1, and the other 0."""
    forgetting: Tensor
    """The weight of this step in the running norm of an objective's gradient."""


def depths_first(objectives: Sequence[str]) -> list[str]:
    """Return the order in which a stack holds a trial's objectives."""
    in_order = sorted(objectives, key=lambda name: READOUTS.index(readout_of(name)))
    labels = iter(sorted(name for name in objectives if readout_of(name) == LABEL))
    return [next(labels) if readout_of(name) == LABEL else name for name in in_order]


class StackedProbes:
    """The parameters of a stack's trials. Without `axes`, they are scaling vectors alone.

    With `starts`, each trial begins as that probe, and only its V is trained.
    """

    def __init__(
        self,
        trials: Sequence[Settings],
        recipes: Sequence[Recipe],
        train: Split,
        axes: PrincipalAxes | None,
        starts: Sequence[Probe] = (),
    ) -> None:
        first, recipe, move = trials[0], recipes[0], train.on_device
        self.kind, self.p, self._groups = first.kind, first.p, recipe.rotations
        self.depths = sum(readout_of(name) == DEPTH for name in first.objectives)
        names = list(dict.fromkeys(name for trial in trials for name in trial.targets))
        self.rows = Rows(train, names, recipe, first.rotations, edges=self.kind == "polar")
        self.steps = recipe.steps(self.rows.sentences)
        self._objectives = move(
            np.array([self.rows.numbers(depths_first(trial.targets)) for trial in trials])
        )
        randoms = [np.random.default_rng([trial.seed, 1]) for trial in trials]
        held = np.array([[readout_of(name) == LABEL] for name in depths_first(first.objectives)])

        self.v: Parameter | None = None
        sizes: Tensor | float = 1.0
        if axes is None:
            self._vectors, self._bfloat16 = train.vectors, False
            self.unit, sizes = coordinate_sizes(train.vectors, _only_distances(first))
        else:
            self._start_rotations(trials, recipes, axes)
        if starts and axes is not None:
            self._start_from(starts, axes)
        else:
            self.d = self._starting_scales(sizes, move(held), randoms)
            seeds, rank = [trial.seed for trial in trials], self.d.values.shape[2]
            self.classifiers = [
                Classifier.random(seeds, len(train.labels[name]), rank, train.vectors.device)
                for name in first.labelled
            ]
        thin = 2 * self.d.values.shape[2] <= self._vectors.shape[1]
        self._retract = newton_schulz_ if thin else qr_
        if self.kind == "polar":
            self.classifiers[0].weights.values.zero_()
        if self._bfloat16 and self._vectors.nbytes <= _MOST_COPIED_BYTES:
            self._vectors = self._vectors.bfloat16()

        strengths = np.array([trial.lambda_s + _LABEL_SPARSITY * held for trial in trials], "f4")
        self._lambda_s = move(strengths) * (self.unit if axes is None else 1)
        self._noise: Float[Tensor, "row slot width"] | None = None
        if recipe.scarcity:
            self._lambda_s += self._shrinkage(trials, recipe, train, move(held))
            noise = move(_unit_noise(self._vectors.shape[1])) * recipe.noise
            self._noise = noise.bfloat16() if self._bfloat16 else noise
        self._order = move(np.stack([self.rows.order(self.steps, r) for r in randoms], 1))
        self._schedule = move(_schedule(self.steps, recipe.pruning_delay, self._groups))
        self._step = move(np.zeros(1, np.int64))
        self._gradient_norms = torch.zeros_like(self.d.values[..., :1])
        self.summed_loss: Float[Tensor, " trial"] = torch.zeros_like(self.d.values[:, 0, 0])

    def _start_rotations(
        self, trials: Sequence[Settings], recipes: Sequence[Recipe], axes: PrincipalAxes
    ) -> None:
        """Give each trial a random V. Where it has several, all start alike."""
        self._vectors, self.unit = axes.train, float(axes.unit)
        seeds = [trial.seed for trial in trials]
        start = random_rotations(seeds, axes, recipes[0].rank, _only_distances(trials[0]))
        rates = torch.tensor([own.rate for own in recipes], device=start.v.device)[:, None, None]
        self.v = Parameter.at(start.v.repeat(1, self._groups, 1), rates * start.step_sizes)
        self.most_columns = start.most_columns
        offsets = axes.spreads / axes.deviations.clamp(min=1)
        self._bfloat16 = has_quick_bfloat16(rates.device) and bool(offsets.max() <= _MOST_OFFSET)

    def _start_from(self, probes: Sequence[Probe], axes: PrincipalAxes) -> None:
        assert self.v is not None
        orders = [depths_first(probe.objectives) for probe in probes]
        v, d, classifiers = trained_weights(probes, orders, axes)
        self.v, self.d = (
            Parameter.at(v, self.v.rates),
            Parameter.at(d, torch.zeros_like(d[..., :1])),
        )
        self.classifiers = [Classifier.of(own, trained=False) for own in classifiers]

    def _starting_scales(
        self,
        sizes: Tensor | float,
        is_label: Bool[Tensor, "objective 1"],
        randoms: list[np.random.Generator],
    ) -> Parameter:
        words = self._vectors[self.rows.sample].float() / sizes
        v = None if self.bases is None else self.bases[:, : words.shape[1]]
        mean_targets = self.rows.mean_targets[self._objectives[:, -len(is_label) :]]
        typical = typical_scales(words, v, mean_targets, self.depths, self.p)
        typical = typical.masked_fill(is_label, _LABEL_SCALE) / sizes
        shape = typical.shape[1], (words if v is None else v).shape[-1]
        jitter = np.stack([random.uniform(0.5, 1.5, shape) for random in randoms]).astype("f4")
        values = typical * torch.from_numpy(jitter).to(typical.device)
        return Parameter.at(values, typical * _SCALING_RATE[self.kind])

    def _shrinkage(
        self,
        trials: Sequence[Settings],
        recipe: Recipe,
        train: Split,
        is_label: Bool[Tensor, "objective 1"],
    ) -> Float[Tensor, "trial objective 1"]:
        """Return what is added to each objective's λ_S on a small treebank.

        Targets s times as large have a loss s times and a d √s times as large. So the penalty grows
        with the root of the mean target, and the probe does not depend on the targets' unit.
        """
        strengths = [
            [
                recipe.shrinkage(name, int(np.count_nonzero(train.targets(name))))
                for name in depths_first(trial.objectives)
            ]
            for trial in trials
        ]
        mean_targets = self.rows.mean_targets[self._objectives[:, -len(is_label) :], None]
        sizes = mean_targets.masked_fill(is_label, 1).sqrt()
        return train.on_device(np.array(strengths, "f4"))[..., None] * sizes

    @property
    def state(self) -> list[Tensor]:
        """The tensors that a step changes."""
        parameters = [self.d, *([self.v] if self.v else [])]
        for classifier in self.classifiers:
            parameters += [classifier.weights, classifier.biases]
        counters = [self._step, self._gradient_norms, self.summed_loss]
        return [*counters, *(tensor for parameter in parameters for tensor in parameter.state)]

    @property
    def bases(self) -> Float[Tensor, "trial width rank"] | None:
        """Each trial's V, along the layer's principal axes. Several lie one below the other."""
        return None if self.v is None else self.v.values

    @torch.inference_mode()
    def step(self) -> None:
        """Take one step of Adam for every trial, each on its next batch."""
        now = _Schedule(*self._schedule[self._step][0])
        pace = Pace(now.lr_factor, now.updates)
        rows = self._order[self._step][0]
        batch = self.rows.batch(rows, self._objectives, self.depths)
        turn = self._step % self._groups if self._groups > 1 else None
        v = self.v if self.v is None or turn is None else self.v.rotation(turn)
        self._step += 1
        with tensor_float_32(self._bfloat16):
            x, z = self._project(batch.words, rows, v)
            loss, dz, dd, in_classifiers = self._gradients(z, batch, now.forgetting)
            self.summed_loss += loss
            self._update_scaling(dd, pace, now)
            for own, dw, db in zip(
                self.classifiers, in_classifiers[::2], in_classifiers[1::2], strict=False
            ):
                own.descend(dw, db, pace)
            if v is not None:
                dv = product(x.mT, dz.to(x.dtype)).float()
                self._update_rotation(v, dv, Pace(now.v_lr_factor, now.v_updates))
        if self.v is not None and v is not None and turn is not None:
            self.v.set_rotation(turn, v)

    def _gradients(self, z: Tensor, batch: RowBatch, forgetting: Tensor) -> Gradients:
        d, classifiers = self.d.values, self.classifiers
        if self.kind == "polar":
            angles, sums = polar.stack_gradients(
                z, d, batch, classifiers[0].weights.values.shape[1]
            )
            classifiers[0].track(sums)
            loss, dz, dd, _ = stack_gradients(z, d, batch)
            return Gradients(loss + angles.loss, dz.add_(angles.words), dd + angles.scales)
        weigh = partial(self._objective_weights, forgetting) if d.shape[1] > 1 else None
        values = [(own.weights.values, own.biases.values) for own in classifiers]
        return stack_gradients(z, d, batch, self.p, weigh, values)

    def _project(
        self, words: Int[Tensor, "trial word"], rows: Int[Tensor, "trial row"], v: Parameter | None
    ) -> tuple[Tensor, Tensor]:
        """Return the batch's vectors, with any noise, and the same rotated."""
        x = self._vectors.index_select(0, words.flatten()).unflatten(0, words.shape)
        x = x.bfloat16() if self._bfloat16 else x.float()
        if self._noise is not None:  # A row meets other noise in each step that draws it.
            drawn = (rows + self._step).remainder_(_NOISE_ROWS).flatten()
            x += self._noise.index_select(0, drawn).view_as(x)
        return x, x if v is None else product(x, v.values.to(x.dtype)).float()

    def _objective_weights(self, forgetting: Tensor, objectives: slice, norms: Tensor) -> Tensor:
        """Return one over each objective's running gradient norm.

        Unweighted, position's large targets dominate V's gradient, and syntax suffers.
        """
        running = self._gradient_norms[:, objectives].lerp_(norms, forgetting)
        return running.clamp(min=1e-20).reciprocal_()

    def _update_scaling(self, gradient: Tensor, pace: Pace, now: _Schedule) -> None:
        """Take a step on the scaling weights, and keep them from going negative.

        A weight at zero has no gradient but λ_S's, so it stays there for good.
        """
        self.d.descend(gradient.addcmul_(self._lambda_s, now.pruning), pace)
        self.d.values.clamp_(min=self.d.rates * now.before_pruning)

    def _update_rotation(self, v: Parameter, gradient: Tensor, pace: Pace) -> None:
        if self.kind == "orthogonal":
            v.descend(tangent(v.values, gradient), pace)
            self._retract(v.values, self.alive()[:, None])
        else:  # A linear probe is the same product V·diag(d), with columns at any angle.
            v.descend(gradient, pace)
            v.values.div_(torch.linalg.vector_norm(v.values, dim=1, keepdim=True))

    def alive(self) -> Bool[Tensor, "trial rank"]:
        """Return the columns in which any objective has a weight above zero."""
        return self.d.values.any(1)

    def keep_trials(self, numbers: Sequence[int]) -> None:
        kept = torch.tensor(numbers, device=self._step.device)
        self.v, self.d = self.v and self.v.of_trials(kept), self.d.of_trials(kept)
        self._objectives, self._lambda_s = self._objectives[kept], self._lambda_s[kept]
        self._gradient_norms, self.summed_loss = self._gradient_norms[kept], self.summed_loss[kept]
        self._order = self._order[:, kept]
        for own in self.classifiers:
            own.weights, own.biases = own.weights.of_trials(kept), own.biases.of_trials(kept)

    def prune(self, multiple_of: int) -> None:
        """Remove as many dead columns as every trial has. No trial's result depends on it."""
        if self.v is None:
            return
        alive = self.alive()
        rank = -(-max(1, int(alive.sum(1).max())) // multiple_of) * multiple_of
        if rank < alive.shape[1]:
            columns = alive.byte().argsort(dim=1, descending=True, stable=True)[:, None, :rank]
            self.v, self.d = self.v.of_columns(columns), self.d.of_columns(columns)
            for own in self.classifiers:
                own.weights = own.weights.of_columns(columns)

    def rotations(
        self, directions: Float[Tensor, "width width"]
    ) -> Float[Tensor, "trial rotation width rank"]:
        """Return each V in the vectors' own coordinates, made orthonormal in full precision."""
        assert self.v is not None
        v = product(directions, self.v.values.reshape(-1, len(directions), self.d.values.shape[2]))
        if self.kind == "orthogonal":
            self._retract(v, self.alive()[:, None].repeat_interleave(self._groups, 0))
        return v.unflatten(0, (-1, self._groups))


@lru_cache(maxsize=1)
def _unit_noise(width: int) -> np.ndarray:
    """Return rows of Gaussian noise. Drawing them in a step would tie a trial to its device."""
    return np.random.default_rng(0).standard_normal((_NOISE_ROWS, ROW, width), np.float32)


def _only_distances(settings: Settings) -> bool:
    return settings.pairwise == len(settings.objectives)


def _schedule(steps: int, pruning_delay: float, rotations: int) -> np.ndarray:
    """Return a row for each step, with the fields of `_Schedule` as its columns."""
    done = np.arange(1, steps + 1)
    v_updates = (done - 1) // rotations + 1
    left = 1 - (done - 1) / steps
    waits = done <= pruning_delay * steps
    columns = [
        np.minimum(done / _WARM_UP, left),
        done,
        np.minimum(v_updates / _WARM_UP, left),
        v_updates,
        waits,
        ~waits,
        1 / np.minimum(done, _NORM_MEMORY),
    ]
    return np.stack(columns, 1).astype("f4")
