"""Saying where a job breaks its schema, and how to mend it."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from orthoray.job.document import KeyPath, YamlDocument
from orthoray.job.models import Model
from orthoray.job.probe_options import ProbeEntry, SearchRange
from orthoray.job.schema import Job
from orthoray.job.treebanks import SplitFiles
from orthoray.support.errors import unknown

_Fault = Mapping[str, Any]
"""One of the faults that pydantic lists."""
_SCHEMA_UNDER: dict[object, type[BaseModel]] = {
    None: Job,
    "<search>": SearchRange,
    "<files>": SplitFiles,
    "<model>": Model,
}


def explain(
    error: ValidationError, document: YamlDocument, overrides: Mapping[KeyPath, str]
) -> str:
    """Return one of the error's faults, after the line or the override that holds it."""
    # A misspelt key also shows as a missing one, and the misspelling is the more useful to hear.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key_path = tuple(part for part in fault["loc"] if not str(part).startswith(("<", "[")))
    starts = (key_path[:length] for length in range(len(key_path), 0, -1))
    override = next((overrides[start] for start in starts if start in overrides), None)
    ends_in_position = bool(key_path) and isinstance(key_path[-1], int)
    key = ".".join(map(str, key_path[:-1] if ends_in_position else key_path))
    parts = (override or document.locate(key_path), key, _problem(fault, key_path))
    return ": ".join(filter(None, parts))


def _problem(fault: _Fault, key_path: KeyPath) -> str:
    if fault["type"] == "extra_forbidden":
        return _unknown_key(fault, key_path)
    if fault["type"] == "missing":
        return "is required; add it"
    if fault["input"] is None:
        return "has no value; give one, or remove the key"
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "value_error" or not isinstance(fault["input"], str):
        return message
    advice = "; a list goes in brackets" if "," in fault["input"] else ""
    return f"{message.partition(',')[0].lower()}, not {fault['input']!r}{advice}"


def _unknown_key(fault: _Fault, key_path: KeyPath) -> str:
    parent = fault["loc"][-2] if len(fault["loc"]) > 1 else None
    schema = _SCHEMA_UNDER.get(parent, Model if key_path[0] == "models" else ProbeEntry)
    key = key_path[-1]
    if schema is ProbeEntry and key in Job.model_fields:
        return "applies to the whole job; move it to the top level"
    if schema is Job and key in ProbeEntry.model_fields:
        return "belongs to an entry; move it under `probes`"
    return unknown("key", key, schema.model_fields)
