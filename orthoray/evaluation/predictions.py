"""The predictions of many probes, on the device of the words."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from orthoray.evaluation.predicted import EdgeScores, Predicted
from orthoray.probes.applying import Parameters, Predictions, predict_padded
from orthoray.probes.probe import Probe, checked_vectors, require_plugins
from orthoray.readouts.distance import centred
from orthoray.support.arrays import Indices
from orthoray.support.products import product


class Rotated:
    """Vᵀh for all probes of a `Rotations`, with their columns side by side."""

    def __init__(self, words: Float[Tensor, "sentence word column"], lengths: Indices) -> None:
        self.words = words
        self.lengths = lengths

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
        self.probes = probes
        self.device = device
        self.scales = [dict(zip(p.objectives, p.scales.cpu().numpy(), strict=True)) for p in probes]
        self.columns = [np.arange(probe.width) for probe in probes]
        """For each probe and each column of its rotation, that column's index in `Rotated`."""
        bases = []
        count = 0
        for number, (probe, scales) in enumerate(zip(probes, self.scales, strict=True)):
            require_plugins(probe, objectives)
            if probe.basis is not None:
                used = np.any([scales[name] for name in objectives], axis=0)
                used |= not all(probe.settings.readouts[name].prunable for name in objectives)
                bases.append(probe.basis.detach().cpu()[:, used])
                self.columns[number] = count + np.cumsum(used) - 1
                count += used.sum()
        self._bases = torch.cat(bases, 1).to(device) if bases else None

    def __call__(self, vectors: Float[Tensor, "sentence word width"], lengths: Indices) -> Rotated:
        vectors = checked_vectors(self.probes[0], vectors)
        if self._bases is None:
            return Rotated(vectors, lengths)
        words = product(vectors.flatten(0, 1), self._bases).unflatten(0, vectors.shape[:2])
        return Rotated(words, lengths)


class Subspaces:
    """One objective's predictions, from the dimensions that it weighs or from chosen subspaces.

    `subspaces` lists dimensions for each probe in turn, and may go round the probes several times.
    The other dimensions are left out if the readout allows that, and are otherwise set to zero.
    """

    def __init__(
        self, rotations: Rotations, objective: str, subspaces: Sequence[Indices] | None = None
    ) -> None:
        settings = rotations.probes[0].settings
        self.readout = settings.readouts[objective]
        self._p = settings.p
        all_scales = [scales[objective] for scales in rotations.scales]
        subspaces = subspaces or [np.flatnonzero(scales) for scales in all_scales]
        columns = []
        scales = []
        self._parameters: list[Parameters] = []
        for number, subspace in enumerate(subspaces):
            probe = number % len(rotations.probes)
            d = all_scales[probe]
            kept = subspace if self.readout.prunable else np.arange(len(d))
            columns.append(torch.from_numpy(rotations.columns[probe][kept]))
            scales.append(torch.from_numpy(d[kept] * np.isin(kept, subspace)))
            parameters = rotations.probes[probe].readout_parameters(objective)
            self._parameters.append(self._in_dimensions(parameters, kept, rotations.device))
        self._ranks = [len(part) for part in scales]
        self._columns = _stacked(columns).to(rotations.device)
        self._scales = _stacked(scales).to(rotations.device)

    def _in_dimensions(
        self, parameters: Parameters, kept: Indices, device: torch.device
    ) -> Parameters:
        return {
            name: (values[..., kept] if self.readout.parameters[name].has_rank else values).to(
                device
            )
            for name, values in parameters.items()
        }

    @cached_property
    def parameters(self) -> Parameters:
        """The readout's parameters in all subspaces, padded as the `words` are."""
        names = self.readout.parameters
        return {name: _stacked([values[name] for values in self._parameters]) for name in names}

    def words(self, rotated: Rotated) -> Float[Tensor, "probe sentence word rank"]:
        """Return d ⊙ Vᵀh, padded with coordinates of zero."""
        words = rotated.centred if self.readout.shift_invariant else rotated.words
        y = words.flatten(0, 1).index_select(1, self._columns.flatten())  # Slower on three axes.
        return y.view(*words.shape[:2], *self._scales.shape).mul_(self._scales).movedim(2, 0)

    def __call__(self, rotated: Rotated) -> Predictions:
        y = self.words(rotated)
        predict = partial(predict_padded, self.readout, lengths=rotated.lengths, p=self._p)
        if self.readout.prunable or len(set(self._ranks)) == 1:
            return predict(y, parameters=self.parameters).float()
        parts = [
            predict(words[None, ..., :rank], parameters={k: v[None] for k, v in values.items()})
            for words, rank, values in zip(y, self._ranks, self._parameters, strict=True)
        ]
        return torch.cat(parts).float()


def _stacked(tensors: list[Tensor]) -> Tensor:
    """Return the tensors along a new axis, with their last axis padded with zeros."""
    if not tensors[0].ndim:
        return torch.stack(tensors)
    size = max(tensor.shape[-1] for tensor in tensors)
    return torch.stack([pad(tensor, (0, size - tensor.shape[-1])) for tensor in tensors])


class Predictor:
    """A function from a block's vectors and lengths to the predictions of some objectives."""

    def __init__(
        self, probes: Sequence[Probe], objectives: Sequence[str], device: torch.device
    ) -> None:
        self.rotations = Rotations(probes, objectives, device)
        self._subspaces = {name: Subspaces(self.rotations, name) for name in objectives}
        wanted = *objectives, probes[0].settings.edge_labels
        self._labels = {name: names for name, names in probes[0].labels.items() if name in wanted}

    def __call__(
        self, vectors: Float[Tensor, "sentence word width"], lengths: Indices
    ) -> Predicted:
        return self.from_rotated(self.rotations(vectors, lengths))

    def from_rotated(self, rotated: Rotated) -> Predicted:
        values = {name: subspaces(rotated) for name, subspaces in self._subspaces.items()}
        edge_scores: dict[str, EdgeScores] = {}
        for name, subspaces in self._subspaces.items():
            if score := subspaces.readout.internals.edge_scores:
                edge_scores[name] = partial(score, subspaces.words(rotated), **subspaces.parameters)
        return Predicted(values, self._labels, edge_scores)
