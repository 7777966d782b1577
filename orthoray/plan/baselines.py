"""Storing the baselines of a plan's treebanks. They need no model, so the driver scores them."""

from orthoray.datasets.baselines import baselines_of, further_baselines, score_baselines
from orthoray.datasets.targets import Targets
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.plan.state import JobState
from orthoray.structures.structure import WORD_ORDER
from orthoray.support.array_digest import digest_arrays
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
    key += targets.tree_determinants(targets.objectives)
    if guesses := _unusual_guesses(targets):
        key.append({"guesses": guesses})
    return digest(key)


def _unusual_guesses(targets: Targets) -> list[tuple[str, str, str]]:
    """Return a digest of what each baseline other than word order guesses for each objective."""
    return [
        (
            name,
            b.name,
            digest_arrays(targets.guesses(b, name, split) for split in targets.sentences),
        )
        for name in targets.objectives
        for b in baselines_of(name)
        if b != WORD_ORDER
    ]


def save_baselines(state: JobState) -> None:
    for targets in dict.fromkeys(dataset.targets for dataset in state.plan.datasets):
        if state.folder.baseline(key := baseline_key(targets)) is None:
            state.folder.save_baseline(key, _all_scores(targets))


def _all_scores(targets: Targets) -> dict[str, SentenceScores]:
    """Return the usual baselines under each split's name, and any others under `split:name`."""
    scores = {split: score_baselines(targets, split) for split in targets.sentences}
    for split in targets.sentences:
        for name in further_baselines(targets.controls if split == "train" else targets.objectives):
            scores[f"{split}:{name}"] = score_baselines(targets, split, name)
    return scores
