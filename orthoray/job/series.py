"""Which of a job's models are checkpoints of one training run, and at which step."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from orthoray.job.models import STEP, Model

_TOKENS_SEEN = re.compile(r"(?i)tokens[-_]?[0-9.]+[kmbt]?")
_NOT_OPTIONS = {"model", "revision", "base_revision", "source", "series", "step", "gpus"}


class SeriesPoint(NamedTuple):
    series: str
    step: int


class _Run(NamedTuple):
    """All that two checkpoints must share to be taken for one run without `series`."""

    path: tuple[str, ...]
    """A hub name, or the parts of a folder's path."""
    variant: str
    """What the revision or the folder's name says beside the step, such as `stage2`."""
    options: tuple[str, ...]


def series_points(models: Mapping[str, Model]) -> dict[str, SeriesPoint]:
    """Return the series and the step of each model that has a step.

    A `series` without a step, or one step twice in a series, raises ValueError.
    """
    runs = {
        name: _run(name, model)
        for name, model in models.items()
        if model.training_step is not None and model.series is None
    }
    labels = _labels(set(runs.values()), {model.series for model in models.values()})
    names: dict[SeriesPoint, str] = {}
    for name, model in models.items():
        if model.training_step is None:
            if model.series is not None:
                raise ValueError(f"series: {name} has no training step; give its `step`")
            continue
        point = SeriesPoint(model.series or labels[runs[name]], model.training_step)
        if names.setdefault(point, name) != name:
            raise ValueError(
                f"models: {names[point]} and {name} are both step {point.step} of {point.series}; "
                "give each training run its own `series`"
            )
    return {name: point for point, name in names.items()}


def _run(name: str, model: Model) -> _Run:
    chosen = model.model_dump(exclude=_NOT_OPTIONS, exclude_defaults=True)
    options = tuple(f"{key}={value}" for key, value in sorted(chosen.items()))
    if model.model is None:
        return _Run((name,), "", ())  # Nothing tells which run another source's vectors are of.
    if not os.path.isabs(model.model):
        return _Run((model.model,), _beside_step(model.revision or ""), options)
    folder = Path(model.model)
    if not STEP.search(folder.name):
        return _Run(folder.parts, "", options)
    return _Run(folder.parent.parts, _beside_step(folder.name), options)


def _beside_step(text: str) -> str:
    return _TOKENS_SEEN.sub("", STEP.sub("", text)).strip("-_. ") if STEP.search(text) else ""


def _labels(runs: set[_Run], taken: set[str | None]) -> dict[_Run, str]:
    """Return a name for each run, with as many of its folders as tell it from the other series."""

    def label(run: _Run, folders: int) -> str:
        return " ".join(filter(None, [str(Path(*run.path[-folders:])), run.variant, *run.options]))

    def shortest(run: _Run) -> str:
        for folders in range(1, len(run.path) + 1):
            others = {label(other, folders) for other in runs - {run}}
            if label(run, folders) not in others | taken:
                return label(run, folders)
        return label(run, len(run.path))

    return {run: shortest(run) for run in runs}
