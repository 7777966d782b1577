"""Every score of many probes on a split, computed on the split's device."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from orthoray.evaluation.correlations import Sample, cosine, kendall, pearson, spearman
from orthoray.evaluation.decoding import Predicted
from orthoray.evaluation.parsing import add_attachments
from orthoray.evaluation.predictions import Predictions, Predictor, Rotated, Rotations, Subspaces
from orthoray.evaluation.scoreboard import Scoreboard
from orthoray.evaluation.sentence_scores import SentenceScores, are_correlated
from orthoray.evaluation.subspaces import DROPPED_SHARES, ablations
from orthoray.probes.blocks import Block, blocks, sentence_losses
from orthoray.probes.data import Split
from orthoray.probes.gold import renumbering
from orthoray.probes.probe import Probe
from orthoray.probes.readouts import label
from orthoray.structures.objective import LABEL, readout_of
from orthoray.support.arrays import Indices
from orthoray.support.products import tensor_float_32

_ROUNDING = 1e-5
"""Predictions that differ by less than this share of their size are constant."""

Scores = dict[str, dict[str, float]]
"""Per objective, each metric that is defined."""


class Scored(NamedTuple):
    scores: Scores
    sentences: SentenceScores


@cache
def _upper_triangle(size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.flatnonzero(~np.tri(size, dtype=bool))).to(device)


class _Targets:
    """A block's gold values as rows. Of a matrix: one triangle, then one entry for the diagonal."""

    def __init__(self, gold: Tensor) -> None:
        self._full, self._distance = gold, gold.ndim == 3
        rows = self.rows(gold)
        self._sample, self._weights = Sample(rows), (~rows.isnan()).float()
        if self._distance:
            self._weights *= 2
            self._weights[:, -1] = (~gold.diagonal(dim1=1, dim2=2).isnan()).sum(1)
        self._ranks = self._sample.ranks(self._weights)

    def rows(self, values: Tensor) -> Tensor:
        if not self._distance:
            return values
        upper = _upper_triangle(values.shape[-1], values.device)
        return pad(values.flatten(-2).gather(-1, upper.expand(*values.shape[:-2], -1)), (0, 1))

    def spearman(self, predicted: Sample) -> Tensor:
        return cosine(self._ranks, predicted.ranks(self._weights), self._weights)

    def correlations(self, predicted: Predictions) -> Iterator[tuple[str, Tensor]]:
        sample = Sample(self.rows(predicted))
        yield "spearman", self.spearman(sample)
        yield "pearson", pearson(self._sample.values, sample.values, self._weights)
        yield "kendall", kendall(self._sample, sample, self._weights)
        if self._distance:
            off_diagonal = pad(self._weights[:, :-1], (0, 1))
            yield "spearman_offdiag", spearman(self._sample, sample, off_diagonal)
            known = (~self._full.isnan()).float()
            yield "spearman_rowwise", spearman(Sample(self._full), Sample(predicted), known)


class _Ablation:
    """The predictions of a metric's subspaces: for each part, a row for each probe."""

    def __init__(
        self,
        rotations: Rotations,
        objective: str,
        metric: str,
        kept: list[dict[str, list[Indices]]],
    ) -> None:
        self._parts, nothing = DROPPED_SHARES.get(metric, 1), np.zeros(0, np.int64)
        # Under L2, predictions add up over dimensions, so each part is predicted just once.
        self._additive = self._parts > 1 and rotations.probes[0].settings.p == 2

        def subspace(own: dict[str, list[Indices]], part: int) -> Indices:
            if metric not in own:  # Too few dimensions: constant predictions, and no score.
                return nothing
            selected, rest = own["spearman_selected"][0], own[metric][part]
            return np.setdiff1d(selected, rest) if self._additive else rest

        subspaces = [subspace(own, part) for part in range(self._parts) for own in kept]
        self._predict = Subspaces(rotations, objective, subspaces)

    def rows(self, rotated: Rotated, targets: _Targets) -> Tensor:
        rows = targets.rows(self._predict(rotated))
        if not self._additive:
            return rows
        parts = rows.chunk(self._parts)
        return torch.cat([reduce(add, parts[:n] + parts[n + 1 :]) for n in range(self._parts)])


