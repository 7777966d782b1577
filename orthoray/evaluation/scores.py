"""Every score of a probe on a split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from orthoray.evaluation import parsing
from orthoray.evaluation.blocks import Values, blocks, predict
from orthoray.evaluation.correlations import Rows, Sample, kendall, pearson, spearman
from orthoray.evaluation.subspaces import ablations
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe

SCORED_LENGTHS = range(5, 51)


class _Targets:
    """A block's gold values as rows. Of a matrix: one triangle, then one entry for the diagonal."""

    def __init__(self, gold: Values) -> None:
        self.full = gold
        self._upper = np.flatnonzero(~np.tri(gold.shape[1], dtype=bool))
        rows = self.rows(gold)
        self.sample = Sample(rows)
        self.weights: Rows = (~np.isnan(rows)).astype(np.float64)
        if gold.ndim == 3:
            self.weights *= 2
            self.weights[:, -1] = (~np.isnan(gold.diagonal(axis1=1, axis2=2))).sum(1)
        self._ranks = self.sample.ranks(self.weights)

    def rows(self, values: Values) -> Values:
        if values.ndim == 2:
            return values
        return np.pad(values.reshape(len(values), -1).take(self._upper, 1), ((0, 0), (0, 1)))

    def spearman(self, predicted: Sample) -> Rows:
        return pearson(self._ranks, predicted.ranks(self.weights), self.weights)

    def correlations(self, predicted: Values) -> Iterator[tuple[str, Rows]]:
        sample = Sample(self.rows(predicted))
        yield "spearman", self.spearman(sample)
        yield "pearson", pearson(self.sample.values, sample.values, self.weights)
        yield "kendall", kendall(self.sample, sample, self.weights)
        if predicted.ndim == 3:
            off_diagonal = self.weights.copy()
            off_diagonal[:, -1] = 0
            yield "spearman_offdiag", spearman(self.sample, sample, off_diagonal)
            gold, predicted = (v.reshape(-1, v.shape[1]) for v in (self.full, predicted))
            known = (~np.isnan(gold)).astype(np.float64)
            yield "spearman_rowwise", spearman(Sample(gold), Sample(predicted), known)


class _MeanOverLengths:
    """The mean over sentences of each length, then over lengths. Undefined values are left out."""

    def __init__(self) -> None:
        self._by_length: dict[int, list[float]] = defaultdict(list)
        self.undefined = 0

    def add(self, length: int, values: Rows) -> None:
        self._by_length[length] += values[~np.isnan(values)].tolist()
        self.undefined += int(np.isnan(values).sum())

    @property
    def value(self) -> float | None:
        means = [fmean(values) for values in self._by_length.values() if values]
        return fmean(means) if means else None


def _summed_loss(predicted: Values, gold: Values) -> float:
    errors = np.abs(predicted - gold).reshape(len(gold), -1)
    return float((np.nansum(errors, 1) / np.maximum((~np.isnan(errors)).sum(1), 1)).sum())


def _without_idle_columns(probe: Probe, objectives: Sequence[str]) -> Probe:
    if probe.basis is None:
        return probe
    used = probe.scales[[probe.objectives.index(name) for name in objectives]].any(0)
    thinner = Probe(probe.settings, probe.basis[:, used], probe.scales[:, used], probe.unit)
    thinner.origin = probe.origin
    return thinner


def score(
    probe: Probe, split: Split, objectives: Sequence[str] | None = None, ablate: bool = False
) -> dict[str, dict[str, float]]:
    """Per objective, each metric that is defined. `ablate` adds the scores of smaller subspaces."""
    objectives = objectives or probe.objectives
    probe = _without_idle_columns(probe, objectives)
    subspaces = {name: ablations(probe, name) if ablate else {} for name in objectives}
    means: dict[tuple[str, str, int], _MeanOverLengths] = defaultdict(_MeanOverLengths)
    scores: dict[str, dict[str, float]] = {name: {"loss": 0.0} for name in objectives}
    attachments = parsing.Attachments()
    for block in blocks(split):
        rotated = block.rotated(probe)
        predicted = {name: predict(probe, name, rotated) for name in objectives}
        attachments.add(block, predicted.get(parsing.DEPTH), predicted.get(parsing.DISTANCE))
        for name in objectives:
            gold = block.gold(name)
            scores[name]["loss"] += _summed_loss(predicted[name], gold) / len(split)
            if block.length not in SCORED_LENGTHS:
                continue
            targets = _Targets(gold)
            for metric, values in targets.correlations(predicted[name]):
                means[name, metric, 0].add(block.length, values)
            for metric, choices in subspaces[name].items():
                for part, dimensions in enumerate(choices):
                    smaller = Sample(targets.rows(predict(probe, name, rotated, dimensions)))
                    means[name, metric, part].add(block.length, targets.spearman(smaller))

    parts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (name, metric, _), mean in means.items():
        if (value := mean.value) is not None:
            parts[name, metric].append(value)
        if metric == "spearman":
            scores[name]["undefined_sentences"] = mean.undefined
    for (name, metric), found in parts.items():
        scores[name][metric] = fmean(found)
    for metric, value in attachments.scores().items():
        scores[parsing.OBJECTIVE_OF[metric]][metric] = value
    return scores


def mean_spearman(probe: Probe, split: Split) -> float:
    """Spearman alone, averaged over the objectives; one that is undefined counts as 0."""
    means = {name: _MeanOverLengths() for name in probe.objectives}
    for block in blocks(split):
        if block.length in SCORED_LENGTHS:
            rotated = block.rotated(probe)
            for name, mean in means.items():
                targets = _Targets(block.gold(name))
                predicted = Sample(targets.rows(predict(probe, name, rotated)))
                mean.add(block.length, targets.spearman(predicted))
    return fmean(mean.value or 0.0 for mean in means.values())
