"""What a worker needs of treebanks, so that it needs neither their files nor WordNet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.probes.gold import renumbering
from orthoray.support.arrays import Indices

if TYPE_CHECKING:
    from torch import Tensor

    from orthoray.probes.data import Split


class GoldSplit(NamedTuple):
    """A `Split` without its vectors, in arrays."""

    lengths: Indices
    gold: dict[str, NDArray[np.float32]]
    punctuation: NDArray[np.bool_]
    heads: NDArray[np.int16]
    relations: NDArray[np.str_] | None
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

        own = self.splits[name]
        return Split(
            vectors,
            own.lengths.copy(),
            {
                objective: shared_tensor(gold, vectors.device)
                for objective, gold in own.gold.items()
            },
            punctuation=own.punctuation.copy(),
            labels=self.labels,
            heads=own.heads.astype(np.int64),
            relations=None if own.relations is None else own.relations.copy(),
            sizes=own.sizes,
        )


def pooled(corpora: Sequence[Corpus]) -> Corpus:
    """Return several treebanks one after another, with the objectives that all of them have."""
    if len(corpora) == 1:
        return corpora[0]
    names = sorted(set.intersection(*(set(own.splits["train"].gold) for own in corpora)))
    labels = {
        name: sorted({label for own in corpora for label in own.labels[name]})
        for name in names
        if name in corpora[0].labels
    }

    def joined(split: str) -> GoldSplit:
        parts = [own.splits[split] for own in corpora]
        relations = [part.relations for part in parts if part.relations is not None]
        return GoldSplit(
            np.concatenate([part.lengths for part in parts]),
            {n: np.concatenate([_gold(own, split, n, labels) for own in corpora]) for n in names},
            np.concatenate([part.punctuation for part in parts]),
            np.concatenate([part.heads for part in parts]),
            np.concatenate(relations) if relations else None,
            tuple(len(part.lengths) for part in parts),
        )

    splits = {split: joined(split) for split in corpora[0].splits}
    return Corpus(splits, labels, corpora[0].controls.intersection(names), [])


def _gold(
    corpus: Corpus, split: str, name: str, labels: Mapping[str, list[str]]
) -> NDArray[np.float32]:
    gold = corpus.splits[split].gold[name]
    if name not in labels:
        return gold
    return np.asarray(
        renumbering(corpus.labels[name], labels[name])[np.nan_to_num(gold, nan=-1).astype(int)]
    )
