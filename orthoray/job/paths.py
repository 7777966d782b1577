"""Making the paths in a job absolute, so that they no longer depend on a working directory."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from orthoray.corpus.releases import RELEASE
from orthoray.job.models import anchored_model
from orthoray.structures import plugins


def anchor_paths(values: dict[str, Any], start: Path) -> None:
    """Make the job's relative paths start at this folder.

    A model that is no folder, and is not spelt like one, is a hub name and stays as it is. So do a
    treebank that names a release and a plugin that names a module.
    """

    def path(name: str) -> str:
        return os.path.normpath(start / os.path.expanduser(name))

    def treebank(name: str) -> str:
        return name if RELEASE.fullmatch(name) else path(name)

    def plugin(name: str) -> str:
        return path(name) if plugins.is_file(name) else name

    model = partial(anchored_model, start=start)
    rules: dict[str, Callable[[Any], Any]] = {
        "model": model,
        "models": partial(_map_items, model),
        "treebank": partial(map_strings, treebank),
        "treebanks": partial(map_strings, treebank),
        "brackets": partial(map_strings, path),
        "wordnets": partial(map_strings, path),
        "plugins": partial(map_strings, plugin),
    }
    values |= {key: rule(values[key]) for key, rule in rules.items() if key in values}


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """Return the value with every string in it changed, however deep it lies. Keys stay."""
    if isinstance(value, dict | list):
        return _map_items(partial(map_strings, change), value)
    return change(value) if isinstance(value, str) and value else value


def _map_items(change: Callable[[Any], Any], value: Any) -> Any:
    """Change each item of a mapping or a list, or else the value itself."""
    if isinstance(value, dict):
        return {key: change(item) for key, item in value.items()}
    return list(map(change, value)) if isinstance(value, list) else change(value)
