"""What probes predict for a block of sentences."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from jaxtyping import Float, Int
from torch import Tensor

from orthoray.structures.objective import readout_of

EdgeScores = Callable[
    [Int[Tensor, "probe sentence word"], int], Float[Tensor, "probe sentence word label"]
]
"""Takes each word's head and a sign, and returns how well each label fits the edge from the word to
its head. With the sign -1, it scores the reverse edge."""


class Predicted(NamedTuple):
    """Each tensor starts with the axes (probe, sentence, word)."""

    values: Mapping[str, Tensor]
    """Each objective's depths, distances or logits."""
    labels: Mapping[str, Sequence[str]] = {}
    """The names of the labels that the probes know, under the objective whose gold they are."""
    edge_scores: Mapping[str, EdgeScores] = {}
    """These are for the objectives whose readout also reads labels from a tree's edges."""

    def distances(self, objective: str) -> Float[Tensor, "probe sentence word word"]:
        """Return symmetric distances between the words, from which an undirected tree is built.

        A readout's two directions are averaged. A likelier head counts as a nearer word.
        """
        readout = readout_of(objective)
        values = self.values[objective]
        if readout.chooses_heads:
            return -(values + values.mT) / 2
        return values if readout.symmetric else (values + values.mT) / 2
