"""The baselines of a plan's treebanks. They need no model, so the driver scores them itself."""

from orthoray.datasets.targets import Targets
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.plan.state import JobState
from orthoray.structures import position
from orthoray.structures.cache import digest_arrays
from orthoray.structures.registry import structure_of
from orthoray.support.files import digest


def baseline_key(targets: Targets) -> str:
    """Return a hash of all that the baselines' scores depend on.

    What few treebanks have is added only for those, so that the others keep their stored files.
    """
    relations = [sentence.relations for sentence in targets.sentences["test"]]
    key: list[object] = [targets.key, targets.digests, digest(relations)]
    if targets.counts_every_length(targets.objectives):
        key.append("every length")
    if controls := targets.plugin_controls(targets.objectives):
        key.append({"controls": controls})
    if any("@" in name for names in relations for name in names):
        key.append({"relations": targets.test_relations_digest})
    if not all(s.has_universal_tags for split in targets.sentences.values() for s in split):
        key.append({"punctuation": digest_arrays(targets.punctuation.values())})
    return digest(key)


def save_baselines(state: JobState) -> None:
    for targets in dict.fromkeys(dataset.targets for dataset in state.plan.datasets):
        if state.folder.baseline(key := baseline_key(targets)) is None:
            state.folder.save_baseline(
                key, {s: score_baselines(targets, s) for s in targets.sentences}
            )


def score_baselines(targets: Targets, split: str) -> SentenceScores:
    """Return the baselines' scores. Word order is none for `pos`, whose gold it is."""
    import torch

    from orthoray.evaluation.baselines import baseline_scores, commonest_labels

    wanted = targets.controls if split == "train" else targets.objectives
    names = [name for name in sorted(wanted) if structure_of(name) is not position.STRUCTURE]
    forms = {
        name: [form for own in sentences for form in own.forms]
        for name, sentences in targets.sentences.items()
    }
    guesses = {
        name: commonest_labels(forms["train"], targets.gold(name)["train"], forms[split])
        for name in names
        if name in targets.labels and "train" in forms
    }
    return baseline_scores(
        targets.corpus.split(split, torch.empty(len(forms[split]), 0)), names, guesses
    )
