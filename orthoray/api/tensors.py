"""Fitting and scoring probes on a user's own per-word tensors, with no job, Ray or MLflow."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from orthoray.api.given_arrays import ByStructure, GivenArrays, PerSentence
from orthoray.evaluation import scores
from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.probes.data import Split
from orthoray.probes.plugins import check_readouts
from orthoray.probes.probe import Probe, require_plugins
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.fitting import fit_one
from orthoray.readouts.registry import READOUT_OF_KIND
from orthoray.structures.objective import Objective, readout_of
from orthoray.support.errors import InputError, unknown

_WITH_PUNCTUATION = "_with_punctuation"


class _MetricsWithPunctuation(dict[str, float]):
    """An objective's metrics where no word was left out. Its accuracies say so in their names."""

    def __init__(self, metrics: Mapping[str, float]) -> None:
        super().__init__(
            (name + _WITH_PUNCTUATION * (name in ACCURACIES), value)
            for name, value in metrics.items()
        )

    def __missing__(self, name: str) -> float:
        if (renamed := f"{name}{_WITH_PUNCTUATION}") not in self:
            raise KeyError(name)
        raise KeyError(
            f"{name} leaves out punctuation, as a job does; pass punctuation= to orthoray.score, "
            f"or read {renamed}, which counts every word"
        )


def fit(
    vectors: PerSentence,
    *,
    heads: PerSentence | None = None,
    depths: ByStructure = None,
    distances: ByStructure = None,
    labels: ByStructure = None,
    dev: Sequence[int] | Sequence[bool] | float | None = None,
    **settings: Any,
) -> Probe:
    """Fit one probe to all the targets given, on the device that the vectors are on.

    Args:
        vectors: Per sentence, a (words, width) matrix.
        heads: Per sentence, each word's head as in CoNLL-U: from 1, and 0 for the root. Gives the
            objectives `dep_depth` and `dep_distance`.
        depths: Per sentence, a value for each word. NaN means no target. The objective is `depth`;
            a mapping such as {"mine": ...} gives `mine_depth`, and may have several keys.
        distances: The same, with a symmetric (words, words) matrix per sentence.
        labels: The same, with a string or None for each word. Beside `heads`, {"dep": ...} gives
            the relations of a labelled tree.
        dev: The sentences to hold out for validation: their numbers, a mask over all of them, or
            a share such as 0.2, spread evenly. By default, every tenth.
        settings: `kind`, `solver`, `norm`, `penalty`, `lambda_o`, `lambda_s` and `seed`, as in a
            job file. `objectives` chooses among the targets given, and may name any readout of
            them, as in ("dep_head",).
    """
    given = GivenArrays(vectors, heads, depths, distances, labels)
    chosen = _settings(given.objectives, settings)
    check_readouts(chosen.objectives, for_workers=False)
    held_out = _held_out(dev, len(given.lengths))
    train = given.split(chosen.targets, np.flatnonzero(~held_out).tolist())
    validation = given.split(chosen.targets, np.flatnonzero(held_out).tolist())
    _check_edges(chosen, train)
    for name, values in train.gold.items():
        if not readout_of(name).chooses_heads and not (values > 0).any():
            raise InputError(f"{name}: no training target is above 0; there is nothing to fit")
        if validation.gold[name].isnan().all():
            raise InputError(f"dev: its sentences have no target of {name}; hold out others")
    return fit_one(chosen, train, validation)


def _check_edges(settings: Settings, split: Split) -> None:
    if settings.edge_labels:
        trees = split.trees.get(Objective.named(settings.edge_labels).structure)
        if trees is None or trees.heads is None:
            raise InputError("heads: a labelled tree needs them; pass heads=")


def _settings(objectives: list[str], given: dict[str, Any]) -> Settings:
    for key in given.keys() - (known := Settings.model_fields.keys() - {"rotations"}):
        raise InputError(unknown("setting", key, sorted(known)))
    if readout := READOUT_OF_KIND.get(str(given.get("kind"))):  # It takes only some targets.
        fitting = [name for name in objectives if readout_of(name).targets == readout.targets]
        objectives = fitting[:1] or objectives
    try:
        return Settings.model_validate({"objectives": objectives} | given)
    except ValidationError as error:
        fault = error.errors()[0]
        parts = [*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")]
        raise InputError(": ".join(parts)) from None


def _held_out(dev: Any, count: int) -> NDArray[np.bool_]:
    """Return which sentences `dev` names."""
    numbers = np.arange(count)
    mask = np.zeros(count, bool)
    if dev is None:
        mask = numbers % 10 == 0
    elif isinstance(dev, float | np.floating) and 0 < dev < 1:
        mask[np.linspace(0, count, max(1, round(dev * count)), endpoint=False, dtype=int)] = True
    else:
        with suppress(TypeError, ValueError, RuntimeError):
            given = np.array(dev.tolist() if hasattr(dev, "tolist") else list(dev))
            if given.dtype == bool:
                mask = given if given.shape == mask.shape else mask
            elif given.ndim == 1 and np.isin(given.astype(float), numbers).all():
                mask = np.isin(numbers, given.astype(float))
                if len(given) == count > mask.sum():  # A mask of 0 and 1, or a slip.
                    mask[:] = False
    if mask.all() or not mask.any():
        raise InputError(
            f"dev: name some, but not all, of the sentences 0-{count - 1}: by their numbers, by "
            f"{count} booleans, or by a share between 0 and 1. Fitting takes two sentences at least"
        )
    return mask


def score(
    probe: Probe,
    vectors: PerSentence,
    *,
    heads: PerSentence | None = None,
    depths: ByStructure = None,
    distances: ByStructure = None,
    labels: ByStructure = None,
    punctuation: PerSentence | None = None,
    treebank: str | None = None,
) -> dict[str, dict[str, float]]:
    """Return a job's metrics on these sentences, per objective. The targets are given as to `fit`.

    Args:
        punctuation: Per sentence, a boolean for each word. A job's accuracies leave out those
            words. Without this mask every word counts, and the accuracies are named
            `uuas_with_punctuation` and so on.
        treebank: The treebank whose rotation to use, where the probe has several.
    """
    probe = probe.for_treebank(treebank)
    require_plugins(probe)
    given = GivenArrays(vectors, heads, depths, distances, labels)
    given.matrices = [matrix.to(probe.scales.device) for matrix in given.matrices]
    split = given.split(probe.settings.targets, range(len(given.lengths)))
    _check_edges(probe.settings, split)
    if punctuation is not None:
        return scores.score(probe, replace(split, punctuation=given.punctuation(punctuation)))
    found = scores.score(probe, split)
    return {objective: _MetricsWithPunctuation(metrics) for objective, metrics in found.items()}
