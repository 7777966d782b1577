"""Writing a job down again, so that the file means the same trials wherever it is run."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import yaml

from orthoray.job.loading import JobFile
from orthoray.job.models import model_name
from orthoray.job.paths import map_strings
from orthoray.job.pins import Pin
from orthoray.job.schema import Job
from orthoray.job.treebanks import treebank_name
from orthoray.structures import plugins
from orthoray.support.temporary import is_temporary

_DATA_KEYS = ("treebank", "treebanks", "brackets", "wordnets")
_NO_BREAK_SPACE = "\xa0"


class Keeper(Protocol):
    """The folder that the job file is written to."""

    path: Path

    def keep_plugin(self, original: Path) -> Path:
        """Return a copy of the plugin inside the folder."""

    def keep_input(self, original: Path) -> Path:
        """Return a copy of the file or folder inside the folder."""


def job_text(file: JobFile, pins: Mapping[str, Pin], keeper: Keeper) -> str:
    """Return the job as YAML, with its overrides applied and its models pinned.

    Plugins are copied to the keeper, and so are inputs that would vanish with a Ray job.
    """
    values = {"name": file.name} | file.job.model_dump(
        mode="json", exclude_unset=True, exclude_none=True
    )
    _pin_models(values, file.job, pins)
    _keep_files(values, keeper)
    _keep_name(values, "model", model_name, file.job.named_models)
    _keep_name(values, "treebank", treebank_name, file.job.named_treebanks)
    text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    # A job file's reader takes a bare no-break space for a slip of the keyboard.
    return text.replace(_NO_BREAK_SPACE, "\\_")


def _pin_models(values: dict[str, Any], job: Job, pins: Mapping[str, Pin]) -> None:
    points = job.series_points
    for name in job.named_models:
        if job.models:
            keys = values["models"][name]
        else:
            keys = values["model"] if isinstance(values["model"], dict) else values
        keys |= pins.get(name, {})
        if name in points:  # A commit no longer says what `revision: step1000` did.
            keys |= points[name]._asdict()


def _keep_files(values: dict[str, Any], keeper: Keeper) -> None:
    """Make each path one that lasts. One inside the keeper becomes relative, and moves with it."""

    def lasting(text: str) -> str:
        path = Path(text)
        will_vanish = path.is_absolute() and is_temporary(path) and path.exists()
        return str(keeper.keep_input(path)) if will_vanish else text

    def relative(text: str) -> str:
        path = Path(text)
        return f"./{path.relative_to(keeper.path)}" if path.is_relative_to(keeper.path) else text

    def plugin(name: str) -> str:
        path = _plugin_file(name)
        return name if path is None else relative(str(keeper.keep_plugin(path)))

    rules: dict[str, Callable[[str], str]] = {"model": lasting, "models": lasting}
    rules |= dict.fromkeys(_DATA_KEYS, lambda text: relative(lasting(text)))
    rules["plugins"] = plugin
    values |= {key: map_strings(rules[key], values[key]) for key in rules if key in values}


def _plugin_file(name: str) -> Path | None:
    """Return the file of a plugin that is to be copied. An installed module stays a name."""
    if plugins.is_file(name):
        return Path(name)
    spec = find_spec(name)
    if spec is None or spec.origin is None or spec.submodule_search_locations is not None:
        return None
    return Path(spec.origin) if is_temporary(Path(spec.origin)) else None


def _keep_name(
    values: dict[str, Any], key: str, name_of: Callable[[Any], str], named: Mapping[str, object]
) -> None:
    """Spell out the name of a job's one model or treebank, if its new value would give another."""
    if key in values and name_of(values[key]) not in named:
        [name] = named
        values[f"{key}s"] = {name: values.pop(key)}


class _Dumper(yaml.SafeDumper):
    """Quotes a text that has a line break or an unusual space, so that it is read back as it is."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if data.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_flat = not any(isinstance(item, dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)
