"""Fitting and scoring probes on a user's own per-word tensors, with no job, Ray or MLflow."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError

from orthoray.evaluation import scores
from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.probes.data import Split
from orthoray.probes.gold import pack_gold, pack_labels
from orthoray.probes.probe import Probe, as_tensor
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.fitting import fit_one
from orthoray.structures.objective import (
    DEPTH,
    DISTANCE,
    LABEL,
    TREE_DEPTH,
    TREE_DISTANCE,
    TREE_LABEL,
    Objective,
    readout_of,
)
from orthoray.structures.trees import is_tree, tree_depths, tree_distances
from orthoray.support.errors import InputError, unknown

Arrays = Sequence[Any]
"""A tensor, NumPy array or nested list for each sentence."""
Targets = Arrays | Mapping[str, Arrays] | None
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
    vectors: Arrays,
    *,
    heads: Arrays | None = None,
    depths: Targets = None,
    distances: Targets = None,
    labels: Targets = None,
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
            job file; and `objectives`, to use only some of those given.
    """
    matrices = _matrices(vectors)
    gold = _gold(len(matrices), heads, depths, distances, labels)
    chosen, held_out = _settings(gold, settings), _held_out(dev, len(matrices))
    gold = _only(gold, chosen.targets)
    train, validation = (
        _split(matrices, gold, heads, np.flatnonzero(part).tolist())
        for part in (~held_out, held_out)
    )
    for name, values in train.gold.items():
        if not (values > 0).any():
            raise InputError(f"{name}: no training target is above 0; there is nothing to fit")
        if validation.gold[name].isnan().all():
            raise InputError(f"dev: its sentences have no target of {name}; hold out others")
    return fit_one(chosen, train, validation)


def _settings(gold: Mapping[str, object], given: dict[str, Any]) -> Settings:
    for key in given.keys() - (known := Settings.model_fields.keys() - {"rotations"}):
        raise InputError(unknown("setting", key, sorted(known)))
    try:
        usual = (TREE_DISTANCE,) if given.get("kind") == "polar" else tuple(gold)
        return Settings.model_validate({"objectives": usual} | given)
    except ValidationError as error:
        fault = error.errors()[0]
        parts = [*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")]
        raise InputError(": ".join(parts)) from None


def _held_out(dev: Any, count: int) -> NDArray[np.bool_]:
    """Return which sentences `dev` names."""
    numbers, mask = np.arange(count), np.zeros(count, bool)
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
    vectors: Arrays,
    *,
    heads: Arrays | None = None,
    depths: Targets = None,
    distances: Targets = None,
    labels: Targets = None,
    punctuation: Arrays | None = None,
    treebank: str | None = None,
) -> dict[str, dict[str, float]]:
    """Return a job's metrics on these sentences, per objective. The targets are given as to `fit`.

    Args:
        punctuation: Per sentence, a boolean for each word. A job's accuracies leave out those
            words. Without this mask every word counts, and the accuracies are named
            `uuas_with_punctuation` and so on.
        treebank: Whose rotation to use, where the probe has several.
    """
    probe = probe.for_treebank(treebank)
    matrices = [matrix.to(probe.scales.device) for matrix in _matrices(vectors)]
    gold = _only(_gold(len(matrices), heads, depths, distances, labels), probe.settings.targets)
    split = _split(matrices, gold, heads, range(len(matrices)))
    if punctuation is not None:
        split = replace(split, punctuation=_mask(punctuation, split.lengths.tolist()))
    with torch.no_grad():
        found = scores.score(probe, split)
    if punctuation is not None:
        return found
    return {objective: _MetricsWithPunctuation(metrics) for objective, metrics in found.items()}


def _mask(punctuation: Arrays, lengths: list[int]) -> NDArray[np.bool_]:
    masks = _each(punctuation, "punctuation")
    if len(masks) != len(lengths):
        raise InputError(
            f"punctuation: has {len(masks)} sentences and vectors has {len(lengths)}; match them"
        )
    for number, (mask, length) in enumerate(zip(masks, lengths, strict=True)):
        if mask.shape != (length,) or ((mask != 0) & (mask != 1)).any():
            raise InputError(
                f"punctuation, sentence {number}: give a boolean for each of its {length} words"
            )
    return np.concatenate([mask.cpu().numpy() for mask in masks]).astype(bool)


