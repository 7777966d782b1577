"""Telling a model's folder from a name on the hub."""

import os
from pathlib import Path

_OF_A_MODEL = ("config.json", "adapter_config.json")
_OF_A_RUN = (".lock", ".orthoray", "job.json")


def is_folder_name(name: str, start: Path) -> bool:
    """Return whether a model's name is spelt like a folder, or is one that lies in `start`.

    A folder that holds runs and no model is not meant: `--out gpt2` leaves `model: gpt2` the hub's.
    """
    if name.startswith((".", "~")) or os.path.isabs(name):
        return True
    if not os.path.isdir(folder := start / name):
        return False
    if any((folder / file).exists() for file in _OF_A_MODEL):
        return True
    marks = (f"{'*/' * depth}{file}" for depth in range(4) for file in _OF_A_RUN)
    return not any(any(folder.glob(mark)) for mark in marks)
