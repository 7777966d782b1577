"""Which treebanks a probe is trained on, which share a rotation, and where else it is scored."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from orthoray.job.probe_options import Options
from orthoray.support.errors import unknown

Groups = frozenset[frozenset[str]]
"""The treebanks that a probe is trained on, in the groups that share a rotation."""
_WORDS = {"train_on": ("each", "all", "all_but_one"), "test_on": ("own", "all")}


class Reach(NamedTuple):
    """What is done with a probe on treebanks that it has not seen.

    It is tested on those in `test_on`. Each item of `adapt` is one of them, with a number of its
    sentences on which the probe's rotation is tuned.
    """

    test_on: frozenset[str] = frozenset()
    adapt: frozenset[tuple[str, int]] = frozenset()

    def joined(self, other: "Reach") -> "Reach":
        return Reach(self.test_on | other.test_on, self.adapt | other.adapt)


def sharing(options: Options, kind: str, sizes: Mapping[str, int]) -> dict[Groups, Reach]:
    """Return the treebanks that each of an entry's probes is trained on, and where it then goes.

    `sizes` has each treebank's number of training sentences.
    A combination that means nothing raises ValueError.
    """
    named = {"all": tuple(sizes), "own": ()}.get(str(options.test_on), options.test_on)
    tested = _known("test_on", named, sizes)
    if not isinstance(options.rotations, str):
        grouped = [name for group in options.rotations for name in group]
        if len(_known("rotations", grouped, sizes)) < len(grouped):
            raise ValueError("rotations: a treebank is in two groups; keep it in one")
    found = {}
    for trained in _training_sets(options.train_on, sizes):
        unseen = tested - trained
        adapt = frozenset((name, n) for name in unseen if sizes[name] for n in options.adapt)
        found[_groups(options.rotations, trained)] = Reach(unseen, adapt)
    for cause in _obstacles(options, kind, found, sizes):
        raise ValueError(cause)
    return found


def _known(key: str, names: Iterable[str], sizes: Mapping[str, int]) -> frozenset[str]:
    for name in (name for name in names if name not in sizes):
        choices = [*_WORDS.get(key, ()), *sizes]
        raise ValueError(f"{key}: {unknown('treebank', name, choices)}")
    return frozenset(names)


def _training_sets(
    train_on: str | tuple[str, ...], sizes: Mapping[str, int]
) -> list[frozenset[str]]:
    trainable = [name for name, size in sizes.items() if size]
    if not isinstance(train_on, str):
        for name in sorted(_known("train_on", train_on, sizes).difference(trainable)):
            raise ValueError(f"train_on: {name} has only a test file; name it under test_on")
        return [frozenset(train_on)]
    if len(trainable) < (needed := 1 + (train_on == "all_but_one")):
        raise ValueError(
            f"train_on: {train_on} takes {needed} or more treebanks with a train split"
        )
    everything = frozenset(trainable)
    return {
        "each": [frozenset([name]) for name in trainable],
        "all": [everything],
        "all_but_one": [everything - {name} for name in trainable],
    }[train_on]


def _groups(rotations: str | tuple[tuple[str, ...], ...], trained: frozenset[str]) -> Groups:
    if isinstance(rotations, str):
        return frozenset([trained] if rotations == "one" else (frozenset([n]) for n in trained))
    for name in sorted(trained.difference(*rotations)):
        raise ValueError(f"rotations: {name} is trained on, but is in no group; add it to one")
    return frozenset(filter(None, map(trained.intersection, rotations)))


def _obstacles(
    options: Options, kind: str, found: Mapping[Groups, Reach], sizes: Mapping[str, int]
) -> Iterator[str]:
    together = any(sum(map(len, groups)) > 1 for groups in found)
    if options.rotations != "one" and not together:
        yield "rotations: a probe on one treebank has one; set `train_on: all`, or remove the key"
    if (together or options.adapt) and options.solver != "fast":
        yield "the paper's protocol trains on one treebank, and does not adapt; use `solver: fast`"
    if (options.rotations != "one" or options.adapt) and kind != "orthogonal":
        yield f"a {kind} probe has no rotation to share out or adapt; use an orthogonal one"
    for groups, reach in found.items():
        if len(groups) > 1 and reach.test_on:
            yield (
                f"test_on: {min(reach.test_on)} is not trained on, so with several rotations none "
                "is its own; use `rotations: one` for unseen treebanks"
            )
        for name, count in sorted(reach.adapt):
            if count > sizes[name]:
                yield f"adapt: {name} has only {sizes[name]:,} training sentences; ask for fewer"
    if options.adapt and not any(reach.adapt for reach in found.values()):
        yield "adapt: takes an unseen treebank that has a train split; name one under test_on"
