"""Comparing the subspaces of probes that were trained apart."""

from itertools import product

import pandas as pd

from orthoray.api.scoring import as_probe
from orthoray.evaluation.subspaces import Similarity, similarity, subspace
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath

_SPACE = {"revision": None, "weights": "pretrained"}
"""What must agree in two probes' origins. A model's layers share their coordinates."""


def subspace_similarity(probe_a: Probe | AnyPath, probe_b: Probe | AnyPath) -> pd.DataFrame:
    """Return a row for each objective `a` of one probe and `b` of the other.

    `similarity` is the mean squared cosine of the principal angles between their selected
    subspaces: 1 if one holds the other. `chance` is that of random subspaces of those sizes.
    """
    a, b = as_probe(probe_a), as_probe(probe_b)
    differ = (
        a.origin
        and b.origin
        and any(a.origin.get(k, v) != b.origin.get(k, v) for k, v in _SPACE.items())
    )
    if a.width != b.width or differ:
        raise InputError(
            f"these probes read different vector spaces ({_space(a)}; {_space(b)}), between which "
            "an angle means nothing; compare probes of one model"
        )
    bases = [{name: subspace(probe, name) for name in probe.objectives} for probe in (a, b)]
    rows = [(x, y, *similarity(bases[0][x], bases[1][y])) for x, y in product(*bases)]
    return pd.DataFrame(rows, columns=["a", "b", *Similarity._fields])


def _space(probe: Probe) -> str:
    origin = probe.origin
    model = (
        f"{origin['model']} at {origin['revision'][:12]}, {origin['weights']}, "
        if "model" in origin
        else ""
    )
    return f"{model}width {probe.width}"
