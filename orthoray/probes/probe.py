"""The orthogonal structural probe (Limisiewicz and Mareček, 2021)."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from jaxtyping import Bool, Float
from safetensors.torch import load, save
from torch import Tensor, nn

from orthoray.probes.applying import Parameters, predict
from orthoray.probes.card import ProbeCard, card_text, is_card, read_card
from orthoray.probes.conversion import as_tensor
from orthoray.probes.parameter_names import (
    as_matrix,
    classifiers_of,
    parameter_key,
    parameters_among,
)
from orthoray.probes.settings import Origin, Settings
from orthoray.readouts import registry
from orthoray.readouts.description import ReadoutDescription
from orthoray.readouts.distance import centred
from orthoray.readouts.targets import TargetKind
from orthoray.structures.objective import Objective
from orthoray.support.errors import InputError, unknown
from orthoray.support.files import local_path
from orthoray.support.ownership import first_bytes, guarded_output

SELECTED = 1e-4
"""A dimension is selected where |scaling| exceeds this, for vectors of ordinary size."""


class Probe(nn.Module):
    """A rotation V that all objectives share, and a scaling vector d for each.

    A probe comes from `Probe.load` or from `orthoray.fit`. Each objective's readout predicts from
    y = d ⊙ Vᵀh, where h is a word's vector.

    Attributes:
        settings: How the probe was trained.
        origin: What a job trained it on: the model, the layer, the treebank and so on.
        curves: Its losses and penalties after each epoch.
        labels: For each objective with labels, their names in the order of `logits`.
        basis: The columns of V that are in use, shaped (width, rank), after an axis for the
            rotations if there are several. A scaling-only probe has None.
        scales: Each objective's d for those columns, shaped (objective, rank).
        unit: The size of a typical coordinate of the training vectors.
    """

    basis: nn.Parameter | None

    def __init__(
        self,
        settings: Settings,
        basis: Float[Tensor, "*rotation width rank"] | None,
        scales: Float[Tensor, "objective rank"],
        unit: float = 1.0,
        labels: Mapping[str, Sequence[str]] | None = None,
        parameters: Mapping[str, Parameters] | None = None,
        plugins: Mapping[str, ReadoutDescription] | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.register_parameter("basis", None if basis is None else _frozen(basis))
        self.scales = _frozen(scales)
        self.labels = {name: list(names) for name, names in (labels or {}).items()}
        self.unit = unit
        self.origin = Origin()
        self.curves: Mapping[str, list[float]] = {}
        self._plugins = dict(settings.plugins if plugins is None else plugins)
        self._hold(parameters or {})

    def _hold(self, parameters: Mapping[str, Parameters]) -> None:
        """Register the readouts' parameters, so that `state_dict` has what a saved probe has."""
        classifiers = classifiers_of(self.settings, self._plugins)
        given = [name for name in classifiers if name in parameters]
        matrices = [as_matrix(parameters[name], classifiers[name]) for name in given]
        self.add_module("classifiers", nn.ParameterList(map(_frozen, matrices)))
        for objective in parameters.keys() - classifiers.keys():
            for name, values in parameters[objective].items():
                self.register_parameter(parameter_key(objective, name), _frozen(values))

    @property
    def objectives(self) -> tuple[str, ...]:
        """The names of the probe's objectives."""
        return self.settings.objectives

    @property
    def width(self) -> int:
        """The width of the vectors that the probe takes."""
        return self.scales.shape[1] if self.basis is None else self.basis.shape[-2]

    @property
    def treebanks(self) -> list[str]:
        """The names of the treebanks that a job trained the probe on."""
        return self.origin.get("treebanks", [])

    @property
    def plugins(self) -> dict[str, str]:
        """The name of the plugin that each of the probe's readouts needs, if it is not built in.

        Loading a probe never runs these. It has its rotation and scaling without them.
        """
        return {name: description.plugin for name, description in self._plugins.items()}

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
        return with_rotation_of(self, self.treebanks.index(name))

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
        """Each objective's d, with an entry for each column of `rotation`."""
        return dict(zip(self.objectives, self._padded(self.scales), strict=True))

    def _padded(self, scales: Tensor) -> Tensor:
        return nn.functional.pad(scales, (0, self.width - scales.shape[-1]))

    def selected(self, objective: str | None = None) -> Bool[Tensor, " width"]:
        """Return which columns of `rotation` the objective uses."""
        scales = self.scales[self.objectives.index(self._only(objective))]
        return self._padded(scales).abs() * self.unit > SELECTED

    def readout_parameters(self, objective: str | None = None) -> dict[str, Tensor]:
        """Return the tensors that the objective's readout has trained, by name."""
        classifiers = classifiers_of(self.settings, self._plugins)
        return parameters_among(dict(self.named_parameters()), self._only(objective), classifiers)

    def forward(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, "*word rank"]:
        """Return y = d ⊙ Vᵀh, the words in the objective's subspace."""
        vectors = checked_vectors(self, vectors)
        rotated = vectors if self.basis is None else vectors @ self.basis
        return rotated * self.scales[self.objectives.index(self._only(objective))]

    def predict(
        self, vectors: Float[Tensor, "*batch word width"], objective: str | None = None
    ) -> Tensor:
        """Return what the objective's readout predicts for a sentence, or a batch of one length.

        Only a joint probe needs to be told the objective. A plugin's readout must be registered.
        """
        name = self._only(objective)
        require_plugins(self, [name])
        readout = self.settings.readouts[name]
        y = self(vectors, name)
        if y.ndim < 2 and (readout.predicts_pairs or not readout.local):
            raise InputError(
                f"{readout.targets} take a sentence: a (words, width) matrix, not one vector"
            )
        y = centred(y) if readout.shift_invariant and y.ndim > 1 else y
        return predict(readout, y, self.readout_parameters(name), self.settings.p)

    def distances(
        self, vectors: Float[Tensor, "*batch word width"], objective: str | None = None
    ) -> Float[Tensor, "*batch word word"]:
        """Return the predicted distances between the words of a sentence (Eq. 7)."""
        return self.predict(vectors, self._only(objective, "distances"))

    def depths(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, " *word"]:
        """Return the predicted depths (Eq. 8)."""
        return self.predict(vectors, self._only(objective, "depths"))

    def logits(
        self, vectors: Float[Tensor, "*word width"], objective: str | None = None
    ) -> Float[Tensor, "*word label"]:
        """Return each word's score for each of `labels[objective]`, before the softmax."""
        return self.predict(vectors, self._only(objective, "labels"))

    def _only(self, objective: str | None, targets: TargetKind | None = None) -> str:
        """Return the objective that is meant, among those that have these targets."""
        fitting = [name for name in self.objectives if not targets or self._reads(name, targets)]
        kind = (targets or "").removesuffix("s")
        if not fitting:
            raise InputError(f"this probe has no {kind} objective, only {self.objectives}")
        if objective is None and len(fitting) > 1:
            raise InputError(f"this probe is joint; pass objective=, one of {', '.join(fitting)}")
        if objective is not None and objective not in fitting:
            raise InputError(unknown(f"{kind} objective".strip(), objective, fitting))
        return objective or fitting[0]

    def _reads(self, objective: str, targets: TargetKind) -> bool:
        readout = Objective.named(objective).readout
        return (self._plugins.get(readout) or registry.describe(readout)).targets == targets

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write probe.safetensors and probe.json. Neither holds a pickle, or any code.

        They replace those of another probe. Other files of these names are refused.
        """
        folder = local_path(folder, "folder")
        guarded = guarded_output(folder, "folder")
        guarded.check(folder / "probe.json", is_card)
        weights = save({name: values.cpu() for name, values in self.state_dict().items()})
        guarded.write(folder / "probe.safetensors", weights, _is_weights_file)
        card = ProbeCard(
            settings=self.settings.model_dump(),
            plugins={name: asdict(description) for name, description in self._plugins.items()},
            labels=self.labels,
            unit=self.unit,
            origin=self.origin,
            curves=dict(self.curves),
            sha256=hashlib.sha256(weights).hexdigest(),
        )
        guarded.write(folder / "probe.json", card_text(card), is_card)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Probe":
        """Open a folder that `save` wrote, such as a job's `trials/<trial>`, on the CPU."""
        folder = local_path(folder, "folder")
        card = read_card(folder)
        weights = folder / "probe.safetensors"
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
        classifiers = classifiers_of(settings, card["plugins"])
        probe = cls(
            settings,
            tensors.get("basis"),
            tensors["scales"],
            card["unit"],
            card["labels"],
            {name: parameters_among(tensors, name, classifiers) for name in settings.objectives},
            {name: ReadoutDescription(**fields) for name, fields in card["plugins"].items()},
        )
        probe.origin = card["origin"]
        probe.curves = card["curves"]
        return probe


