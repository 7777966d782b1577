"""The one function that runs a trial. It knows nothing of Ray, Tune or files."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from orthoray.errors import first_line
from orthoray.evaluation.blocks import Block, predict
from orthoray.evaluation.parsing import DEPTH, DISTANCE
from orthoray.evaluation.scores import mean_spearman, score
from orthoray.evaluation.subspaces import overlaps, parameter_counts, selected_dimensions
from orthoray.evaluation.trees import directed_tree, spanning_tree
from orthoray.probes.axes import Prepared
from orthoray.probes.data import Split
from orthoray.probes.fitting import epochs
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.sweep.search import Standing


@dataclass(frozen=True)
class TrialData:
    splits: dict[str, Split]
    prepared: Prepared | None
    controls: frozenset[str]
    examples: list[int]


@dataclass(frozen=True)
class Finished:
    probe: Probe
    scores: dict[str, Any]


@dataclass(frozen=True)
class Failed:
    cause: str

    @classmethod
    def of(cls, error: BaseException) -> "Failed":
        return cls(f"{type(error).__name__}: {first_line(error)}")


def run_trial(
    settings: Settings, data: TrialData, watched: bool = False
) -> Iterator[Standing | Finished | Failed]:
    """Yield the outcome, last. If `watched`, first yield the standing after each epoch."""
    try:
        train, dev = data.splits["train"], data.splits["dev"]
        standings, seconds, started = [], 0.0, time.perf_counter()
        for epoch in epochs(settings, train, dev, data.prepared):
            if watched:
                seconds += time.perf_counter() - started
                standings.append(_standing(epoch.probe(), dev))
                yield standings[-1]
                started = time.perf_counter()
        probe = epoch.probe()
        trained = time.perf_counter()
        scores = _evaluate(probe, data)
        scores["rows"].append(["", "", "train_seconds", seconds + trained - started])
        scores |= {"standings": standings, "evaluation_seconds": time.perf_counter() - trained}
        yield Finished(probe.cpu(), scores)
    except Exception as error:  # Divergence, no memory, anything: the other trials go on.
        yield Failed.of(error)


def _standing(probe: Probe, dev: Split) -> Standing:
    dims = [int(probe.selected(name).sum()) for name in probe.objectives]
    return Standing(mean_spearman(probe, dev), sum(dims) / len(dims))


def _evaluate(probe: Probe, data: TrialData) -> dict[str, Any]:
    """Rows are [objective, split, metric, value]."""
    kind = probe.settings.kind
    has_dims = kind != "linear"
    controls = [name for name in probe.objectives if name in data.controls]
    scored = {
        "dev": score(probe, data.splits["dev"]),
        "test": score(probe, data.splits["test"], ablate=has_dims),
        "train": score(probe, data.splits["train"], controls, has_dims) if controls else {},
    }
    rows: list[list[Any]] = [
        [name, split, metric, value]
        for split, objectives in scored.items()
        for name, metrics in objectives.items()
        for metric, value in metrics.items()
    ]
    if not np.isfinite([row[-1] for row in rows]).all():
        raise ArithmeticError("a score is not finite; check the vectors for huge values")
    selected = {o: selected_dimensions(probe, o).tolist() for o in probe.objectives if has_dims}
    rows += [[name, "", "dims", len(dimensions)] for name, dimensions in selected.items()]
    counts = parameter_counts(kind, probe.width, len(probe.objectives))
    rows += [["", "", metric, count] for metric, count in counts.items()]
    if probe.settings.lambda_s and probe.settings.penalised:
        rows.append(["", "", "sparsity_applied", float(any(probe.curves["sparsity"]))])
    trees = [
        _tree(probe, data.splits["test"], i) for i in data.examples if DISTANCE in probe.objectives
    ]
    return {"rows": rows, "overlaps": overlaps(probe), "trees": trees}


def _tree(probe: Probe, split: Split, sentence: int) -> list[int]:
    block = Block(split, np.array([sentence]), int(split.lengths[sentence]))
    rotated, words = block.rotated(probe), block.not_punctuation
    distances = predict(probe, DISTANCE, rotated)
    if DEPTH in probe.objectives:
        return list(directed_tree(distances, predict(probe, DEPTH, rotated), words)[0].tolist())
    return list(spanning_tree(distances, words)[0].tolist())
