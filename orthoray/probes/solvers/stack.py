"""Many `fast` trials as one tensor program.

Each trial has its own start, batches, objectives and λ_S; only the shapes are shared. With
traceable readouts, a step reads nothing back from the device, changes no shape and writes in place,
so that a GPU can replay it.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from orthoray.probes.applying import Parameters
from orthoray.probes.data import Split
from orthoray.probes.layout import readout_groups, stack_order
from orthoray.probes.probe import Probe
from orthoray.probes.recipe import Recipe
from orthoray.probes.rows import PackedRows, RowBatch
from orthoray.probes.settings import Map, Settings
from orthoray.probes.solvers.axes import PrincipalAxes
from orthoray.probes.solvers.gradients import gradients, summed
from orthoray.probes.solvers.manifold import newton_schulz_, qr_, tangent
from orthoray.probes.solvers.parameters import AdamClock, ReadoutParameters, Trained
from orthoray.probes.solvers.regularisation import sparsity_penalties, unit_noise
from orthoray.probes.solvers.schedule import Schedule, schedule_rows
from orthoray.probes.solvers.start import (
    coordinate_sizes,
    least_loss_scales,
    random_rotations,
    trained_weights,
)
from orthoray.readouts.gradients import Gradients, RowInputs
from orthoray.support.products import has_quick_bfloat16, product, tensor_float_32

_SCALING_RATE: dict[Map, float] = {"orthogonal": 0.25, "linear": 0.25, "scaling": 0.1}
"""The learning rate of d, as a share of its starting size."""
_CAUTION = 0.2
"""That rate is multiplied by this for a readout that does not know its scale. On GUM's dev split,
the full rate left a hyperbolic distance with 11 columns, and cost it 2.5 points of UUAS."""
_MOST_OFFSET = 32
"""How many deviations from zero an axis may lie, for bfloat16's 8 bits to resolve its words."""
_MOST_COPIED_BYTES = 2**30
"""Larger vectors are rounded to bfloat16 batch by batch, which is slower but needs no copy."""


