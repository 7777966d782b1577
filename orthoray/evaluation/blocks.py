"""A split as blocks of sentences of one length, so that scoring needs no padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from orthoray.arrays import Indices, spans
from orthoray.probes.data import Split
from orthoray.probes.geometry import squared_distances, squared_norms
from orthoray.probes.probe import Probe
from orthoray.probes.settings import is_distance
from orthoray.products import product

Values = NDArray[np.float32]
_MOST_WORDS = 4096


@dataclass(frozen=True)
class Block:
    split: Split
    sentences: Indices
    length: int

    @property
    def words(self) -> Indices:
        return self.split.word_starts[self.sentences, None] + np.arange(self.length)

    @property
    def not_punctuation(self) -> NDArray[np.bool_]:
        if self.split.punctuation is None:
            return np.ones(self.words.shape, bool)
        return ~self.split.punctuation[self.words]

    def rotated(self, probe: Probe) -> Float[Tensor, "sentence word rank"]:
        vectors = self.split.vectors.index_select(0, self.split.on_device(self.words.ravel()))
        if probe.basis is not None and probe.basis.dtype == torch.float:
            rotated = product(probe.checked(vectors), probe.basis.detach())
        else:
            rotated = probe.rotate(vectors)
        return rotated.view(*self.words.shape, rotated.shape[1])

    def gold(self, objective: str) -> Values:
        count, n = len(self.sentences), self.length
        places = self.words
        if is_distance(objective):
            starts = self.split.pair_starts[self.sentences]
            places = spans(starts, np.full(count, n * n)).reshape(count, n, n)
        return self.split.gold[objective][self.split.on_device(places)].cpu().numpy()


def blocks(split: Split) -> Iterator[Block]:
    for length in np.unique(split.lengths).tolist():
        sentences = np.flatnonzero(split.lengths == length)
        parts = min(len(sentences), -(-len(sentences) * length // _MOST_WORDS))
        for part in np.array_split(sentences, parts):
            yield Block(split, part, length)


def predict(
    probe: Probe, objective: str, rotated: Tensor, dimensions: Indices | None = None
) -> Values:
    """Depths or distances for a block, from all dimensions or only from some."""
    scales = probe.scales[probe.objectives.index(objective)]
    kept = scales.nonzero()[:, 0] if dimensions is None else torch.from_numpy(dimensions)
    kept = kept.to(scales.device)
    y = rotated.flatten(0, 1).index_select(1, kept)  # Several times slower on three axes.
    y = y.mul_(scales[kept]).view(*rotated.shape[:2], len(kept))
    measure = squared_distances if is_distance(objective) else squared_norms
    return measure(y, probe.settings.p).cpu().numpy()
