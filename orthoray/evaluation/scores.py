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
from orthoray.evaluation.parsing import add_tree_scores
from orthoray.evaluation.predicted import Predicted
from orthoray.evaluation.predictions import Predictor, Rotated, Rotations, Subspaces
from orthoray.evaluation.scoreboard import Scoreboard
from orthoray.evaluation.sentence_scores import ACCURACIES, SentenceScores, are_correlated
from orthoray.evaluation.subspaces import DROPPED_SHARES, ablations
from orthoray.probes.applying import Predictions, sentence_losses, target_values
from orthoray.probes.blocks import Block, blocks
from orthoray.probes.data import Split
from orthoray.probes.gold import renumbering
from orthoray.probes.probe import Probe
from orthoray.structures.objective import readout_of
from orthoray.support.arrays import Indices
from orthoray.support.products import tensor_float_32

_ROUNDING = 1e-5
"""Predictions that differ by less than this share of their size are constant."""

Scores = dict[str, dict[str, float]]
"""For each objective, the value of each metric that is defined."""


class Scored(NamedTuple):
    scores: Scores
    sentences: SentenceScores


@cache
def _upper_triangle(size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.flatnonzero(~np.tri(size, dtype=bool))).to(device)


class _GoldRows:
    """A block's gold values, as one row a sentence with a weight for each entry.

    Where the predicted matrices are symmetric, a row holds one triangle, which counts twice, and
    then a single zero that stands for the whole diagonal.
    """

    def __init__(self, block: Block, objective: str) -> None:
        readout = readout_of(objective)
        self._gold = block.gold(objective)
        self._pairwise = readout.pairwise
        self._as_triangle = readout.pairwise and readout.symmetric
        rows = self.rows(self._gold)
        self._sample = Sample(rows)
        self._weights = (~rows.isnan()).float()
        if self._as_triangle:
            self._weights *= 2
            self._weights[:, -1] = (~self._gold.diagonal(dim1=1, dim2=2).isnan()).sum(1)
        self._ranks = self._sample.ranks(self._weights)

    def rows(self, values: Tensor) -> Tensor:
        if not self._as_triangle:
            return values.flatten(-2) if self._pairwise else values
        upper = _upper_triangle(values.shape[-1], values.device)
        return pad(values.flatten(-2).gather(-1, upper.expand(*values.shape[:-2], -1)), (0, 1))

    def spearman(self, predicted: Sample) -> Tensor:
        return cosine(self._ranks, predicted.ranks(self._weights), self._weights)

    def correlations(self, predicted: Predictions) -> Iterator[tuple[str, Tensor]]:
        sample = Sample(self.rows(predicted))
        yield "spearman", self.spearman(sample)
        yield "pearson", pearson(self._sample.values, sample.values, self._weights)
        yield "kendall", kendall(self._sample, sample, self._weights)
        if self._pairwise:
            off_diagonal = self.rows(1 - torch.eye(predicted.shape[-1], device=predicted.device))
            yield "spearman_offdiag", spearman(self._sample, sample, self._weights * off_diagonal)
            known = (~self._gold.isnan()).float()
            yield "spearman_rowwise", spearman(Sample(self._gold), Sample(predicted), known)


class _Ablation:
    """The predictions of a metric's subspaces: for each part, a row for each probe."""

    def __init__(
        self,
        rotations: Rotations,
        objective: str,
        metric: str,
        kept: list[dict[str, list[Indices]]],
    ) -> None:
        self._parts = DROPPED_SHARES.get(metric, 1)
        adds_up = readout_of(objective).additive and rotations.probes[0].settings.p == 2
        # Where predictions add up over dimensions, each part is predicted just once.
        self._additive = self._parts > 1 and adds_up

        def subspace(by_metric: dict[str, list[Indices]], part: int) -> Indices:
            if metric not in by_metric:  # With too few dimensions, predictions are left constant.
                return np.zeros(0, np.int64)
            rest = by_metric[metric][part]
            return np.setdiff1d(by_metric["spearman_selected"][0], rest) if self._additive else rest

        subspaces = [subspace(by_metric, part) for part in range(self._parts) for by_metric in kept]
        self._predict = Subspaces(rotations, objective, subspaces)

    def rows(self, rotated: Rotated, gold: _GoldRows) -> Tensor:
        rows = gold.rows(self._predict(rotated))
        if not self._additive:
            return rows
        parts = rows.chunk(self._parts)
        return torch.cat([reduce(add, parts[:n] + parts[n + 1 :]) for n in range(self._parts)])


