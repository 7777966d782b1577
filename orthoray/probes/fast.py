"""The `fast` solver: the paper's model, fitted on the constraint instead of by a penalty.

A trained probe uses a small share of the dimensions, so V is thin, and loses each column whose
scaling weights have all reached zero. Vectors are measured in their own units, so that nothing
here depends on their scale. The constants were chosen on EWT's dev split, with BERT-large.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.arrays import Indices
from orthoray.probes.axes import Prepared, prepare, sample_of, unit_of
from orthoray.probes.data import Batch, Split
from orthoray.probes.geometry import squared_norms
from orthoray.probes.gradients import gradients
from orthoray.probes.manifold import Adam, retract, tangent
from orthoray.probes.probe import Probe
from orthoray.probes.recipe import Recipe, recipe_for
from orthoray.probes.settings import Settings, is_distance
from orthoray.probes.training import Epoch, split_losses
from orthoray.products import product

_WARM_UP = 10
_SCALING_RATE = {"orthogonal": 0.25, "linear": 0.25, "scaling": 0.1}
"""As a share of the weights' starting size."""
_KNEE = 2.0
"""Along an axis that spreads by more units than this, V starts smaller and moves more slowly, in
proportion. Otherwise an offset or a few huge coordinates would drown all else."""
_HUGE = 4 * _KNEE
"""V starts with nothing of such an axis, and is kept too thin to span it: keeping the columns
orthogonal to one that lay along it would shake them all."""
_CROWDED = 0.95
"""If more than this share of the columns lives to half time, there were too few."""
_PRUNE_EVERY = 10
_WEIGH_EVERY = 16


