"""Which metrics a probe will have, found by scoring an untrained one on made-up vectors."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from orthoray.evaluation.scores import score_all
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings

_WIDTH = 4
_DEVIATION = 0.1


def metrics_of(
    settings: Settings, words: int, with_vectors: Callable[[Tensor], Split]
) -> list[str]:
    """Return the metrics that such a probe gets on a split, given a way to make that split."""
    random = np.random.default_rng(0)
    split = with_vectors(torch.from_numpy(random.normal(0, _DEVIATION, (words, _WIDTH))).float())
    labels = {name: split.labels[name] for name in settings.labelled}
    parameters = {}
    for objective, readout in settings.readouts.items():
        sizes = {"rank": _WIDTH, "labels": len(labels.get(settings.edge_labels or objective, ()))}
        parameters[objective] = {
            name: torch.tensor(parameter.starting_values(parameter.sized(sizes), random))
            for name, parameter in readout.parameters.items()
        }
    single = settings.model_copy(update={"rotations": ()})
    scales = torch.ones(len(settings.objectives), _WIDTH)
    [scored] = score_all([Probe(single, None, scales, 1.0, labels, parameters)], split)
    return ["loss", *dict.fromkeys(metric for _, metric in scored.sentences.values())]
