"""Checking plugins' readouts before a job starts. Built-in ones need neither that nor torch."""

import pickle
from collections.abc import Iterable

from orthoray.readouts import registry
from orthoray.readouts.readout import Readout
from orthoray.structures.objective import readout_of
from orthoray.support.errors import InputError, first_line


def check_readouts(objectives: Iterable[str], for_workers: bool = True) -> None:
    """Hash each plugin's readout as it is now, and try it in the form in which a worker gets it."""
    for name in sorted({readout_of(objective).name for objective in objectives}):
        registry.rehash(name)
        plugin = registry.describe(name).plugin
        if not plugin:
            continue
        from orthoray.probes.trying import readout_fault

        readout = registry.readout_named(name)
        if fault := readout_fault(_as_received(name, plugin) if for_workers else readout):
            # Only the original knows the file that its lines are in.
            raise InputError(f"{plugin}: the readout {name!r} {readout_fault(readout) or fault}")


def _as_received(name: str, plugin: str) -> Readout:
    try:
        return pickle.loads(registry.pack(name).content)
    except Exception as error:
        raise InputError(
            f"{plugin}: the readout {name!r} cannot be sent to a worker ({first_line(error)}); "
            "keep open files, locks and compiled functions out of what its functions use"
        ) from error