def _same_vectors(block: Block, vectors: Tensor) -> Tensor:
    """Return the sentences whose words have one vector, up to the rounding of its storage."""
    first = vectors[:, :1].abs()
    rounding = first * torch.finfo(block.split.vectors.dtype).eps + 2e-6 * first.amax(-1, True)
    ends_are_alike = ((vectors[:, -1:] - vectors[:, :1]).abs() <= 2 * rounding).flatten(1).all(1)
    if not ends_are_alike.any():  # That is nearly always so, and saves reading the other words.
        return ends_are_alike
    spread = vectors.amax(1, True) - vectors.amin(1, True)
    return (spread <= 2 * rounding).flatten(1).all(1)


def _are_constant(predicted: Predictions, block: Block) -> Tensor:
    """Return where a sentence's depths, or its distances off the diagonal, are all alike."""
    ignored = ~block.real
    if predicted.ndim == 4:
        diagonal = torch.eye(ignored.shape[1], dtype=torch.bool, device=ignored.device)
        ignored = ignored[:, :, None] | ignored[:, None, :] | diagonal
    low = predicted.masked_fill(ignored, torch.inf).flatten(2).amin(2)
    high = predicted.masked_fill(ignored, -torch.inf).flatten(2).amax(2)
    return high - low <= _ROUNDING * high.abs()


def add_correlations(
    board: Scoreboard, block: Block, objective: str, predicted: Predictions, undefined: Tensor
) -> _GoldRows:
    gold = _GoldRows(block, objective)
    for metric, values in gold.correlations(predicted):
        values = values.reshape(*undefined.shape, -1).masked_fill(undefined[..., None], torch.nan)
        board.add(objective, metric, block, values)
    return gold


class _ObjectiveCorrelations:
    """The correlations of one objective, with those of smaller subspaces if `ablate`."""

    def __init__(self, rotations: Rotations, objective: str, ablate: bool) -> None:
        self._objective = objective
        kept = [ablations(probe, objective) for probe in rotations.probes if ablate]
        # Under `fast`, a weight is nearly always either zero or selected.
        self._all_selected = ablate and all(
            len(by_metric["spearman_selected"][0]) == np.count_nonzero(scales[objective])
            for by_metric, scales in zip(kept, rotations.scales, strict=True)
        )
        self._ablations = {
            metric: _Ablation(rotations, objective, metric, kept)
            for metric in dict.fromkeys(metric for by_metric in kept for metric in by_metric)
            if metric != "spearman_selected" or not self._all_selected
        }

    def add(
        self,
        board: Scoreboard,
        block: Block,
        rotated: Rotated,
        predicted: Predictions,
        same_vectors: Tensor,
    ) -> None:
        undefined = _are_constant(predicted, block) | same_vectors
        gold = add_correlations(board, block, self._objective, predicted, undefined)
        for metric, ablation in self._ablations.items():
            parts = gold.spearman(Sample(ablation.rows(rotated, gold)))
            values = parts.view(-1, *undefined.shape).masked_fill(undefined, torch.nan)
            board.add(self._objective, metric, block, values.movedim(0, -1))
        if self._all_selected:
            board.repeat(self._objective, "spearman", "spearman_selected")


def scoring_blocks(split: Split) -> Iterator[tuple[Block, bool]]:
    """Yield all sentences in blocks, with whether correlations are taken over them."""
    correlated = are_correlated(split.lengths)
    for correlate in (True, False):
        for block in blocks(split, np.flatnonzero(correlated == correlate)):
            yield block, correlate


def _gold_for(block: Block, objective: str, predicted: Predicted) -> Tensor:
    """Return the gold values. Labels get the probes' numbers, or NaN if the probes lack them."""
    gold = block.gold(objective)[None]
    if not readout_of(objective).has_labels:
        return gold
    numbers = renumbering(block.split.labels[objective], predicted.labels[objective])
    return block.split.on_device(numbers)[gold.nan_to_num(-1).long()]


