"""Copying finished records from one output folder into another, byte for byte."""

import shutil

from orthoray.output.folder import OutputFolder
from orthoray.support.ownership import by_name

_TRIAL_FILES = ("probe.safetensors", "probe.json", "scores.safetensors", "scores.json")


def copy_trial(trial: str, source: OutputFolder, target: OutputFolder) -> None:
    """Copy a trial that is whole in `source`. Any other file in its folder stays behind."""
    folder = target.trial_folder(trial)
    with target.guarded.scratch(folder) as scratch:
        for name in _TRIAL_FILES:
            if (path := source.trial_folder(trial) / name).is_file():
                shutil.copyfile(path, scratch / name)
        target.guarded.move_folder_in(scratch, folder, "probe.safetensors", by_name)
    target.forget_unfinished(trial)


def copy_scores(stem: str, source: OutputFolder, target: OutputFolder) -> None:
    """Copy a record such as `pairs/NAME`. Its JSON goes last, since that makes it count."""
    for name in (f"{stem}.safetensors", f"{stem}.json"):
        if (source.path / name).is_file():
            target.guarded.write(target.path / name, (source.path / name).read_bytes(), by_name)
