"""Changing a job from the command line, with KEY=VALUE."""

from typing import Any

from orthoray.job.document import KeyPath, YamlDocument
from orthoray.job.probe_options import Options, ProbeEntry
from orthoray.support.errors import InputError

_REPLACES = {"model": "models", "models": "model", "treebank": "treebanks", "treebanks": "treebank"}


def apply_override(values: dict[str, Any], override: str) -> KeyPath:
    """Change the job's values in place, and return the path of the one that was set."""
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"{override}: an override is KEY=VALUE, as in seeds=2 or 'layers=[8,9]'")
    key_path = tuple(int(part) if part.isdecimal() else part for part in key.split("."))
    if key in _REPLACES:
        values.pop(_REPLACES[key], None)
    value = text if _is_plain_text(key_path, text) else YamlDocument(text, override).value
    try:
        _set(values, key_path, value)
    except (LookupError, TypeError):
        raise InputError(
            f"{override}: the job has no {key}; set the whole of {key_path[0]}"
        ) from None
    if key in Options.model_fields and isinstance(values.get("probes"), list):
        for entry in values["probes"]:  # The command line outranks all of the file.
            if isinstance(entry, dict):
                entry.pop(key, None)
    return key_path


def _is_plain_text(key_path: KeyPath, text: str) -> bool:
    """Return whether the text is a prefix, or names one model or treebank.

    Such a text is not read as YAML, since it may hold " #" or ": ", or end in a space.
    """
    if key_path[-1] == "prefix":
        return True
    if key_path in (("model",), ("treebank",), ("brackets",)):
        return not text.startswith("{")
    is_in_an_input = key_path[0] in ("model", "models", "treebank", "treebanks", "brackets")
    return is_in_an_input and len(key_path) > 1 and text[:1] not in "{["


def _set(values: dict[str, Any], key_path: KeyPath, value: object) -> None:
    holder: Any = values
    for key in key_path[:-1]:
        if key_path[0] == "probes" and isinstance(key, int) and isinstance(holder[key], str):
            holder[key] = ProbeEntry.spelt_out(holder[key])
        holder = holder[key]
    holder[key_path[-1]] = value
