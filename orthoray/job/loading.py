"""From a job file and KEY=VALUE overrides to a checked Job."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from orthoray.corpus.releases import RELEASE
from orthoray.job.document import Document, Place
from orthoray.job.models import Model
from orthoray.job.schema import Entry, Job, Options, Search
from orthoray.job.treebanks import SplitFiles
from orthoray.structures import plugins
from orthoray.support.errors import InputError, unknown
from orthoray.support.model_names import is_folder_name
from orthoray.support.text import read_lines

MAX_BYTES = 1_000_000
_HOLDERS: dict[object, type[BaseModel]] = {None: Job, "<search>": Search, "<files>": SplitFiles}
_COUNTERPART = {
    a: b for one in ("model", "treebank") for a, b in ((one, f"{one}s"), (f"{one}s", one))
}
"""An override of either key replaces the other."""


@dataclass(frozen=True)
class JobFile:
    job: Job
    path: Path

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {key}: {problem}")

    def treebank_key(self, name: str) -> str:
        return "treebank" if self.job.treebanks is None else f"treebanks.{name}"


def load_job(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> JobFile:
    path = Path(path).expanduser()
    if isinstance(overrides, str) or not all(isinstance(item, str) for item in overrides):
        raise InputError("overrides: give a list of KEY=VALUE strings, as in ['seeds=2']")
    lines = read_lines(path, MAX_BYTES, "a job file")
    document = Document("\n".join(line.replace("\xa0", " ").rstrip() for line in lines), str(path))
    values = document.value
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected `key: value` lines, with at least model and treebank")
    _anchor_paths(values, path.absolute().parent)
    overridden = {_override(values, override): override for override in overrides}
    _anchor_paths(values, Path.cwd())
    _load_plugins(values.get("plugins"), path)
    try:
        return JobFile(Job.model_validate(values), path)
    except ValidationError as error:
        raise InputError(_explain(error, document, overridden)) from None


def _anchor_paths(values: dict[str, Any], start: Path) -> None:
    """Make paths absolute. A model that is no folder, and is not spelt like one, is a hub name."""

    def path(name: str) -> str:
        return os.path.normpath(start / os.path.expanduser(name))

    def model(own: Any) -> Any:
        if isinstance(own, dict):
            rules: dict[str, Any] = {"model": model, "vectors": partial(_strings, path)}
            return {key: rules[key](value) if key in rules else value for key, value in own.items()}
        is_folder = isinstance(own, str) and own and is_folder_name(own, start)
        return path(own) if is_folder else own

    treebanks = partial(_strings, lambda name: name if RELEASE.fullmatch(name) else path(name))
    rules: dict[str, Callable[[Any], Any]] = {
        "model": model,
        "models": partial(_items, model),
        "treebank": treebanks,
        "treebanks": treebanks,
        "wordnets": partial(_strings, path),
        "plugins": partial(_strings, lambda name: path(name) if plugins.is_file(name) else name),
    }
    values |= {key: rule(values[key]) for key, rule in rules.items() if key in values}


def _items(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return list(map(change, value)) if isinstance(value, list) else change(value)


def _strings(change: Callable[[str], str], value: Any) -> Any:
    """Return the value with every string in it changed, however deep."""
    if isinstance(value, dict | list):
        return _items(partial(_strings, change), value)
    return change(value) if isinstance(value, str) and value else value


def _load_plugins(named: object, path: Path) -> None:
    """Run the plugins, so that their objectives are known when the job is checked."""
    for plugin in named if isinstance(named, list) else [named]:
        try:
            if isinstance(plugin, str):
                plugins.load_plugin(plugin)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__


def _override(values: dict[str, Any], override: str) -> Place:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"{override}: an override is KEY=VALUE, as in seeds=2 or 'layers=[8,9]'")
    place = tuple(int(part) if part.isdecimal() else part for part in key.split("."))
    is_name = place[0] in ("model", "treebank") and not text.startswith("{")
    is_name |= len(place) > 1 and place[0] in ("models", "treebanks") and text[:1] not in "{["
    if key in _COUNTERPART:
        values.pop(_COUNTERPART[key], None)
    value = text if is_name else Document(text, override).value  # A path may hold " #" or ": ".
    holder: Any = values
    try:
        for part in place[:-1]:
            if place[0] == "probes" and isinstance(part, int) and isinstance(holder[part], str):
                holder[part] = Entry.spelt_out(holder[part])
            holder = holder[part]
        holder[place[-1]] = value
    except (LookupError, TypeError):
        raise InputError(f"{override}: the job has no {key}; set the whole of {place[0]}") from None
    if key in Options.model_fields and isinstance(values.get("probes"), list):
        for entry in values["probes"]:  # The command line outranks all of the file.
            if isinstance(entry, dict):
                entry.pop(key, None)
    return place


def _explain(error: ValidationError, document: Document, overridden: dict[Place, str]) -> str:
    # A misspelt key also shows as a missing one; the misspelling is the better news.
    fault = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
    place = tuple(part for part in fault["loc"] if not str(part).startswith(("<", "[")))
    problem = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        parent = fault["loc"][-2] if len(fault["loc"]) > 1 else None
        model = _HOLDERS.get(parent, Model if place[0] == "models" else Entry)
        problem = unknown("key", place[-1], model.model_fields)
        if model is Entry and place[-1] in Job.model_fields:
            problem = "applies to the whole job; move it to the top level"
        elif model is Job and place[-1] in Entry.model_fields:
            problem = "belongs to an entry; move it under `probes`"
    elif fault["type"] == "missing":
        problem = "is required; add it"
    elif fault["input"] is None:
        problem = "has no value; give one, or remove the key"
    elif fault["type"] != "value_error" and isinstance(fault["input"], str):
        problem = f"{problem.partition(',')[0].lower()}, not {fault['input']!r}"
        problem += "; a list goes in brackets" if "," in fault["input"] else ""

    prefixes = [place[:length] for length in range(len(place), 0, -1)]
    source = next((overridden[p] for p in prefixes if p in overridden), None)
    if source is None:
        line = next((document.lines[p] for p in prefixes if p in document.lines), None)
        source = f"{document.source}:{line}" if line else document.source
    key = ".".join(map(str, place[:-1] if place and isinstance(place[-1], int) else place))
    return ": ".join(part for part in (source, key, problem) if part)
