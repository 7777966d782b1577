"""What a solver gives a readout in each step, and what it gets back.

A batch is a set of rows of one length. A row holds one sentence or several, and each of its slots
holds a word or padding. The loss is the data term of Eq. 11 and 12: a sentence's is the mean over
its targets, and a batch's is the mean of those.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from orthoray.support.deferred import torch

if TYPE_CHECKING:
    from jaxtyping import Float, Int
    from torch import Tensor


class RowTargets(NamedTuple):
    """The gold values of a readout's objectives, and the weight of each in the batch's loss.

    Targets of words are shaped (trial, objective, row, slot), and those of pairs (trial, row,
    objective, slot, slot). A missing depth or distance is NaN. A missing label or head has no
    weight. A head is given as its slot, and a root has its own.
    """

    gold: Tensor
    weights: Tensor

    def absolute_error(self, predicted: Tensor) -> tuple[Float[Tensor, " trial"], Tensor]:
        """Return the loss, and its slope in each prediction. This overwrites `predicted`."""
        errors = predicted.sub_(self.gold).nan_to_num_()
        slopes = errors.sign().mul_(self.weights)
        return errors.mul_(slopes).flatten(1).sum(1), slopes

    def viewed(self, view: Callable[[Tensor], Tensor]) -> RowTargets:
        return RowTargets(view(self.gold), view(self.weights))

    def select(self, axis: int, index: int) -> RowTargets:
        return self.viewed(lambda tensor: tensor.select(axis, index))


class Edges(NamedTuple):
    """The labelled edges of the gold trees, for a readout that reads labels from edges."""

    heads: Int[Tensor, "trial row slot"]
    """The slot of each word's head, or its own if the row has no such edge."""
    labels: RowTargets


class RowInputs(NamedTuple):
    """A batch, for those objectives of a stack of trials that have one readout."""

    z: Float[Tensor, "trial row slot rank"]
    """The rotated words, Vᵀh."""
    d: Float[Tensor, "trial objective rank"]
    targets: RowTargets
    segments: Int[Tensor, "trial row slot"]
    """The slot at which each word's sentence starts, or -1 for padding."""
    p: float = 2
    parameters: Sequence[Mapping[str, Tensor]] = ()
    """Each objective's parameters, with a leading axis for the trials."""
    weigh: Callable[[slice, Float[Tensor, "trial objective 1"]], Tensor] | None = None
    """In a joint probe, this maps the norms of some objectives' gradients in z to their weights."""
    edges: Edges | None = None


class Gradients(NamedTuple):
    """The loss of one or more objectives, and its gradients in z, in d and in the parameters."""

    loss: Float[Tensor, " trial"]
    words: Float[Tensor, "trial word rank"]
    scales: Float[Tensor, "trial objective rank"]
    parameters: Sequence[Mapping[str, Tensor]] = ()

    def weighed(self, inputs: RowInputs, objective: int) -> Gradients:
        """Return one objective's gradients, with the one in z scaled by the objective's weight."""
        if inputs.weigh is not None:
            norms = torch.linalg.vector_norm(self.words, dim=(1, 2), keepdim=True)
            self.words.mul_(inputs.weigh(slice(objective, objective + 1), norms))
        return self


def through_scaling(
    loss: Float[Tensor, " trial"],
    dy: Float[Tensor, "trial word rank"],
    z: Float[Tensor, "trial word rank"],
    d: Float[Tensor, "trial 1 rank"],
) -> Gradients:
    """Apply the chain rule through y = d ⊙ z."""
    return Gradients(loss, dy * d, (dy * z).sum(-2).view_as(d))
