"""Keeping a job on the commits that it first ran on.

A hub model's branch may move. An output folder therefore records which commit each name and
revision stood for, and a later run into that folder opens the same one.
"""

from collections.abc import Mapping

from orthoray.job.models import Model
from orthoray.job.schema import Job

Pin = dict[str, str]
"""The keys that fix a model of a job to one commit, as in `{"revision": COMMIT}`."""


def pins_by_model(job: Job, recorded: Mapping[str, Pin]) -> dict[str, Pin]:
    """Return the recorded pins that apply to the job, under its names for the models."""
    asked = {name: _as_asked(model) for name, model in job.named_models.items()}
    return {name: recorded[request] for name, request in asked.items() if request in recorded}


def pins_to_record(job: Job, by_model: Mapping[str, Pin]) -> dict[str, Pin]:
    """Return the pins of the job's models as a folder records them, under `NAME@REVISION`."""
    models = job.named_models
    return {_as_asked(models[name]): pin for name, pin in by_model.items() if pin}


def _as_asked(model: Model) -> str:
    return f"{model.model}@{model.revision or ''}"
