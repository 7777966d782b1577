"""What a worker needs of treebanks, so that it needs neither their files nor WordNet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.probes.gold import renumbering
from orthoray.probes.gold_trees import GoldTrees, joined_trees
from orthoray.support.arrays import Indices

if TYPE_CHECKING:
    from torch import Tensor

    from orthoray.probes.data import Split


class GoldSplit(NamedTuple):
    """A `Split` without its vectors, in arrays."""

    lengths: Indices
    gold: dict[str, NDArray[np.float32]]
    punctuation: NDArray[np.bool_]
    trees: dict[str, GoldTrees]
    is_tallied: bool
    sizes: tuple[int, ...] = ()


class Corpus(NamedTuple):
    splits: dict[str, GoldSplit]
    labels: dict[str, list[str]]
    controls: frozenset[str]
    """The objectives that are scored on the training split too."""
    examples: list[int]
    """The test sentences whose predicted trees are kept."""

    def only(self, splits: Iterable[str]) -> "Corpus":
        return self._replace(splits={name: self.splits[name] for name in splits})

    def split(self, name: str, vectors: "Tensor") -> "Split":
        """Return a split with these vectors, on their device."""
        from orthoray.probes.data import Split, shared_tensor

        split = self.splits[name]
        return Split(
            vectors,
            split.lengths.copy(),
            {o: shared_tensor(gold, vectors.device) for o, gold in split.gold.items()},
            punctuation=split.punctuation.copy(),
            labels=self.labels,
            sizes=split.sizes,
            trees={structure: trees.copied() for structure, trees in split.trees.items()},
            is_tallied=split.is_tallied,
        )


def pooled(corpora: Sequence[Corpus]) -> Corpus:
    """Return several treebanks one after another, with the objectives that all of them have."""
    if len(corpora) == 1:
        return corpora[0]
    names = sorted(set.intersection(*(set(corpus.splits["train"].gold) for corpus in corpora)))
    labels = {
        name: sorted({label for corpus in corpora for label in corpus.labels[name]})
        for name in names
        if name in corpora[0].labels
    }

    def joined(split: str) -> GoldSplit:
        parts = [corpus.splits[split] for corpus in corpora]
        trees = [s for s in parts[0].trees if all(s in part.trees for part in parts)]
        return GoldSplit(
            np.concatenate([part.lengths for part in parts]),
            {n: np.concatenate([_gold(c, split, n, labels) for c in corpora]) for n in names},
            np.concatenate([part.punctuation for part in parts]),
            {s: joined_trees([part.trees[s] for part in parts]) for s in trees},
            parts[0].is_tallied,
            tuple(len(part.lengths) for part in parts),
        )

    splits = {split: joined(split) for split in corpora[0].splits}
    return Corpus(splits, labels, corpora[0].controls.intersection(names), [])


def _gold(
    corpus: Corpus, split: str, name: str, labels: Mapping[str, list[str]]
) -> NDArray[np.float32]:
    """Return an objective's targets. Labels get their numbers among those of all treebanks."""
    gold = corpus.splits[split].gold[name]
    if name not in labels:
        return gold
    return np.asarray(
        renumbering(corpus.labels[name], labels[name])[np.nan_to_num(gold, nan=-1).astype(int)]
    )