def _same_vectors(block: Block, vectors: Tensor) -> Tensor:
    """Return the sentences whose words have one vector, up to the rounding of its storage."""
    ends = vectors[:, :1].abs()
    rounding = ends * torch.finfo(block.split.vectors.dtype).eps + 2e-6 * ends.amax(-1, True)
    if not (
        alike := ((vectors[:, -1:] - vectors[:, :1]).abs() <= 2 * rounding).flatten(1).all(1)
    ).any():
        return alike  # As nearly always, so two words a sentence are all that is read.
    low, high = vectors.amin(1, True), vectors.amax(1, True)
    return (high - low <= 2 * rounding).flatten(1).all(1)


def _are_constant(predicted: Predictions, block: Block) -> Tensor:
    """Return where a sentence's depths, or its distances off the diagonal, are all alike."""
    ignored = ~block.real
    if predicted.ndim == 4:
        diagonal = torch.eye(ignored.shape[1], dtype=torch.bool, device=ignored.device)
        ignored = ignored[:, :, None] | ignored[:, None, :] | diagonal
    low = predicted.masked_fill(ignored, torch.inf).flatten(2).amin(2)
    high = predicted.flatten(2).amax(2)
    return high - low <= _ROUNDING * high


def add_correlations(
    board: Scoreboard, block: Block, objective: str, predicted: Predictions, undefined: Tensor
) -> _Targets:
    targets = _Targets(block.gold(objective))
    for metric, values in targets.correlations(predicted):
        values = values.reshape(*undefined.shape, -1).masked_fill(undefined[..., None], torch.nan)
        board.add(objective, metric, block, values)
    return targets


class _Correlations:
    """The correlations of one objective, with those of smaller subspaces if `ablate`."""

    def __init__(self, rotations: Rotations, objective: str, ablate: bool) -> None:
        self._objective = objective
        kept = [ablations(probe, objective) for probe in rotations.probes if ablate]
        # Under `fast`, a weight is nearly always either zero or selected.
        self.all_selected = ablate and all(
            len(own["spearman_selected"][0]) == np.count_nonzero(scales[objective])
            for own, scales in zip(kept, rotations.scales, strict=True)
        )
        self._ablations = {
            metric: _Ablation(rotations, objective, metric, kept)
            for metric in dict.fromkeys(metric for own in kept for metric in own)
            if metric != "spearman_selected" or not self.all_selected
        }

    def add(
        self,
        board: Scoreboard,
        block: Block,
        rotated: Rotated,
        predicted: Predictions,
        same: Tensor,
    ) -> None:
        undefined = _are_constant(predicted, block) | same
        targets = add_correlations(board, block, self._objective, predicted, undefined)
        for metric, ablation in self._ablations.items():
            parts = targets.spearman(Sample(ablation.rows(rotated, targets)))
            values = parts.view(-1, *undefined.shape).masked_fill(undefined, torch.nan)
            board.add(self._objective, metric, block, values.movedim(0, -1))
        if self.all_selected:
            board.repeat(self._objective, "spearman", "spearman_selected")


def scoring_blocks(split: Split) -> Iterator[tuple[Block, bool]]:
    """Yield all sentences in blocks, with whether correlations are taken over them."""
    correlated = are_correlated(split.lengths)
    for correlate in (True, False):
        for block in blocks(split, np.flatnonzero(correlated == correlate)):
            yield block, correlate


def _losses(block: Block, name: str, predicted: Predicted) -> Tensor:
    values, gold = predicted.values[name], block.gold(name)
    if readout_of(name) != LABEL:
        return sentence_losses(values, gold[None])
    numbers = block.split.on_device(renumbering(block.split.labels[name], predicted.labels[name]))
    return label.sentence_losses(values, numbers[gold.nan_to_num(-1).long()])


