"""The predictions of many probes, on the device of the words."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from orthoray.evaluation.predicted import Predicted
from orthoray.probes.geometry import centred
from orthoray.probes.probe import Probe
from orthoray.probes.readouts import equations_of, label
from orthoray.readouts.polar import _cosines
from orthoray.structures.objective import LABEL, readout_of
from orthoray.support.arrays import Indices
from orthoray.support.products import product

Predictions = Float[Tensor, "probe sentence word ..."]


class Rotated:
    """Vᵀh for all probes of a `Rotations`, their columns side by side."""

    def __init__(self, words: Float[Tensor, "sentence word column"]) -> None:
        self.words = words

    @cached_property
    def centred(self) -> Float[Tensor, "sentence word column"]:
        return centred(self.words)


class Rotations:
    """The columns that some probes use for some objectives, so that one product serves them all.

    The probes must be of one kind, norm and width, and have the same labels.
    """

    def __init__(
        self, probes: Sequence[Probe], objectives: Sequence[str], device: torch.device
    ) -> None:
        self.probes, self.device = probes, device
        self.scales = [dict(zip(p.objectives, p.scales.cpu().numpy(), strict=True)) for p in probes]
        self.places = [np.arange(probe.width) for probe in probes]
        """Per probe and column of its rotation, that column's place in `Rotated`."""
        bases, count = [], 0
        for number, (probe, scales) in enumerate(zip(probes, self.scales, strict=True)):
            if probe.basis is not None:
                used = np.any([scales[name] for name in objectives], axis=0)
                bases.append(probe.basis.detach().cpu()[:, used])
                self.places[number], count = count + np.cumsum(used) - 1, count + used.sum()
        self._bases = torch.cat(bases, 1).to(device) if bases else None

    def __call__(self, vectors: Float[Tensor, "sentence word width"]) -> Rotated:
        vectors = self.probes[0].checked(vectors)
        if self._bases is None:
            return Rotated(vectors)
        return Rotated(product(vectors.flatten(0, 1), self._bases).unflatten(0, vectors.shape[:2]))


class Subspaces:
    """One objective's predictions, from the dimensions that it weighs or from chosen subspaces.

    `subspaces` lists dimensions for each probe in turn, and may go round the probes several times.
    """

    def __init__(
        self, rotations: Rotations, objective: str, subspaces: Sequence[Indices] | None = None
    ) -> None:
        self._p, self._pairwise = rotations.probes[0].settings.p, readout_of(objective).pairwise
        self._objective, self._probes = objective, rotations.probes
        scales = [own[objective] for own in rotations.scales]
        subspaces = subspaces or [np.flatnonzero(own) for own in scales]

        def chosen(per_probe: Sequence[np.ndarray]) -> Tensor:
            """Return the subspaces' entries, padded with zeros, which count for nothing."""
            parts = [per_probe[n % len(per_probe)][kept] for n, kept in enumerate(subspaces)]
            padded = pad_sequence(list(map(torch.from_numpy, parts)), batch_first=True)
            return padded.to(rotations.device)

        self._places, self._scales = chosen(rotations.places), chosen(scales)
        self._subspaces = subspaces

    def classifiers(self, objective: str) -> label.Classifiers:
        """Return the probes' classifiers of an objective, over these subspaces."""
        whole = [probe.classifier(objective).cpu() for probe in self._probes]
        kept = [own[:, dims].T for own, dims in zip(whole, self._subspaces, strict=True)]
        biases = torch.stack([own[:, -1:] for own in whole])
        return torch.cat([pad_sequence(kept, batch_first=True).mT, biases], 2).to(
            self._scales.device
        )

    def words(self, rotated: Rotated) -> Float[Tensor, "probe sentence word rank"]:
        """Return d ⊙ Vᵀh."""
        words = rotated.centred if self._pairwise else rotated.words
        y = words.flatten(0, 1).index_select(1, self._places.flatten())  # Slower on three axes.
        return y.view(*words.shape[:2], *self._scales.shape).mul_(self._scales).movedim(2, 0)

    def __call__(self, rotated: Rotated) -> Predictions:
        """Return depths or distances."""
        predict = equations_of(self._objective).predict_for_scores
        return torch.as_tensor(predict(self.words(rotated), self._p)).float()


class Predictor:
    """A function from a block's vectors to the predictions of some objectives."""

    def __init__(
        self, probes: Sequence[Probe], objectives: Sequence[str], device: torch.device
    ) -> None:
        self.rotations, self._is_polar = (
            Rotations(probes, objectives, device),
            probes[0].settings.kind == "polar",
        )
        self._subspaces = {name: Subspaces(self.rotations, name) for name in objectives}
        self._labels = {
            k: v for k, v in probes[0].labels.items() if k in objectives or self._is_polar
        }
        self._classifiers = {
            name: self._subspaces[objectives[0] if self._is_polar else name].classifiers(name)
            for name in self._labels
        }

    def __call__(self, vectors: Float[Tensor, "sentence word width"]) -> Predicted:
        return self.from_rotated(self.rotations(vectors))

    def from_rotated(self, rotated: Rotated) -> Predicted:
        values = {
            name: label.logits(own.words(rotated), self._classifiers[name])
            if readout_of(name) == LABEL
            else own(rotated)
            for name, own in self._subspaces.items()
        }
        if not self._is_polar:
            return Predicted(values, self._labels)
        [subspace], [directions] = self._subspaces.values(), self._classifiers.values()
        y, directions = subspace.words(rotated), directions[..., :-1]
        edges = dict.fromkeys(values, lambda heads, sign: _cosines(y, heads, sign, directions))
        return Predicted(values, self._labels, edges, (y, directions))