def with_rotation_of(probe: Probe, treebank: int) -> Probe:
    """Return the probe with one training treebank's rotation alone, given that treebank's index."""
    if not probe.settings.rotations or probe.basis is None:
        return probe
    single = Probe(
        probe.settings.model_copy(update={"rotations": ()}),
        probe.basis[probe.settings.rotations[treebank]],
        probe.scales,
        probe.unit,
        probe.labels,
        {name: probe.readout_parameters(name) for name in probe.objectives},
        probe._plugins,
    )
    single.curves = probe.curves
    single.origin = probe.origin | Origin(treebanks=probe.treebanks[treebank : treebank + 1])
    return single


def require_plugins(probe: Probe, objectives: Sequence[str] | None = None) -> None:
    """Raise InputError unless the readouts are registered, with the code that trained the probe."""
    wanted = {Objective.named(name).readout for name in objectives or probe.objectives}
    for name in sorted(wanted & probe._plugins.keys()):
        stored = probe._plugins[name]
        if not registry.is_registered(name):
            raise InputError(
                f"this probe needs the readout {name!r} from the plugin {stored.plugin!r}, which "
                "orthoray does not run unasked; if you trust it, name it with --plugin, or import "
                "it in your program"
            )
        if registry.describe(name).differs_from(stored):
            raise InputError(
                f"the readout {name!r} has other code than when this probe was trained, so its "
                f"predictions would mean nothing; use that version of {stored.plugin!r}, or run "
                "the job again"
            )


def checked_vectors(probe: Probe, vectors: object) -> Float[Tensor, "*word width"]:
    """Return the vectors in the probe's precision, if they have its width."""
    probe.for_treebank(None)
    if not isinstance(vectors, Tensor):
        vectors = as_tensor(vectors, "vectors").to(probe.scales.device)
    if (width := vectors.shape[-1] if vectors.ndim else 0) != probe.width:
        raise InputError(
            f"this probe takes vectors of width {probe.width}, not {width}; "
            f"it was fitted on {probe.origin.get('model', 'other vectors')}"
        )
    return vectors.to(probe.scales.dtype)


def _is_weights_file(path: Path) -> bool:
    """Return whether the file has a probe's card beside it, or a probe's tensors in its header."""
    return is_card(path.with_name("probe.json")) or b'"scales":{"dtype"' in first_bytes(path, 4096)


def _frozen(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values.detach().clone(memory_format=torch.contiguous_format), False)
