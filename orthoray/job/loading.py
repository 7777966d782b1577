"""From a job file and KEY=VALUE overrides to a checked Job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from orthoray.job.document import YamlDocument
from orthoray.job.explanation import explain
from orthoray.job.overrides import apply_override
from orthoray.job.paths import anchor_paths
from orthoray.job.schema import Job
from orthoray.structures import plugins
from orthoray.support.errors import InputError
from orthoray.support.text import read_lines

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class JobFile:
    """A checked job, and the file that errors about it name."""

    job: Job
    path: Path

    @property
    def name(self) -> str:
        """What the report and MLflow call the job."""
        return self.job.name or self.path.stem

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {key}: {problem}")

    def treebank_key(self, name: str) -> str:
        return "treebank" if self.job.treebanks is None else f"treebanks.{name}"


def load_job(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> JobFile:
    """Read a job, run its plugins and check it, or raise InputError."""
    path = Path(path).expanduser()
    if isinstance(overrides, str) or not all(isinstance(item, str) for item in overrides):
        raise InputError("overrides: give a list of KEY=VALUE strings, as in ['seeds=2']")
    lines = read_lines(path, MAX_BYTES, "a job file")
    text = "\n".join(line.replace("\xa0", " ").rstrip() for line in lines)
    document = YamlDocument(text, str(path))
    values = document.value
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected `key: value` lines, with at least model and treebank")
    anchor_paths(values, path.absolute().parent)
    overridden = {apply_override(values, override): override for override in overrides}
    anchor_paths(values, Path.cwd())
    _load_plugins(values.get("plugins"), path)
    try:
        return JobFile(Job.model_validate(values), path)
    except ValidationError as error:
        raise InputError(explain(error, document, overridden)) from None


def _load_plugins(named: object, path: Path) -> None:
    """Run the plugins, so that their objectives are known when the job is checked."""
    for plugin in named if isinstance(named, list) else [named]:
        try:
            if isinstance(plugin, str):
                plugins.load_plugin(plugin)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