def _each(arrays: Arrays, name: str) -> list[torch.Tensor]:
    if not isinstance(arrays, Iterable) or isinstance(arrays, str | Mapping):
        raise InputError(f"{name}: is {type(arrays).__name__}; give a list, an item a sentence")
    return [as_tensor(own, f"{name}, sentence {number}") for number, own in enumerate(arrays)]


def _trees(heads: Arrays) -> list[list[int]]:
    """Return each sentence's heads, counted from 0."""
    trees = []
    for number, own in enumerate(_each(heads, "heads")):
        trees.append(
            (own.long() - 1).tolist() if own.ndim == 1 and (own == own.long()).all() else []
        )
        if not is_tree(trees[-1]):
            raise InputError(
                f"heads, sentence {number}: is no tree; count words from 1, give one word the "
                "head 0, and leave no cycle"
            )
    return trees


def _matrices(vectors: Arrays) -> list[torch.Tensor]:
    matrices = _each(vectors, "vectors")
    if not matrices:
        raise InputError("vectors: is empty; give a (words, width) matrix for each sentence")
    for number, matrix in enumerate(matrices):
        if matrix.ndim != 2 or not matrix.numel() or matrix.shape[1] != matrices[0].shape[-1]:
            raise InputError(
                f"vectors, sentence {number}: has shape {tuple(matrix.shape)}; give a "
                "(words, width) matrix for each sentence, all of one width"
            )
        if not matrix.isfinite().all():
            raise InputError(f"vectors, sentence {number}: holds NaN or infinity; leave it out")
    return [matrix if matrix.dtype == torch.half else matrix.float() for matrix in matrices]


def _gold(
    count: int, heads: Arrays | None, depths: Targets, distances: Targets, labels: Targets
) -> dict[str, list[Any]]:
    gold: dict[str, list[Any]] = {}
    if heads is not None:
        trees = _trees(heads)
        gold[TREE_DEPTH] = [tree_depths(tree) for tree in trees]
        gold[TREE_DISTANCE] = [tree_distances(tree) for tree in trees]
    for readout, targets in ((DEPTH, depths), (DISTANCE, distances), (LABEL, labels)):
        named = (
            targets if isinstance(targets, Mapping) else {} if targets is None else {"": targets}
        )
        for key, values in named.items():
            if (name := Objective(str(key), readout).name) in gold:
                raise InputError(f"{name}: is given twice (heads= gives dep_ too); rename {key!r}")
            if readout == LABEL:
                gold[name] = [np.asarray(own, object) for own in values]
            else:
                gold[name] = [own.cpu().float().numpy() for own in _each(values, name)]
    if not gold:
        raise InputError("there are no targets; pass heads=, depths=, distances= or labels=")
    for name, values in gold.items():
        if len(values) != count:
            raise InputError(
                f"{name}: has {len(values)} sentences and vectors has {count}; match them"
            )
    return gold


def _only(gold: dict[str, list[Any]], objectives: Sequence[str]) -> dict[str, list[Any]]:
    for name in objectives:
        if name not in gold:
            raise InputError(f"{name}: has no targets among those given ({', '.join(gold)})")
    return {name: gold[name] for name in objectives}


def _split(
    matrices: list[torch.Tensor],
    gold: dict[str, list[Any]],
    heads: Arrays | None,
    numbers: Sequence[int],
) -> Split:
    lengths, words = [len(own) for own in matrices], None
    packed, names = {}, {}
    for name, values in gold.items():
        if readout_of(name) == LABEL:  # Numbered over all sentences, so that splits agree.
            labels, names[name] = pack_labels(name, values, lengths)
            by_sentence = np.split(labels, np.cumsum(lengths)[:-1])
            own = np.concatenate([by_sentence[i] for i in numbers])
        else:
            chosen = [values[i] for i in numbers]
            own = pack_gold(name, chosen, [lengths[i] for i in numbers], numbers)
        packed[name] = torch.from_numpy(own).to(matrices[0].device)
    if {TREE_LABEL, TREE_DISTANCE} <= gold.keys():
        if heads is None:
            raise InputError("heads: a labelled tree needs them; pass heads=")
        trees = _trees(heads)
        words = np.concatenate([trees[i] for i in numbers])
    vectors = torch.cat([matrices[i] for i in numbers])
    return Split(vectors, np.array(lengths)[list(numbers)], packed, labels=names, heads=words)
