"""The orthogonal structural probe (Limisiewicz and Mareček, 2021)."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float
from safetensors.torch import load, save
from torch import Tensor, nn

from orthoray.probes.card import FORMAT, is_card, read_card
from orthoray.probes.geometry import squared_distances, squared_norms
from orthoray.probes.settings import Origin, Settings
from orthoray.structures.objective import DEPTH, DISTANCE, LABEL, Readout, readout_of
from orthoray.support.documents import json_text
from orthoray.support.errors import InputError, unknown
from orthoray.support.files import local_path
from orthoray.support.ownership import first_bytes, guarded_output

SELECTED = 1e-4
"""A dimension is selected where |scaling| exceeds this, for vectors of ordinary size."""


class Probe(nn.Module):
    """A rotation V shared by all objectives, and a scaling vector d for each.

    Only the columns of V that are in use are held, as `basis`. A scaling-only probe has none. A
    linear probe B is held as its singular value decomposition (Eq. 5), which predicts the same.
    Labels are read from d ⊙ Vᵀh by a classifier: a row of weights a label, with the bias last.
    """

    basis: nn.Parameter | None
    """With several rotations, it has a leading axis for them."""

    def __init__(
        self,
        settings: Settings,
        basis: Float[Tensor, "*rotation width rank"] | None,
        scales: Float[Tensor, "objective rank"],
        unit: float = 1.0,
        labels: Mapping[str, Sequence[str]] | None = None,
        classifiers: Sequence[Float[Tensor, "label rank+1"]] = (),
    ) -> None:
        super().__init__()
        self.settings = settings
        self.register_parameter("basis", None if basis is None else _frozen(basis))
        self.scales = _frozen(scales)
        self.classifiers = nn.ParameterList(map(_frozen, classifiers))
        self.labels = {name: list(labels[name]) for name in settings.labelled} if labels else {}
        """Per objective with labels, their names in the order of its classifier's rows."""
        self.unit = unit
        """The size of a typical coordinate of the vectors, as the solver took it."""
        self.origin = Origin()
        self.curves: Mapping[str, list[float]] = {}
        """Per epoch: losses and penalties."""

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.settings.objectives

    @property
    def width(self) -> int:
        return self.scales.shape[1] if self.basis is None else self.basis.shape[-2]

    @property
    def treebanks(self) -> list[str]:
        """The names of the treebanks that a job trained the probe on."""
        return self.origin.get("treebanks", [])

    def for_treebank(self, name: str | None) -> "Probe":
        """Return the probe with that treebank's rotation alone. A single rotation serves any."""
        if not self.settings.rotations:
            return self
        if name not in self.treebanks:
            raise InputError(
                f"this probe has rotations for {', '.join(sorted(self.treebanks))}"
                f"{f', and none for {name!r}' if name else ''}; name one with --treebank, or "
                "probe.for_treebank(NAME)"
            )
        return self.for_place(self.treebanks.index(name))

    def for_place(self, place: int) -> "Probe":
        """Return the probe with the rotation of the training treebank at this place alone."""
        if not self.settings.rotations or self.basis is None:
            return self
        settings, basis = (
            self.settings.model_copy(update={"rotations": ()}),
            self.basis[self.settings.rotations[place]],
        )
        probe = Probe(settings, basis, self.scales, self.unit, self.labels, list(self.classifiers))
        probe.curves = self.curves
        probe.origin = self.origin | Origin(treebanks=self.treebanks[place : place + 1])
        return probe

    @property
    def rotation(self) -> Float[Tensor, "width width"]:
        """All of V: `basis`, then an orthonormal basis of the rest of the space."""
        self.for_treebank(None)
        if self.basis is None:
            return torch.eye(self.width, device=self.scales.device)
        rest = torch.linalg.qr(self.basis, mode="complete").Q[:, self.basis.shape[1] :]
        return torch.cat([self.basis, rest], dim=1)

    @property
    def scaling(self) -> dict[str, Float[Tensor, " width"]]:
        """Each objective's d, one entry per column of `rotation`."""
        return dict(zip(self.objectives, self._padded(self.scales), strict=True))

    def _padded(self, scales: Tensor) -> Tensor:
        return nn.functional.pad(scales, (0, self.width - scales.shape[-1]))

    def selected(self, objective: str | None = None) -> Bool[Tensor, " width"]:
        """Return which columns of `rotation` the objective uses."""
        scales = self.scales[self.objectives.index(self._only(objective))]
        return self._padded(scales).abs() * self.unit > SELECTED

    def checked(self, vectors: Float[Tensor, "*word width"]) -> Float[Tensor, "*word width"]:
        """Return the vectors in the probe's precision, if they have its width."""
        self.for_treebank(None)
        if not isinstance(vectors, Tensor):
            vectors = as_tensor(vectors, "vectors").to(self.scales.device)
        if (width := vectors.shape[-1] if vectors.ndim else 0) != self.width:
            raise InputError(
                f"this probe takes vectors of width {self.width}, not {width}; "
                f"it was fitted on {self.origin.get('model', 'other vectors')}"
            )
        return vectors.to(self.scales.dtype)

    def rotate(self, vectors: Float[Tensor, "*word width"]) -> Float[Tensor, "*word rank"]:
        vectors = self.checked(vectors)
        return vectors if self.basis is None else vectors @ self.basis

    def forward(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, "*word rank"]:
        """Return d ⊙ Vᵀh: the words in the objective's subspace."""
        return self.rotate(vectors) * self.scales[self.objectives.index(self._only(objective))]

    def distances(
        self, vectors: Float[Tensor, "*batch word width"], objective: str | None = None
    ) -> Float[Tensor, "*batch word word"]:
        """Return predicted tree distances between the words of a sentence (Eq. 7)."""
        y = self(vectors, self._only(objective, DISTANCE))
        if y.ndim < 2:
            raise InputError("distances take a sentence: a (words, width) matrix, not one vector")
        batch = y.reshape(y.shape[:-2].numel(), *y.shape[-2:])
        return squared_distances(batch, self.settings.p).view(*y.shape[:-1], -1)

    def depths(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, " *word"]:
        """Return predicted tree depths (Eq. 8)."""
        return squared_norms(self(vectors, self._only(objective, DEPTH)), self.settings.p)

    def logits(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, "*word label"]:
        """Return each word's score for each of `labels[objective]`, before the softmax."""
        name = self._only(objective, LABEL)
        classifier = self.classifier(name)
        return nn.functional.linear(self(vectors, name), classifier[:, :-1], classifier[:, -1])

    def classifier(self, objective: str) -> Float[Tensor, "label rank+1"]:
        """Return an objective's classifier. A polar probe's rows are the relations' directions."""
        return torch.as_tensor(self.classifiers[self.settings.labelled.index(objective)])

    def _only(self, objective: str | None, readout: Readout | None = None) -> str:
        """Return the objective that is meant, among those of this readout."""
        fitting = [name for name in self.objectives if readout in (None, readout_of(name))]
        kind = readout.name if readout else ""
        if not fitting:
            raise InputError(f"this probe has no {kind} objective, only {self.objectives}")
        if objective is None and len(fitting) > 1:
            raise InputError(f"this probe is joint; pass objective=, one of {', '.join(fitting)}")
        if objective is not None and objective not in fitting:
            raise InputError(unknown(f"{kind} objective".strip(), objective, fitting))
        return objective or fitting[0]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write probe.safetensors and probe.json. Neither holds a pickle.

        They replace those of another probe. Other files of these names are refused.
        """
        folder = local_path(folder, "folder")
        guarded = guarded_output(folder, "folder")
        guarded.check(folder / "probe.json", is_card)
        weights = save({name: value.cpu() for name, value in self.state_dict().items()})
        guarded.write(folder / "probe.safetensors", weights, _is_weights_file)
        card = {
            "format": FORMAT if self.labels or self.settings.rotations else 1,
            **({"labels": self.labels} if self.labels else {}),
            "settings": self.settings.model_dump(),
            "unit": self.unit,
            "origin": self.origin,
            "curves": self.curves,
            "sha256": hashlib.sha256(weights).hexdigest(),
        }
        guarded.write(folder / "probe.json", json_text(card), is_card)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Probe":
        """Open a folder that `save` wrote, such as a job's `trials/<trial>`, on the CPU."""
        folder = local_path(folder, "folder")
        card, weights = read_card(folder), folder / "probe.safetensors"
        if card is None or not weights.is_file():
            raise InputError(
                f"{folder}: holds no whole probe.json and probe.safetensors; "
                "name a folder under a job's trials/, or run its job again to remake it"
            )
        content = weights.read_bytes()
        if hashlib.sha256(content).hexdigest() != card["sha256"]:
            raise InputError(f"{weights}: is damaged; run its job again to remake it")
        tensors = load(content)
        settings = Settings(**card["settings"])
        classifiers = [tensors[f"classifiers.{n}"] for n in range(len(settings.labelled))]
        basis, labels = tensors.get("basis"), card.get("labels")
        probe = cls(settings, basis, tensors["scales"], card["unit"], labels, classifiers)
        probe.origin, probe.curves = card["origin"], card["curves"]
        return probe

    @classmethod
    def from_matrix(
        cls,
        settings: Settings,
        matrix: Float[Tensor, "width rank"],
        unit: float = 1.0,
        labels: Mapping[str, Sequence[str]] | None = None,
        classifiers: Sequence[Float[Tensor, "label rank+1"]] = (),
    ) -> "Probe":
        """Return the probe that predicts what the linear map h -> hᵀ·matrix does."""
        basis, singular_values, turn = torch.linalg.svd(matrix, full_matrices=False)
        turned = [torch.cat([own[:, :-1] @ turn.T, own[:, -1:]], 1) for own in classifiers]
        return cls(settings, basis, singular_values[None], unit, labels, turned)


def _is_weights_file(path: Path) -> bool:
    """Return whether the file has a probe's card beside it, or a probe's tensors in its header."""
    return is_card(path.with_name("probe.json")) or b'"scales":{"dtype"' in first_bytes(path, 4096)


def as_tensor(values: object, place: str) -> Tensor:
    """Return a tensor, a NumPy array or nested lists of real numbers as a tensor."""
    if isinstance(values, Tensor) and not values.is_complex():
        return values.detach()
    with suppress(ValueError, TypeError, RuntimeError):
        if isinstance(values, list | tuple) and all(isinstance(row, Tensor) for row in values):
            return torch.stack(values).detach()
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return torch.from_numpy(array.astype("f2" if array.dtype == "f2" else "f4"))
    raise InputError(
        f"{place}: is {type(values).__name__}, and no rectangular array of real numbers; "
        "give a tensor or a NumPy array, with NaN and not None where a target is missing"
    )


def _frozen(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.detach().clone(memory_format=torch.contiguous_format), False)
