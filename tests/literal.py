"""The paper's equations written literally, with autograd: the solvers' slow twin, and the
benchmark's baseline."""

import torch
from torch.nn.utils.rnn import pad_sequence


def sentence(split, number, objective):
    start, length = split.word_starts[number], split.lengths[number]
    vectors = split.vectors[start : start + length].float()
    if objective.endswith("depth"):
        return vectors, split.gold[objective][start : start + length]
    start = split.pair_starts[number]
    return vectors, split.gold[objective][start : start + length**2].view(length, length)


def data_loss(v, d, split, numbers, objective, p=2):
    """Eq. 7 and 8, and the first term of Eq. 11 and 12, on a padded batch."""
    vectors, targets = zip(*(sentence(split, i, objective) for i in numbers), strict=True)
    y = d * (pad_sequence(vectors, batch_first=True) @ v)
    if objective.endswith("distance"):
        y = y[:, :, None] - y[:, None, :]
    predicted = (y * y).sum(-1) if p == 2 else torch.linalg.vector_norm(y, p, dim=-1) ** 2
    gold = torch.full_like(predicted, torch.nan)
    for row, target in zip(gold, targets, strict=True):
        row[tuple(map(slice, target.shape))] = target
    known = ~gold.isnan()
    errors = ((predicted - gold.nan_to_num()).abs() * known).flatten(1)
    return (errors.sum(1) / known.flatten(1).sum(1).clamp(min=1)).mean()


def penalty(v, name):
    eye = torch.eye(len(v))
    left, right = torch.linalg.norm(v.T @ v - eye), torch.linalg.norm(v @ v.T - eye)
    return {"dso": left + right, "dso_squared": left**2 + right**2, "so": left**2}[name]


class LiteralSolver:
    """The paper's step, from a given start."""

    def __init__(self, settings, split, matrix, scales):
        self.settings, self.split = settings, split
        width = split.vectors.shape[1]
        self.v = torch.eye(width) if matrix is None else matrix.clone().requires_grad_()
        self.scales = [d.clone().requires_grad_(settings.kind != "linear") for d in scales]
        self.adam = torch.optim.Adam([self.v, *self.scales], 0.02, (0.9, 0.999), 1e-8)
        self.sparse = settings.kind == "scaling"

    def step(self, objective, numbers):
        settings, d = self.settings, self.scales[objective]
        name = settings.objectives[objective]
        total = loss = data_loss(self.v, d, self.split, numbers, name, settings.p)
        if settings.kind == "orthogonal":
            total = total + settings.lambda_o * penalty(self.v, settings.penalty)
            if settings.lambda_s and penalty(self.v, "dso") < 1.5:
                self.sparse = True
        if self.sparse:
            total = total + settings.lambda_s * d.abs().sum()
        self.adam.zero_grad()
        total.backward()
        for tensor in (self.v, d):
            torch.nn.utils.clip_grad_norm_(tensor, 1.5)
        self.adam.step()
        return loss.detach()
