"""The names under which a probe holds and saves its readouts' parameters.

A built-in classifier is one matrix, `classifiers.<number>`, with its biases in the last column. Any
other parameter is `readout/<objective>/<name>`. None of this needs a plugin to be registered.
"""

from collections.abc import Container, Mapping

import torch
from torch import Tensor

from orthoray.probes.applying import Parameters
from orthoray.probes.settings import Settings
from orthoray.readouts.registry import READOUT_OF_KIND
from orthoray.structures.objective import Objective, readout_of


def classifiers_of(settings: Settings, plugins: Container[str]) -> dict[str, tuple[str, ...]]:
    """Return the objectives that have a classifier, in order, with its parameters' names."""
    found = {}
    for name in sorted(settings.objectives):
        if Objective.named(name).readout not in plugins:
            readout = READOUT_OF_KIND.get(settings.kind) or readout_of(name)
            found[name] = readout.internals.classifier
    return {name: parts for name, parts in found.items() if parts}


def as_matrix(parameters: Parameters, names: tuple[str, ...]) -> Tensor:
    weights, *biases = (parameters[name] for name in names)
    return torch.column_stack([weights, *(biases or [weights.new_zeros(len(weights))])])


def parameter_key(objective: str, name: str) -> str:
    return f"readout/{objective.replace('.', '%2E')}/{name}"  # torch allows no dot in a name.


def parameters_among(
    tensors: Mapping[str, Tensor], objective: str, classifiers: Mapping[str, tuple[str, ...]]
) -> dict[str, Tensor]:
    """Return an objective's parameters by their names, from all of a probe's tensors."""
    if objective in classifiers:
        matrix = tensors.get(f"classifiers.{list(classifiers).index(objective)}")
        if matrix is not None:
            return dict(zip(classifiers[objective], (matrix[:, :-1], matrix[:, -1]), strict=False))
    names = {key: key.rpartition("/")[2] for key in tensors}
    return {
        name: tensors[key] for key, name in names.items() if key == parameter_key(objective, name)
    }