class FastSolver:
    """Without `prepared`, it fits a scaling vector alone, in the vectors' own coordinates."""

    def __init__(
        self,
        settings: Settings,
        train: Split,
        dev: Split,
        prepared: Prepared | None,
        recipe: Recipe,
    ) -> None:
        if prepared is not None:
            train, dev = replace(train, vectors=prepared.train), replace(dev, vectors=prepared.dev)
        self.train, self.dev = train.without_idle_words(), dev.without_idle_words()
        if any(map(is_distance, settings.objectives)):
            self.train = self.train.favouring_short_sentences()
        self.settings = settings
        share = self.train.lengths.sum() / train.lengths.sum()
        self.recipe = recipe.for_data(len(self.train), share)
        self.steps, self.done = self.recipe.steps(len(self.train)), 0

        self._random = np.random.default_rng(settings.seed)
        self.v: Tensor | None = None
        shape = self._start_unrotated(train) if prepared is None else self._start_rotation(prepared)
        size = self._starting_sizes(shape)
        self.d = size * train.on_device(self._random.uniform(0.5, 1.5, size.shape).astype("f4"))
        self._d_rate, self._d_adam = size * _SCALING_RATE[settings.kind], Adam(self.d)
        self._pulls = torch.zeros_like(self.d[:, 0])

    def _start_unrotated(self, train: Split) -> Float[Tensor, " width"]:
        sample = sample_of(train.vectors)
        self._unit = unit_of(sample)
        if is_distance(self.settings.objectives[0]):
            sample = sample - sample.mean(0)
        return 1 / sample.square().mean(0).sqrt().clamp(min=self._unit)

    def _start_rotation(self, prepared: Prepared) -> Float[Tensor, " rank"]:
        """A random subspace, leaning to the axes that vary. Seeds share no start."""
        self._directions, self._unit = prepared.directions, prepared.unit
        only_distances = all(map(is_distance, self.settings.objectives))
        spreads = (prepared.deviations if only_distances else prepared.spreads)[:, None]
        damping = (_KNEE / spreads).clamp(max=1)
        self._v_rate = self.recipe.rate * damping / len(spreads) ** 0.5
        ordinary = spreads <= spreads.min().clamp(min=_HUGE)
        self._most_columns = int(ordinary.sum())
        shape = len(spreads), min(self.recipe.rank, self._most_columns)
        noise = torch.from_numpy(self._random.standard_normal(shape, np.float32)).to(spreads.device)
        leaning = spreads.clamp(1e-3, _KNEE) * damping * ordinary
        self.v = torch.linalg.qr(noise * leaning).Q.contiguous()
        self._v_adam = Adam(self.v)
        return torch.ones_like(self.v[0])

    def _starting_sizes(self, shape: Float[Tensor, " rank"]) -> Float[Tensor, "objective rank"]:
        """Scaling weights under which a typical prediction is the size of a typical target."""
        vectors = Batch(self.train, self._random.permutation(len(self.train))[:128]).vectors
        y = (vectors if self.v is None else product(vectors, self.v)) * shape
        sizes = []
        for name in self.settings.objectives:
            predicted = squared_norms(y - y.roll(3, 0) if is_distance(name) else y, self.settings.p)
            typical = predicted[predicted > 0].median().nan_to_num(1.0)
            sizes.append(shape * (self.train.gold[name].nanmean() / typical).sqrt())
        return torch.stack(sizes)

    def step(self, sentences: Indices) -> Tensor:
        settings, v, d = self.settings, self.v, self.d
        pace = min((self.done + 1) / _WARM_UP, 1 - self.done / self.steps)
        self.done += 1
        batch = Batch(self.train, sentences)
        z = batch.vectors if v is None else product(batch.vectors, v)
        shares = self._shares(z, batch)
        loss, dz, dd = gradients(z, d, batch, settings.objectives, settings.p, shares)

        if v is not None:
            dv = product(batch.vectors.T, dz)
            orthogonal = settings.kind == "orthogonal"
            direction = self._v_adam.direction(tangent(v, dv) if orthogonal else dv)
            v.addcmul_(direction, self._v_rate, value=-pace)
            # A linear probe is the same product V·diag(d), with columns of length 1 at any angle.
            self.v = retract(v) if orthogonal else v * v.square().sum(0).rsqrt()
        in_grace = self.done <= self.recipe.grace * self.steps
        if not in_grace:
            dd += settings.lambda_s * (self._unit if v is None else 1)
        d.addcmul_(self._d_adam.direction(dd), self._d_rate, value=-pace)
        d.clamp_(min=self._d_rate * in_grace)
        if self.done % _PRUNE_EVERY == 0 and d.device.type == "cpu":  # A GPU would have to wait.
            self._prune()
        return loss

    def _shares(self, z: Float[Tensor, "word rank"], batch: Batch) -> Tensor | None:
        """Joint objectives pull on V equally hard, or position would swamp syntax."""
        if len(self.d) == 1:
            return None
        if self.done % _WEIGH_EVERY == 0 or self.done.bit_count() == 1:
            pulls = [
                gradients(z, d[None], batch, [name], self.settings.p).words.norm()
                for name, d in zip(self.settings.objectives, self.d, strict=True)
            ]
            self._pulls.lerp_(torch.stack(pulls), max(0.5, 1 / self.done))
        return 1 / self._pulls.clamp(min=1e-20)

    def _prune(self) -> None:
        """A weight at zero has no gradient, so a column with only such weights is gone for good."""
        live = self.d.any(0).nonzero()[:, 0]
        if self.v is not None and 0 < len(live) < self.d.shape[1]:
            kept = (tensor.index_select(1, live) for tensor in (self.v, self.d, self._d_rate))
            self.v, self.d, self._d_rate = kept
            self._v_adam.keep(live)
            self._d_adam.keep(live)

    def needs_more_columns(self) -> bool:
        if self.v is None or self.recipe.rank >= self._most_columns or self.done < self.steps / 2:
            return False
        return int(self.d.any(0).sum()) > _CROWDED * self.recipe.rank

    def epochs(self, earlier_steps: int = 0) -> Iterator[Epoch]:
        per_pass = self.recipe.batches(len(self.train))
        passes = (np.array_split(self.train.shuffled(self._random), per_pass) for _ in count())
        batches = chain.from_iterable(passes)
        for left in range(self.recipe.epochs, 0, -1):
            losses = list(map(self.step, islice(batches, (self.steps - self.done) // left)))
            self._prune()
            figures = {
                "step": earlier_steps + self.done,
                "train_loss": float(torch.stack(losses).mean()),
                "dev_loss": float(split_losses(self.dev, self.settings, self.v, self.d).sum()),
                "rank": self.d.shape[1],
            }
            if self.settings.lambda_s:
                figures["sparsity"] = float(self.d.sum() * (self._unit if self.v is None else 1))
            yield Epoch(figures, self.probe)

    def probe(self) -> Probe:
        """In the coordinates and units of the vectors as they were given."""
        settings, unit = self.settings, float(self._unit)
        if self.v is None:
            return Probe(settings, None, self.d, unit)
        v = product(self._directions, self.v)
        if settings.kind == "linear":
            return Probe.from_matrix(settings, v * self.d / unit, unit)
        return Probe(settings, retract(v), self.d / unit, unit)


def fast_epochs(
    settings: Settings, train: Split, dev: Split, prepared: Prepared | None
) -> Iterator[Epoch]:
    """Start again with twice the columns for as long as their number is what limits the probe."""
    if settings.kind == "scaling":
        prepared = None
    elif prepared is None:
        prepared = prepare(train.vectors, dev.vectors)
    recipe, steps = recipe_for(settings), 0
    while True:
        solver = FastSolver(settings, train, dev, prepared, recipe)
        for epoch in solver.epochs(steps):
            yield epoch
            if solver.needs_more_columns():
                break
        else:
            return
        recipe, steps = replace(recipe, rank=2 * recipe.rank), steps + solver.done
