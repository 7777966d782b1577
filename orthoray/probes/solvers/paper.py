"""The `paper` solver: the protocol of §4.2 and Appendix A, step for step, in less arithmetic."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.probes.blocks import Block, blocks
from orthoray.probes.data import Split
from orthoray.probes.layout import stack_order
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Penalty, Settings
from orthoray.probes.solvers.gradients import gradients
from orthoray.probes.solvers.training import Epoch, SplitLoss, StackWeights, linear_probe
from orthoray.readouts.gradients import Gradients, RowInputs, RowTargets
from orthoray.support.arrays import Indices
from orthoray.support.products import gram, product

BATCH = 12
RATE = 0.02
CLIP = 1.5
PATIENCE = 3
IMPROVEMENT = 1e-4
SPARSITY_FROM = 1.5
"""λ_S applies once DSO, unsquared, has fallen below this."""
_DEAD = 1e-18
"""A scaling weight whose square underflows single precision: its column is left out of products."""


def orthogonality(
    v: Float[Tensor, "width width"], penalty: Penalty
) -> tuple[Tensor, Float[Tensor, "width width"], Tensor]:
    """Return the penalty, its gradient, and unsquared DSO.

    With E = VᵀV - I and V square, ‖VVᵀ - I‖ = ‖E‖. So the released code's DSO is 2‖E‖, Eq. 9 is
    2‖E‖² and Eq. 13 is ‖E‖²; each gradient is a multiple of V·E.
    """
    error = gram(v)
    error.diagonal().sub_(1)
    size = _norm(error)
    forms: dict[Penalty, tuple[Tensor, Tensor | float]] = {
        "dso": (2 * size, torch.where(size > 0, 4 / size, 0)),
        "dso_squared": (2 * size**2, 8),
        "so": (size**2, 4),
    }
    value, factor = forms[penalty]
    return value, product(v, error).mul_(factor), 2 * size


def _norm(values: Tensor) -> Tensor:
    return torch.dot(values.view(-1), values.view(-1)).sqrt()


def batch_gradients(
    settings: Settings,
    objective: str,
    batch: list[Block],
    z: Float[Tensor, "word rank"],
    d: Float[Tensor, " rank"],
) -> Gradients:
    """Return the loss of one trial's batch, and its gradients in the packed words z and in d.

    A readout that compares words gets each sentence as a padded row. For any other, a block's words
    are a single row.
    """
    readout = settings.readouts[objective]
    sentences = sum(len(block.sentences) for block in batch)
    loss = d.new_zeros(())
    dd = torch.zeros_like(d)
    dz = []
    for block, words in zip(batch, z.split([b.lengths.sum() for b in batch]), strict=True):
        gold = block.gold(objective)
        weights = block.split.weights[objective][block.split.on_device(block.sentences)] / sentences
        targets = RowTargets(gold, weights.view(-1, *[1] * (gold.ndim - 1)).expand_as(gold))
        segments = block.real.long() - 1
        needs_padding = readout.pairwise or not readout.local
        if needs_padding:
            rows = block.pad(words)
        else:
            rows = words[None]
            targets = RowTargets(*(block.unpad(tensor.flatten())[None] for tensor in targets))
            segments = segments.new_zeros(rows.shape[:2])
        targets = targets.viewed(lambda t: t[None, :, None] if readout.pairwise else t[None, None])
        inputs = RowInputs(rows[None], d[None, None], targets, segments[None], settings.p)
        [found] = gradients(readout, inputs)
        loss += found.loss[0]
        dd += found.scales[0, 0]
        dz.append(block.unpad(found.words[0]) if needs_padding else found.words[0])
    return Gradients(loss, torch.cat(dz), dd)


class PaperSolver:
    def __init__(self, settings: Settings, train: Split, dev: Split) -> None:
        self.settings = settings
        self.train = train
        self._dev = SplitLoss(dev)
        self._dev_sentences = len(dev)
        self._random = np.random.default_rng(settings.seed)
        width = train.vectors.shape[1]
        device = train.vectors.device
        self.matrix: Tensor | None = None
        if settings.kind == "linear":
            self.matrix = self._uniform(0.05, width, width)
            self.scales = [torch.ones(width, device=device)]
        else:
            self.scales = [self._uniform(0.5, width) for _ in settings.objectives]
        if settings.kind == "orthogonal":
            self.matrix = torch.eye(width, device=device)
        trained = [*([] if self.matrix is None else [self.matrix]), *self.scales]
        self._adam = torch.optim.Adam(trained, RATE, fused=device.type in ("cpu", "cuda"))
        self._sparse = settings.kind == "scaling" and settings.lambda_s > 0
        self._penalty = torch.zeros((), device=device)

    def _uniform(self, bound: float, *shape: int) -> Tensor:
        return self.train.on_device(self._random.uniform(-bound, bound, shape).astype(np.float32))

    def batches(self) -> list[tuple[int, Indices]]:
        """Return an epoch's batches. Each serves one objective, and all are shuffled together."""
        cuts = np.arange(BATCH, len(self.train), BATCH)
        batches = [
            (objective, sentences)
            for objective in range(len(self.scales))
            for sentences in np.split(self._random.permutation(len(self.train)), cuts)
        ]
        return [batches[i] for i in self._random.permutation(len(batches))]

    def step(self, objective: int, sentences: Indices) -> Tensor:
        settings = self.settings
        name = settings.objectives[objective]
        v = self.matrix
        d = self.scales[objective]
        live = self._live_columns(name, d)
        batch = list(blocks(self.train, sentences))
        x = self.train.vectors_of(np.concatenate([block.packed_words for block in batch]))
        z = x if v is None else product(x, v[:, live])
        found = batch_gradients(settings, name, batch, z, d[live])

        updates = []
        if v is not None:
            dv = product(x.T, found.words)
            if settings.penalised:
                self._penalty, penalty_gradient, dso = orthogonality(v, settings.penalty)
                penalty_gradient.mul_(settings.lambda_o)[:, live] += dv
                dv = penalty_gradient
                if settings.lambda_s and not self._sparse:
                    self._sparse = bool(dso < SPARSITY_FROM)
            updates.append((v, dv))
        if settings.kind != "linear":
            dd = d.sign() * (settings.lambda_s if self._sparse else 0.0)
            dd[live] += found.scales
            updates.append((d, dd))

        self._adam.zero_grad()
        for tensor, gradient in updates:
            tensor.grad = gradient.mul_((CLIP / _norm(gradient)).clamp(max=1))
        self._adam.step()
        return found.loss

    def _live_columns(self, objective: str, d: Tensor) -> Tensor | slice:
        """Return the columns that a step must compute. A GPU would have to wait to find them."""
        is_prunable = self.settings.readouts[objective].prunable
        if self.settings.kind == "orthogonal" and is_prunable and d.is_cpu:
            live = (d.abs() > _DEAD).nonzero()[:, 0]
            if len(live) < 0.6 * len(d):
                return live
        return slice(None)

    def dev_loss(self) -> float:
        """Return the sum of the objectives' losses, each averaged over all dev sentences."""
        objectives = self.settings.objectives
        d = torch.stack([self.scales[objectives.index(name)] for name in stack_order(objectives)])
        v = None if self.matrix is None else self.matrix[None, None]
        weights = StackWeights(v, d[None], [{}] * len(d))
        return float(self._dev.total([self.settings], weights)) / self._dev_sentences

    def epochs(self) -> Iterator[Epoch]:
        best_loss = math.inf
        bad_epochs = 0
        steps = 0
        while bad_epochs < PATIENCE:
            was_sparse = self._sparse
            losses = [self.step(*batch) for batch in self.batches()]
            steps += len(losses)
            if self._sparse != was_sparse:
                best_loss = math.inf  # The penalty costs some loss: earlier minima no longer count.
            scales = torch.stack(self.scales)
            dev_loss = self.dev_loss()
            figures = {
                "step": steps,
                "train_loss": float(torch.stack(losses).mean()) * len(scales),
                "dev_loss": dev_loss,
                "rate": self._adam.param_groups[0]["lr"],
            }
            if self.settings.penalised:
                figures["orthogonality"] = float(self._penalty)
            if self.settings.lambda_s:
                figures["sparsity"] = float(scales.abs().sum()) * self._sparse
            if dev_loss < best_loss - IMPROVEMENT:
                best_loss = dev_loss
                bad_epochs = 0
                self._best = None if self.matrix is None else self.matrix.clone(), scales
            else:
                bad_epochs += 1
                self._adam.param_groups[0]["lr"] /= 10
            yield Epoch(figures, self._best_probe, last=bad_epochs == PATIENCE)

    def _best_probe(self) -> Probe:
        matrix, scales = self._best
        if self.settings.kind == "linear" and matrix is not None:
            return linear_probe(self.settings, matrix, scales[0])
        return Probe(self.settings, matrix, scales)
