"""The `fast` solver: the paper's model, fitted on the constraint instead of by a penalty.

A trained probe uses a small share of the dimensions, so V is thin, and loses each column whose
scaling weights have all reached zero. Vectors are measured in their own units, so that nothing
here depends on their scale.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.axes import Prepared, prepare, sample_of, unit_of
from orthoray.probes.data import Batch, Indices, Split
from orthoray.probes.geometry import squared_norms
from orthoray.probes.loss import loss_and_gradient
from orthoray.probes.manifold import Adam, retract, tangent
from orthoray.probes.probe import Probe
from orthoray.probes.products import product
from orthoray.probes.recipe import Recipe, recipe_for
from orthoray.probes.settings import Settings, is_distance
from orthoray.probes.training import Epoch, split_losses

_WARM_UP = 10
_PRUNE_EVERY = {"cpu": 10}
"""In steps. Other devices prune between epochs, since looking makes the host wait for them."""
_SPARSITY_FROM = 0.15


class FastSolver:
    def __init__(
        self,
        settings: Settings,
        train: Split,
        dev: Split,
        prepared: Prepared | None,
        recipe: Recipe,
    ) -> None:
        self.settings, self.recipe = settings, recipe
        self._random = np.random.default_rng(settings.seed)
        self.v: Tensor | None = None
        if prepared is None or settings.kind == "scaling":
            self._directions = None
            sample = sample_of(train.vectors)
            self._unit = unit_of(sample)
            sizes = (
                sample.std(0)
                if is_distance(settings.objectives[0])
                else sample.square().mean(0).sqrt()
            )
            shape = 1 / sizes.clamp(min=self._unit)
        else:
            train, dev = replace(train, vectors=prepared.train), replace(dev, vectors=prepared.dev)
            self._directions, self._unit = prepared.directions, prepared.unit
            spreads = prepared.spreads[:, None]
            self._damping = (recipe.knee / spreads).clamp(max=recipe.floor)
            rank = min(recipe.rank, len(spreads))
            noise = self._random.standard_normal((len(spreads), rank), np.float32)
            start = (
                train.on_device(noise)
                * spreads.clamp(1e-3, recipe.knee) ** recipe.start
                * self._damping.clamp(max=1)
            )
            self.v = torch.linalg.qr(start).Q.contiguous()
            self._v_adam = Adam(self.v, (recipe.b1, recipe.b2))
            shape = torch.ones_like(self.v[0])
        self.train, self.dev = train.without_idle_words(), dev.without_idle_words()
        self.steps, _ = recipe.schedule(len(self.train))
        self._done = 0
        size = self._starting_sizes(shape)
        spread = self._random.uniform(0.5, 1.5, size.shape).astype(np.float32)
        self.d = size * train.on_device(spread)
        self._d_rate, self._d_adam = size * recipe.scale_rate, Adam(self.d, (recipe.b1, recipe.b2))
        self._pulls = torch.zeros_like(self.d[:, 0])

    def _starting_sizes(self, shape: Tensor) -> Float[Tensor, "objective rank"]:
        """Scaling weights under which a typical prediction is the size of a typical target."""
        vectors = Batch(self.train, self._random.permutation(len(self.train))[:128]).vectors
        y = (vectors if self.v is None else product(vectors, self.v)) * shape
        sizes = []
        for name in self.settings.objectives:
            predicted = squared_norms(y - y.roll(3, 0) if is_distance(name) else y, self.settings.p)
            typical = predicted.masked_fill(predicted == 0, torch.nan).nanmedian().nan_to_num(1.0)
            sizes.append(shape * (self.train.gold[name].nanmean() / typical).sqrt())
        return torch.stack(sizes)

    def step(self, sentences: Indices) -> Tensor:
        settings, v, d, r = self.settings, self.v, self.d, self.recipe
        batch = Batch(self.train, sentences)
        z = batch.vectors if v is None else product(batch.vectors, v)
        dz, dd, losses = torch.zeros_like(z), torch.empty_like(d), []
        for i, name in enumerate(settings.objectives):
            value, dy = loss_and_gradient(z * d[i], batch, name, settings.p)
            losses.append(value)
            dd[i] = (dy * z).sum(0)
            dy.mul_(d[i])
            if (
                len(d) > 1
            ):  # Each objective pulls on V equally hard, or position would swamp syntax.
                self._pulls[i].lerp_(
                    torch.dot(dy.view(-1), dy.view(-1)).sqrt(), max(0.1, 1 / (self._done + 1))
                )
                dy.div_(self._pulls[i].clamp(min=1e-20))
            dz += dy

        self._done += 1
        pace = min(self._done / _WARM_UP, 1, (1 - (self._done - 1) / self.steps) / (1 - r.hold))
        if v is not None:
            dv = product(batch.vectors.T, dz)
            if settings.kind == "orthogonal" and r.tangent:
                dv = tangent(v, dv)
            v.addcmul_(self._v_adam.direction(dv), self._damping, value=-r.rate * pace)
            self.v = retract(v) if settings.kind == "orthogonal" else v / v.norm(dim=0)
        if self._done > _SPARSITY_FROM * self.steps:
            dd += (settings.lambda_s + r.l1) * (self._unit if v is None else 1)
        d.addcmul_(self._d_adam.direction(dd), self._d_rate, value=-pace).clamp_(min=0)
        if self._done % _PRUNE_EVERY.get(d.device.type, self.steps + 1) == 0:
            self._prune()
        return torch.stack(losses).sum()

    def _prune(self) -> None:
        live = self.d.any(0).nonzero()[:, 0]
        if self.v is not None and 0 < len(live) < self.d.shape[1]:
            self.v, self.d, self._d_rate = (
                t.index_select(1, live) for t in (self.v, self.d, self._d_rate)
            )
            self._v_adam.keep(live)
            self._d_adam.keep(live)

    def epochs(self) -> Iterator[Epoch]:
        sentences = len(self.train)
        passes = (
            np.array_split(self._random.permutation(sentences), self.recipe.batches(sentences))
            for _ in count()
        )
        batches = (batch for one_pass in passes for batch in one_pass)
        for left in range(self.recipe.epochs, 0, -1):
            losses = [
                self.step(batch) for batch in islice(batches, (self.steps - self._done) // left)
            ]
            self._prune()
            figures = {
                "step": self._done,
                "train_loss": float(torch.stack(losses).mean()),
                "dev_loss": float(split_losses(self.dev, self.settings, self.v, self.d).sum()),
                "rank": self.d.shape[1],
            }
            if self.settings.lambda_s:
                figures["sparsity"] = float(self.d.sum())
            yield Epoch(figures, self.probe)

    def probe(self) -> Probe:
        unit = float(self._unit)
        if self.v is None or self._directions is None:
            return Probe(self.settings, None, self.d, unit)
        if self.settings.kind == "linear":
            return Probe.from_matrix(
                self.settings, product(self._directions, self.v * self.d / unit), unit
            )
        return Probe(self.settings, retract(product(self._directions, self.v)), self.d / unit, unit)


def fast_epochs(
    settings: Settings, train: Split, dev: Split, prepared: Prepared | None
) -> Iterator[Epoch]:
    if settings.kind == "scaling":
        prepared = None
    elif prepared is None:
        prepared = prepare(train.vectors, dev.vectors)
    yield from FastSolver(settings, train, dev, prepared, recipe_for(settings)).epochs()
