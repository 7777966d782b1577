"""From the states of pieces to the vectors of words."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag

from orthoray.embeddings.alignment import Pieces
from orthoray.support.arrays import spans


class Pooler:
    """Knows where each word's pieces are in a batch of sentences that are padded to one length."""

    def __init__(self, batch: Sequence[Pieces], length: int, device: torch.device) -> None:
        ranges = [np.array(sentence.words) + row * length for row, sentence in enumerate(batch)]
        firsts, ends = np.concatenate(ranges).T
        counts = ends - firsts
        self._pieces = torch.tensor(spans(firsts, counts), device=device)
        self._offsets = torch.tensor(np.cumsum(counts) - counts, device=device)
        self._counts = torch.tensor(counts[:, None], device=device)
        self._one_piece = {
            "first": torch.tensor(firsts, device=device),
            "last": torch.tensor(ends - 1, device=device),
        }

    def __call__(
        self, states: Float[Tensor, "batch piece width"], pooling: str
    ) -> Float[Tensor, "word width"]:
        rows = states.flatten(0, 1)
        if pooling == "mean":
            sums = embedding_bag(self._pieces, rows.float(), self._offsets, mode="sum")
            return sums / self._counts
        return rows.index_select(0, self._one_piece[pooling]).float()


def pooled(
    states: Float[Tensor, "batch piece width"], batch: Sequence[Pieces], pooling: str
) -> Float[Tensor, "word width"]:
    """Return the vector of each word of the batch, sentence after sentence."""
    return Pooler(batch, states.shape[1], states.device)(states, pooling)