def scores_of(sentences: SentenceScores, losses: Mapping[str, float] | None = None) -> Scores:
    """Return the metrics over all sentences, after any losses."""
    scores: Scores = defaultdict(dict, {name: {"loss": v} for name, v in (losses or {}).items()})
    correlated, values = are_correlated(sentences.lengths), sentences.values()
    for (name, metric), counts in zip(sentences.measures, sentences.counts, strict=True):
        if metric == "spearman":
            scores[name]["undefined_sentences"] = int((counts[correlated] == 0).sum())
        if (name, metric) in values:
            scores[name][metric] = values[name, metric]
    return dict(scores)


@torch.inference_mode()
@tensor_float_32(False)
def score_all(
    probes: Sequence[Probe],
    split: Split,
    objectives: Sequence[str] | None = None,
    ablate: bool = False,
) -> list[Scored]:
    """Score probes of one kind and norm, each on all its objectives or on those named.

    `ablate` adds the scores of smaller subspaces.
    """
    names = objectives or dict.fromkeys(name for probe in probes for name in probe.objectives)
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, probe in enumerate(probes):
        groups[tuple(name for name in probe.objectives if name in names)].append(number)
    scored = [Scored({}, nothing) for nothing in Scoreboard(split, len(probes)).result()]
    for shared, numbers in groups.items():
        found = _score_alike([probes[n] for n in numbers], split, shared, ablate) if shared else []
        for number, own in zip(numbers, found, strict=False):
            scored[number] = own
    return scored


def _score_alike(
    probes: Sequence[Probe], split: Split, objectives: Sequence[str], ablate: bool
) -> list[Scored]:
    predict, board = (
        Predictor(probes, objectives, split.vectors.device),
        Scoreboard(split, len(probes)),
    )
    correlations = {
        name: _Correlations(predict.rotations, name, ablate and not probes[0].settings.is_linear)
        for name in objectives
        if readout_of(name) != LABEL
    }
    losses = []
    for block, correlate in scoring_blocks(split):
        rotated = predict.rotations(vectors := block.vectors())
        predicted = predict.from_rotated(rotated)
        losses.append(
            torch.stack([_losses(block, n, predicted).double().sum(1) for n in objectives])
        )
        if correlate and correlations:
            same = _same_vectors(block, vectors)
            for name, own in correlations.items():
                own.add(board, block, rotated, predicted.values[name], same)
        add_attachments(board, block, predicted)
    means = (torch.stack(losses).sum(0).T / len(split)).tolist()
    return [
        Scored(scores_of(sentences, dict(zip(objectives, own, strict=True))), sentences)
        for sentences, own in zip(board.result(), means, strict=True)
    ]


def score(
    probe: Probe, split: Split, objectives: Sequence[str] | None = None, ablate: bool = False
) -> Scores:
    return score_all([probe], split, objectives, ablate)[0].scores


@torch.inference_mode()
@tensor_float_32(False)
def mean_spearman(probes: Sequence[Probe], split: Split) -> list[float]:
    """Return each probe's ρ, averaged over its objectives. An undefined one counts as 0.

    A label's accuracy, as a share, stands for its ρ.
    """
    totals = np.zeros(len(probes))
    for name in dict.fromkeys(name for probe in probes for name in probe.objectives):
        numbers = [number for number, probe in enumerate(probes) if name in probe.objectives]
        predict = Predictor([probes[number] for number in numbers], [name], split.vectors.device)
        board, readout = Scoreboard(split, len(numbers)), readout_of(name)
        for block, correlate in scoring_blocks(split):
            if readout == LABEL:
                add_attachments(board, block, predict(block.vectors()))
            elif correlate:
                targets, values = _Targets(block.gold(name)), predict(block.vectors()).values[name]
                board.add(name, "spearman", block, targets.spearman(Sample(targets.rows(values))))
        found = [own.values().get((name, readout.metric), 0.0) for own in board.result()]
        totals[numbers] += np.divide(found, 100 if readout == LABEL else 1)
    return list((totals / [len(probe.objectives) for probe in probes]).tolist())
