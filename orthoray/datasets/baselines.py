"""The scores of a treebank's baselines. They need no model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orthoray.datasets.targets import Targets
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.structures.objective import readout_of
from orthoray.structures.registry import structure_of
from orthoray.structures.structure import WORD_ORDER, Baseline, positions
from orthoray.support.arrays import Indices

COMMONEST_LABEL = "commonest_label"


def baselines_of(objective: str) -> list[Baseline]:
    """Return those baselines of an objective's structure that guess its kind of targets."""
    readout = readout_of(objective)
    baselines = structure_of(objective).baselines
    if readout.is_correlated:
        return [b for b in baselines if getattr(b, readout.targets) is not None]
    return [WORD_ORDER] if readout.chooses_heads and baselines else []


def usual_baseline(objective: str) -> str:
    """Return the name of the first baseline of an objective, or "" if it has none."""
    if readout_of(objective).has_labels:
        return COMMONEST_LABEL
    return next((baseline.name for baseline in baselines_of(objective)), "")


def further_baselines(objectives: Iterable[str]) -> list[str]:
    """Return the names of the baselines that come after some objective's usual one."""
    return list(dict.fromkeys(b.name for name in objectives for b in baselines_of(name)[1:]))


def score_baselines(targets: Targets, split: str, further: str | None = None) -> SentenceScores:
    """Return the scores of each objective's usual baseline, or of the `further` one of that name.

    On the training split, only controls are scored.
    """
    import torch

    from orthoray.evaluation.baselines import Guesses, baseline_scores

    objectives = sorted(targets.controls if split == "train" else targets.objectives)
    chosen = {
        objective: baseline
        for objective in objectives
        for rank, baseline in enumerate(baselines_of(objective))
        if (rank == 0 if further is None else rank > 0 and baseline.name == further)
    }
    correlated = {name: chosen[name] for name in chosen if readout_of(name).is_correlated}
    labelled = [name for name in objectives if name in targets.labels and further is None]
    guesses = Guesses(
        {name: targets.guesses(baseline, name, split) for name, baseline in correlated.items()},
        _commonest_labels(targets, labelled, split),
        {name: _chain(targets, name, split) for name in chosen if name not in correlated},
    )
    gold = targets.corpus.split(split, torch.empty(int(targets.lengths[split].sum()), 0))
    trees = dict(gold.trees)
    for objective, baseline in chosen.items():
        structure = structure_of(objective)
        if structure.tree == "brackets" and not baseline.gives_brackets:
            trees.pop(structure.name, None)
    return baseline_scores(replace(gold, trees=trees), guesses)


def _commonest_labels(targets: Targets, objectives: list[str], split: str) -> dict[str, Indices]:
    from orthoray.evaluation.baselines import commonest_labels

    if "train" not in targets.sentences:
        return {}
    train_forms, forms = (
        [form for sentence in targets.sentences[name] for form in sentence.forms]
        for name in ("train", split)
    )
    return {o: commonest_labels(train_forms, targets.gold(o)["train"], forms) for o in objectives}


def _chain(targets: Targets, objective: str, split: str) -> NDArray[np.float32]:
    """Return ranks by which each word's head is the word before it, or else the word after it.

    Of the two, the one that is right more often in the split is taken.
    """
    in_text = np.concatenate([positions(sentence) for sentence in targets.sentences[split]])
    lengths = targets.lengths[split]
    heads = targets.gold(objective)[split]
    has_head = heads >= 0
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    steps = in_text[starts[has_head] + heads[has_head].astype(int)] - in_text[has_head]
    heads_follow = np.sum(steps == 1) > np.sum(steps == -1)
    return np.asarray(-in_text if heads_follow else in_text, np.float32)