def _summed_losses(block: Block, objective: str, predicted: Predicted) -> Tensor:
    gold = _gold_for(block, objective, predicted)
    values = predicted.values[objective]
    return sentence_losses(readout_of(objective), values, gold, block.lengths).double().sum(1)


def _add_readout_metrics(board: Scoreboard, block: Block, predicted: Predicted) -> None:
    """Add the metrics that the objectives' readouts declare."""
    for objective, predictions in predicted.values.items():
        readout = readout_of(objective)
        for metric in readout.metrics:
            gold = _gold_for(block, objective, predicted)
            values, known = target_values(readout, metric.values, predictions, gold, block.lengths)
            board.count(objective, metric.name, block, values, known)


def scores_of(sentences: SentenceScores, losses: Mapping[str, float] | None = None) -> Scores:
    """Return the metrics over all sentences, after any losses."""
    scores: Scores = defaultdict(dict, {name: {"loss": v} for name, v in (losses or {}).items()})
    correlated = are_correlated(sentences.lengths)
    values = sentences.values()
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
        for number, result in zip(numbers, found, strict=False):
            scored[number] = result
    return scored


def _score_alike(
    probes: Sequence[Probe], split: Split, objectives: Sequence[str], ablate: bool
) -> list[Scored]:
    predictor = Predictor(probes, objectives, split.vectors.device)
    board = Scoreboard(split, len(probes))
    ablate = ablate and not probes[0].settings.is_linear
    correlations = {
        name: _ObjectiveCorrelations(predictor.rotations, name, ablate)
        for name in objectives
        if readout_of(name).is_correlated
    }
    losses = []
    for block, correlate in scoring_blocks(split):
        vectors = block.vectors()
        rotated = predictor.rotations(vectors, block.lengths)
        predicted = predictor.from_rotated(rotated)
        losses.append(torch.stack([_summed_losses(block, name, predicted) for name in objectives]))
        if correlate and correlations:
            same_vectors = _same_vectors(block, vectors)
            for name, correlation in correlations.items():
                correlation.add(board, block, rotated, predicted.values[name], same_vectors)
        add_tree_scores(board, block, predicted)
        _add_readout_metrics(board, block, predicted)
    mean_losses = (torch.stack(losses).sum(0).T / len(split)).tolist()
    return [
        Scored(scores_of(sentences, dict(zip(objectives, means, strict=True))), sentences)
        for sentences, means in zip(board.result(), mean_losses, strict=True)
    ]


def score(
    probe: Probe, split: Split, objectives: Sequence[str] | None = None, ablate: bool = False
) -> Scores:
    return score_all([probe], split, objectives, ablate)[0].scores


def main_scores(probes: Sequence[Probe], split: Split) -> list[float]:
    """Return each probe's main metric, averaged over its objectives. An undefined one counts as 0.

    A percentage counts as a share, so that it weighs as much as a correlation.
    """
    totals = np.zeros(len(probes))
    for name in dict.fromkeys(name for probe in probes for name in probe.objectives):
        numbers = [number for number, probe in enumerate(probes) if name in probe.objectives]
        chosen = [probes[number] for number in numbers]
        metric = readout_of(name).metric
        if metric == "spearman":
            found = _only_spearman(chosen, split, name)
        else:
            found = [result.sentences for result in score_all(chosen, split, [name])]
        values = [sentences.values().get((name, metric), 0.0) for sentences in found]
        totals[numbers] += np.divide(values, 100 if metric in ACCURACIES else 1)
    return list((totals / [len(probe.objectives) for probe in probes]).tolist())


@torch.inference_mode()
@tensor_float_32(False)
def _only_spearman(probes: Sequence[Probe], split: Split, objective: str) -> list[SentenceScores]:
    """Return ρ without the other metrics. A search asks for it after every epoch."""
    predictor = Predictor(probes, [objective], split.vectors.device)
    board = Scoreboard(split, len(probes))
    for block in blocks(split, np.flatnonzero(are_correlated(split.lengths))):
        gold = _GoldRows(block, objective)
        values = predictor(block.vectors(), block.lengths).values[objective]
        board.add(objective, "spearman", block, gold.spearman(Sample(gold.rows(values))))
    return board.result()
