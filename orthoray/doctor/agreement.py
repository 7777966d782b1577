"""Training and scoring each kind of probe on a device, and comparing that with the CPU."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from orthoray.doctor.planted import planted_split
from orthoray.evaluation.scores import Scores, score
from orthoray.evaluation.sentence_scores import ACCURACIES
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe, with_rotation_of
from orthoray.probes.settings import Settings
from orthoray.readouts.metrics import STANDARD_METRICS
from orthoray.structures.objective import TREE_DEPTH, TREE_DISTANCE, TREE_LABEL, readout_of
from orthoray.support.errors import first_line
from orthoray.sweep.stacks import Failed, Finished, TrialData, run_side_by_side

KINDS: dict[str, dict[str, Any]] = {
    "depth": {"objectives": (TREE_DEPTH,)},
    "distance": {"objectives": (TREE_DISTANCE,)},
    "joint, with labels": {"objectives": (TREE_DEPTH, TREE_DISTANCE, TREE_LABEL)},
    "linear": {"objectives": (TREE_DISTANCE,), "kind": "linear"},
    "scaling": {"objectives": (TREE_DISTANCE,), "kind": "scaling"},
    "polar": {"objectives": (TREE_DISTANCE,), "kind": "polar"},
    "head": {"objectives": ("dep_head",)},
    "L3 norm": {"objectives": (TREE_DEPTH,), "norm": "l3"},
    "two rotations": {"objectives": (TREE_DISTANCE,), "rotations": (0, 1)},
    "paper solver": {"objectives": (TREE_DISTANCE,), "solver": "paper"},
}
_WIDTH = 32
_WIDE = {"depth": 256}
"""V is thin there, as on a real model, and returns to its constraint in another way."""
_SENTENCES = 120
_TRAINING_GAP = 0.03
"""How far two fits may differ, in ρ or in accuracy as a share. Rounding moves a fit about as much
as another seed does."""
_SCORING_GAP = 0.003
"""The same for one probe on two devices, where rounding can only break a tie another way."""


class Agreement(NamedTuple):
    kind: str
    agrees: bool
    text: str


def agreements(device: torch.device) -> Iterator[Agreement]:
    """Yield a verdict on each kind of probe. An error is a disagreement too."""
    for kind, options in KINDS.items():
        try:
            yield Agreement(kind, *_compare(Settings(**options), _WIDE.get(kind, _WIDTH), device))
        except Exception as error:
            yield Agreement(kind, False, f"{type(error).__name__}: {first_line(error)}")


def _compare(settings: Settings, width: int, device: torch.device) -> tuple[bool, str]:
    """Train on both, and score the device's probes on both."""
    cpu = torch.device("cpu")
    [expected] = _train([{0: settings}], width, cpu)
    # On a GPU, two trials in a stack run beside a stack of one, as small stacks do in a job.
    alone = device.type == "cpu" or settings.solver == "paper"
    stacks = [{0: settings}] if alone else [{0: settings, 1: settings}, {2: settings}]
    trained = _train(stacks, width, device)
    for outcome in (expected, *trained):
        if isinstance(outcome, Failed):
            return False, outcome.cause
        if outcome.warning:
            return False, outcome.warning
    reference, *probes = (o.probe for o in (expected, *trained) if isinstance(o, Finished))
    wanted = _scores(reference, cpu)
    found = [_scores(probe, cpu) for probe in probes]
    main = [(name, readout_of(name).metric) for name in settings.objectives]
    training = max(gap for scores in found for gap in _gaps(scores, wanted, main))
    every = [(name, metric) for name, metrics in found[0].items() for metric in metrics]
    scoring = max(_gaps(_scores(probes[0], device), found[0], every))
    objective, metric = main[0]
    value = found[0][objective][metric]
    shown = f"{STANDARD_METRICS[metric].title} {value:.{1 if metric in ACCURACIES else 3}f}"
    text = f"{shown}; off by {training:.4f} in training and {scoring:.4f} in scoring"
    return training <= _TRAINING_GAP and scoring <= _SCORING_GAP, text


def _train(
    stacks: list[dict[int, Settings]], width: int, device: torch.device
) -> list[Finished | Failed]:
    train = planted_split(_SENTENCES, width, device)
    test = _test_split(width, device)
    if stacks[0][0].rotations:
        train = replace(train, sizes=[_SENTENCES // 2] * 2)
        test = replace(test, sizes=[_SENTENCES // 2] * 2)
    data = TrialData({"train": train, "dev": test, "test": test}, None, frozenset(), [])
    events = (event for updates in run_side_by_side(stacks, data) for event in updates.values())
    return [event for event in events if isinstance(event, Finished | Failed)]


def _test_split(width: int, device: torch.device) -> Split:
    return planted_split(_SENTENCES, width, device, seed=1)


def _scores(probe: Probe, device: torch.device) -> Scores:
    return score(with_rotation_of(probe, 0), _test_split(probe.width, device), ablate=True)


def _gaps(
    found: Scores, wanted: Mapping[str, Mapping[str, float]], measures: list[tuple[str, str]]
) -> Iterator[float]:
    """Yield each measure's difference, which is infinite where a score is missing or NaN."""
    for name, metric in measures:
        gap = abs(found[name].get(metric, torch.nan) - wanted[name].get(metric, torch.nan))
        yield torch.inf if gap != gap else gap / (100 if metric in ACCURACIES else 1)