class StackedProbes:
    """The trained tensors of a stack's trials. Without `axes`, they have no V.

    With `starts`, each trial begins as that probe, and only its V is trained. A trial's objectives
    are held in their `stack_order`.
    """

    def __init__(
        self,
        trials: Sequence[Settings],
        recipes: Sequence[Recipe],
        train: Split,
        axes: PrincipalAxes | None,
        starts: Sequence[Probe] = (),
    ) -> None:
        first = trials[0]
        recipe = recipes[0]
        self.map = first.map
        self.p = first.p
        self._rotation_count = recipe.rotations
        self._groups = readout_groups(first)
        readouts = [group.readout for group in self._groups]
        self.is_traceable = all(readout.traceable for readout in readouts)
        self.is_prunable = all(readout.prunable for readout in readouts)
        self._uses_autograd = not all(readout.internals.gradients for readout in readouts)
        self._is_shift_invariant = all(readout.shift_invariant for readout in readouts)

        targets = list(dict.fromkeys(name for trial in trials for name in trial.targets))
        self.rows = PackedRows(train, targets, recipe, first.rotations, first.edge_labels)
        self.steps = recipe.steps(self.rows.sentences)
        numbers = [self.rows.numbers(stack_order(trial.objectives)) for trial in trials]
        self._objectives = train.on_device(np.array(numbers))
        randoms = [np.random.default_rng([trial.seed, 1]) for trial in trials]

        self.v: Trained | None = None
        sizes: Tensor | float = 1.0
        if axes is None:
            self._vectors = train.vectors
            self._bfloat16 = False
            self.unit, sizes = coordinate_sizes(train.vectors, self._is_shift_invariant)
        else:
            self._start_rotations(trials, recipes, axes)
        if starts and axes is not None:
            self._start_from(starts, axes)
        else:
            self._start_parameters(trials, train)
            self.d = self._starting_scales(trials, sizes, randoms)
        is_thin = 2 * self.d.values.shape[2] <= self._vectors.shape[1]
        self._retract = newton_schulz_ if is_thin else qr_
        if self._bfloat16 and self._vectors.nbytes <= _MOST_COPIED_BYTES:
            self._vectors = self._vectors.bfloat16()

        mean_targets = self.rows.mean_targets[self._objectives]
        unit = self.unit if self.v is None else 1  # Along the axes, vectors are in their unit.
        self._lambda_s = sparsity_penalties(trials, recipe, train, mean_targets, unit)
        self._noise: Float[Tensor, "row slot width"] | None = None
        if recipe.scarcity:
            noise = train.on_device(unit_noise(self.rows.slots, self._vectors.shape[1]))
            noise = noise * recipe.noise
            self._noise = noise.bfloat16() if self._bfloat16 else noise
        orders = [self.rows.order(self.steps, random) for random in randoms]
        self._order = train.on_device(np.stack(orders, 1))
        schedule = schedule_rows(self.steps, recipe.pruning_delay, self._rotation_count)
        self._schedule = train.on_device(schedule)
        self._step = train.on_device(np.zeros(1, np.int64))
        self._gradient_norms = torch.zeros_like(self.d.values[..., :1])
        self.summed_loss: Float[Tensor, " trial"] = torch.zeros_like(self.d.values[:, 0, 0])

    def _start_rotations(
        self, trials: Sequence[Settings], recipes: Sequence[Recipe], axes: PrincipalAxes
    ) -> None:
        """Give each trial a random V. Where it has several, all start alike."""
        self._vectors = axes.train
        self.unit = float(axes.unit)
        seeds = [trial.seed for trial in trials]
        start = random_rotations(seeds, axes, recipes[0].rank, self._is_shift_invariant)
        rates = torch.tensor([recipe.rate for recipe in recipes], device=start.v.device)
        self.v = Trained.at(
            start.v.repeat(1, self._rotation_count, 1), rates[:, None, None] * start.step_sizes
        )
        self.most_columns = start.most_columns
        offsets = axes.spreads / axes.deviations.clamp(min=1)
        self._bfloat16 = has_quick_bfloat16(rates.device) and bool(offsets.max() <= _MOST_OFFSET)

    def _start_from(self, probes: Sequence[Probe], axes: PrincipalAxes) -> None:
        assert self.v is not None
        v, d, parameters = trained_weights(probes, axes)
        self.v = Trained.at(v, self.v.rates)
        self.d = Trained.at(d, torch.zeros_like(d[..., :1]))
        first = probes[0].settings
        self.parameters = [
            ReadoutParameters.frozen(first.readouts[name], values)
            for name, values in zip(stack_order(first.objectives), parameters, strict=True)
        ]

    def _start_parameters(self, trials: Sequence[Settings], train: Split) -> None:
        first = trials[0]
        seeds = [trial.seed for trial in trials]
        rank = (self._vectors if self.v is None else self.v.values).shape[-1]
        self.parameters = []
        for name in stack_order(first.objectives):
            sizes = {"rank": rank, "labels": len(train.labels.get(first.edge_labels or name, ()))}
            self.parameters.append(
                ReadoutParameters.at_start(first.readouts[name], seeds, sizes, train.vectors.device)
            )

    def _starting_scales(
        self, trials: Sequence[Settings], sizes: Tensor | float, randoms: list[np.random.Generator]
    ) -> Trained:
        """Return d at a size that suits each readout. `sizes` are those of the coordinates."""

        def rotated(words: Tensor) -> Tensor:
            x = self._vectors[words].float() / sizes
            return x if self.v is None else product(x, self.v.values[:, : x.shape[-1]])

        sample = rotated(self.rows.sample)
        sample = sample[None] if self.v is None else sample
        mean_targets = self.rows.mean_targets[self._objectives]
        parts = []
        for number, (readout, positions) in enumerate(self._groups):
            if readout.starting_scale:
                parts.append(readout.starting_scale(sample, mean_targets[:, positions], self.p))
                continue
            rows = [self.rows.order(1, np.random.default_rng([t.seed, 4]))[0] for t in trials]
            batch = self._batch(torch.from_numpy(np.stack(rows)).to(sample.device))
            z = rotated(batch.words)
            ones = z.new_ones(*self._objectives.shape, z.shape[-1])
            parts.append(least_loss_scales(readout, self._inputs(batch, z, ones)[number]))
        typical = torch.cat(parts, 1)[..., None] / sizes
        shape = typical.shape[1], sample.shape[-1]
        jitter = np.stack([random.uniform(0.5, 1.5, shape) for random in randoms]).astype("f4")
        values = typical * torch.from_numpy(jitter).to(typical.device)
        readouts = [parameters.readout for parameters in self.parameters]
        caution = np.array([[1 if r.starting_scale else _CAUTION] for r in readouts], "f4")
        rates = typical * _SCALING_RATE[self.map] * torch.from_numpy(caution).to(typical.device)
        return Trained.at(values, rates)

    @property
    def state(self) -> list[Tensor]:
        """The tensors that a step changes."""
        trained = [self.d, *([self.v] if self.v else [])]
        trained += [tensor for group in self.parameters for tensor in group.tensors.values()]
        counters = [self._step, self._gradient_norms, self.summed_loss]
        return [*counters, *(tensor for part in trained for tensor in part.state)]

    def step(self) -> None:
        """Take one step of Adam for every trial, each on its next batch."""
        with torch.inference_mode(not self._uses_autograd), tensor_float_32(self._bfloat16):
            now = Schedule(*self._schedule[self._step][0])
            rows = self._order[self._step][0]
            turn = self._step % self._rotation_count if self._rotation_count > 1 else None
            v = self.v if self.v is None or turn is None else self.v.rotation(turn)
            self._step += 1

            batch = self._batch(rows)
            x, z = self._project(batch.words, rows, v)
            found = self._gradients(batch, z, now.forgetting)
            self.summed_loss += found.loss
            self._update_scaling(found.scales, now)
            for parameters, gradient in zip(self.parameters, found.parameters, strict=True):
                parameters.descend(gradient, AdamClock(now.lr_factor, now.updates))
            if v is not None:
                self._update_rotation(v, product(x.mT, found.words.to(x.dtype)).float(), now)
            if self.v is not None and v is not None and turn is not None:
                self.v.set_rotation(turn, v)

    def _batch(self, rows: Int[Tensor, "trial row"]) -> RowBatch:
        return self.rows.batch(rows, self._objectives, self._groups)

    def _project(
        self, words: Int[Tensor, "trial word"], rows: Int[Tensor, "trial row"], v: Trained | None
    ) -> tuple[Tensor, Tensor]:
        """Return the batch's vectors, with any noise, and the same rotated."""
        x = self._vectors.index_select(0, words.flatten()).unflatten(0, words.shape)
        x = x.bfloat16() if self._bfloat16 else x.float()
        if self._noise is not None:  # A row meets other noise in each step that draws it.
            drawn = (rows + self._step).remainder_(len(self._noise)).flatten()
            x += self._noise.index_select(0, drawn).view_as(x)
        return x, x if v is None else product(x, v.values.to(x.dtype)).float()

    def _inputs(
        self,
        batch: RowBatch,
        z: Float[Tensor, "trial word rank"],
        d: Float[Tensor, "trial objective rank"],
    ) -> list[RowInputs]:
        """Return the batch as each readout gets it."""
        return [
            RowInputs(
                z.unflatten(1, (-1, self.rows.slots)),
                d[:, group.objectives],
                targets,
                batch.segments,
                self.p,
                [parameters.values for parameters in self.parameters[group.objectives]],
                edges=batch.edges,
            )
            for group, targets in zip(self._groups, batch.targets, strict=True)
        ]

    def _gradients(self, batch: RowBatch, z: Tensor, forgetting: Tensor) -> Gradients:
        """Return each trial's loss over all its objectives, with its gradients."""
        parts: list[Gradients] = []
        for group, inputs in zip(self._groups, self._inputs(batch, z, self.d.values), strict=True):
            if len(self.parameters) > 1:
                norms = self._gradient_norms[:, group.objectives]
                inputs = inputs._replace(weigh=partial(_objective_weights, norms, forgetting))
            parts += gradients(group.readout, inputs)
        in_parameters: list[Parameters] = []
        for part in parts:
            in_parameters += part.parameters or [{}] * part.scales.shape[1]
        return summed(parts)._replace(parameters=in_parameters)

    def _update_scaling(self, gradient: Tensor, now: Schedule) -> None:
        """Take a step on the scaling weights, and keep them from going negative.

        A weight at zero has no gradient but λ_S's, so it stays there for good.
        """
        gradient.addcmul_(self._lambda_s, now.pruning)
        self.d.descend(gradient, AdamClock(now.lr_factor, now.updates))
        self.d.values.clamp_(min=self.d.rates * now.before_pruning)

    def _update_rotation(self, v: Trained, gradient: Tensor, now: Schedule) -> None:
        clock = AdamClock(now.v_lr_factor, now.v_updates)
        if self.map == "orthogonal":
            v.descend(tangent(v.values, gradient), clock)
            self._retract(v.values, self._kept_columns()[:, None])
        else:  # A linear probe is the same product V·diag(d), with columns at any angle.
            v.descend(gradient, clock)
            v.values.div_(torch.linalg.vector_norm(v.values, dim=1, keepdim=True))

    def alive(self) -> Bool[Tensor, "trial rank"]:
        """Return the columns in which any objective has a weight above zero."""
        return self.d.values.any(1)

    def _kept_columns(self) -> Bool[Tensor, "trial rank"]:
        return self.alive() if self.is_prunable else torch.ones_like(self.alive())

    def keep_trials(self, numbers: Sequence[int]) -> None:
        kept = torch.tensor(numbers, device=self._step.device)
        self.v = self.v and self.v.of_trials(kept)
        self.d = self.d.of_trials(kept)
        self._objectives = self._objectives[kept]
        self._lambda_s = self._lambda_s[kept]
        self._gradient_norms = self._gradient_norms[kept]
        self.summed_loss = self.summed_loss[kept]
        self._order = self._order[:, kept]
        for parameters in self.parameters:
            parameters.keep_trials(kept)

    def prune(self, multiple_of: int) -> None:
        """Remove as many dead columns as every trial has. No trial's result depends on it."""
        if self.v is None or not self.is_prunable:
            return
        alive = self.alive()
        rank = multiple_of * math.ceil(max(1, int(alive.sum(1).max())) / multiple_of)
        if rank < alive.shape[1]:
            columns = alive.byte().argsort(dim=1, descending=True, stable=True)[:, :rank]
            self.v = self.v.of_columns(columns)
            self.d = self.d.of_columns(columns)
            for parameters in self.parameters:
                parameters.keep_columns(columns)

    def rotations(
        self, directions: Float[Tensor, "width width"]
    ) -> Float[Tensor, "trial rotation width rank"]:
        """Return each V in the vectors' own coordinates, made orthonormal in full precision."""
        assert self.v is not None
        v = product(directions, self.v.values.reshape(-1, len(directions), self.d.values.shape[2]))
        if self.map == "orthogonal":
            kept = self._kept_columns()[:, None].repeat_interleave(self._rotation_count, 0)
            self._retract(v, kept)
        return v.unflatten(0, (-1, self._rotation_count))


def _objective_weights(
    running_norms: Tensor, forgetting: Tensor, objectives: slice, norms: Tensor
) -> Tensor:
    """Return one over each objective's running gradient norm, which this updates.

    Unweighted, position's large targets dominate V's gradient, and syntax suffers.
    """
    return running_norms[:, objectives].lerp_(norms, forgetting).clamp(min=1e-20).reciprocal_()
