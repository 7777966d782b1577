"""From the states of pieces to the vectors of words."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from orthoray.embeddings.alignment import Pieces
from orthoray.support.arrays import spans


class Pooler:
    """Knows where each word's pieces are in a batch of sentences that are padded to one length."""

    def __init__(self, batch: Sequence[Pieces], length: int, device: torch.device) -> None:
        ranges = [np.array(sentence.words) + row * length for row, sentence in enumerate(batch)]
        firsts, ends = np.concatenate(ranges).T
        self._counts = torch.tensor(ends - firsts, device=device)
        self._positions = {
            "mean": torch.tensor(spans(firsts, ends - firsts), device=device),
            "first": torch.tensor(firsts, device=device),
            "last": torch.tensor(ends - 1, device=device),
        }

    def __call__(
        self, states: Float[Tensor, "batch piece width"], pooling: str
    ) -> Float[Tensor, "word width"]:
        chosen = states.flatten(0, 1).index_select(0, self._positions[pooling]).float()
        if pooling == "mean":
            return torch.segment_reduce(chosen, "mean", lengths=self._counts)
        return chosen


def pooled(
    states: Float[Tensor, "batch piece width"], batch: Sequence[Pieces], pooling: str
) -> Float[Tensor, "word width"]:
    """Return the vector of each word of the batch, sentence after sentence."""
    return Pooler(batch, states.shape[1], states.device)(states, pooling)
