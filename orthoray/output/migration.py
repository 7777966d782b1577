"""Reading a job.json of format 1, which had one model and one treebank."""

from typing import Any

from pydantic import TypeAdapter

from orthoray.job.models import model_name
from orthoray.job.treebanks import treebank_name
from orthoray.output.records import JobRecord


def from_format_1(job: dict[str, Any]) -> dict[str, Any]:
    """Return the job in today's form. It may have no checksum, so its types are checked."""
    model, treebank = model_name(job["model"]["name"]), treebank_name(job["job"]["treebank"])
    names = {"model": model, "trained_on": [treebank]}
    migrated = job | {
        "models": {model: job["model"]},
        "datasets": [job["treebank"] | {"model": model, "treebank": treebank}],
        "trials": {name: trial | names for name, trial in job["trials"].items()},
    }
    TypeAdapter(JobRecord).validate_python(migrated)
    return migrated
