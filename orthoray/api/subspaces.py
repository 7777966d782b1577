"""Comparing the subspaces of probes that were trained apart."""

from itertools import product

import pandas as pd

from orthoray.api.saved_probes import as_probe
from orthoray.evaluation.subspaces import Similarity, similarity, subspace
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath


def subspace_similarity(
    probe_a: Probe | AnyPath, probe_b: Probe | AnyPath, *, other_model: bool = False
) -> pd.DataFrame:
    """Return a row for each objective `a` of one probe and `b` of the other.

    `similarity` is the mean squared cosine of the principal angles between their selected
    subspaces, which is 1 if one holds the other. `chance` is that of random subspaces of those
    sizes. A model's layers, sites and poolings all share their coordinates.

    Args:
        probe_a: A probe, or its folder.
        probe_b: Another.
        other_model: Allow probes of two models of one width. The angles mean something only if the
            models share their coordinates, as a model and its fine-tuned versions do. The result
            then has three more columns: `model_a`, `model_b`, and `models_differ`.
    """
    a = as_probe(probe_a)
    b = as_probe(probe_b)
    models_differ = _models_differ(a, b)
    spaces = f"these probes read different vector spaces ({_space(a)}; {_space(b)})"
    if a.width != b.width or (models_differ and any(map(_is_random, (a, b)))):
        raise InputError(
            f"{spaces}, between which an angle means nothing; compare probes of one model"
        )
    if models_differ and not other_model:
        raise InputError(
            f"{spaces}; compare probes of one model, or pass other_model=True if the two share "
            "their coordinates, as a model and its fine-tuned version do"
        )
    bases_a = {name: subspace(a, name) for name in a.objectives}
    bases_b = {name: subspace(b, name) for name in b.objectives}
    rows = [(x, y, *similarity(bases_a[x], bases_b[y])) for x, y in product(bases_a, bases_b)]
    table = pd.DataFrame(rows, columns=["a", "b", *Similarity._fields])
    if not other_model:
        return table
    return table.assign(
        model_a=a.origin.get("model"), model_b=b.origin.get("model"), models_differ=models_differ
    )


def _is_random(probe: Probe) -> bool:
    return probe.origin.get("weights") == "random"


def _models_differ(a: Probe, b: Probe) -> bool:
    """Return whether the probes are known to come from different weights."""
    if not a.origin or not b.origin:  # A probe from `orthoray.fit` does not know its model.
        return False
    if _is_random(a) != _is_random(b):
        return True
    digest = a.origin.get("model_digest")
    if digest and digest == b.origin.get("model_digest"):  # A copy has another revision.
        return False
    return any(a.origin.get(key) != b.origin.get(key) for key in ("revision", "base_revision"))


def _space(probe: Probe) -> str:
    origin = probe.origin
    if "model" not in origin:
        return f"width {probe.width}"
    model = f"{origin['model']} at {origin.get('revision', '')[:12]}"
    return f"{model}, {origin.get('weights', 'pretrained')}, width {probe.width}"
