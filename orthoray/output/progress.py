"""What a running job is doing, kept in a hidden file of its output folder for `orthoray status`."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypedDict, cast

import psutil

from orthoray.output.folder import OutputFolder
from orthoray.storage.bookkeeping import PROGRESS
from orthoray.support.errors import InputError, RunError
from orthoray.support.files import digest
from orthoray.support.ownership import by_name

PROGRESS_FILE = ".progress.json"
_SECONDS_BETWEEN_SAVES = 2
_SECONDS_UNTIL_DEAD = 90
"""A driver that has saved nothing for so long is gone. NFS may lag by up to a minute."""


class _ProgressRecord(TypedDict):
    phase: str
    running: list[str]
    seconds_used: float
    seconds_left: float | None
    has_ended: bool
    saved_at: float
    machine: str
    process: int


@dataclass(frozen=True)
class Progress:
    """How far the latest run into a folder has come."""

    is_live: bool
    phase: str
    """What the run is doing, or what it was doing when it ended, as in "training probes"."""
    running: list[str]
    """The names of the trials that workers are training. It is empty unless the run is live."""
    seconds_used: float
    """The time of all runs into this folder together."""
    seconds_left: float | None
    """The time that the remaining trials take at the run's pace. It is None at first."""


@dataclass
class Activity:
    """What the driver is doing now. The driver sets these fields, and a thread saves them."""

    phase: str = "starting"
    running: tuple[str, ...] = ()
    expected_end: float | None = None
    """When the last trial will end, by `time.monotonic`."""


def read_progress(folder: OutputFolder) -> Progress | None:
    """Return the progress of the latest run, or None if none has left a record. Writes nothing."""
    stored = PROGRESS.read(folder.path / PROGRESS_FILE, _ProgressRecord.__annotations__)
    if stored is None:
        return None
    record = cast(_ProgressRecord, stored)
    is_live = _is_live(record)
    return Progress(
        is_live=is_live,
        phase=record["phase"],
        running=record["running"] if is_live else [],
        seconds_used=record["seconds_used"],
        seconds_left=record["seconds_left"],
    )


def _is_live(record: _ProgressRecord) -> bool:
    if record["has_ended"] or time.time() > record["saved_at"] + _SECONDS_UNTIL_DEAD:
        return False
    if record["machine"] != _this_machine():
        return True
    try:
        return psutil.Process(record["process"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _this_machine() -> str:
    """Return a name that two processes share only if they see the same process IDs."""
    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        namespace = ""
    return digest([socket.gethostname(), namespace])


@contextmanager
def recording_progress(folder: OutputFolder) -> Iterator[Activity]:
    """Yield an activity that is saved every few seconds. The caller must hold the folder's lock."""
    activity = Activity()
    earlier = read_progress(folder)
    started = time.monotonic() - (earlier.seconds_used if earlier else 0)
    ended = threading.Event()

    def save() -> None:
        now = time.monotonic()
        expected_end = activity.expected_end
        record = _ProgressRecord(
            phase=activity.phase,
            running=list(activity.running),
            seconds_used=now - started,
            seconds_left=None if expected_end is None else max(0, expected_end - now),
            has_ended=ended.is_set(),
            saved_at=time.time(),
            machine=_this_machine(),
            process=os.getpid(),
        )
        # Whatever keeps this file from being written, the driver meets it too, and deals with it.
        with suppress(OSError, InputError, RunError):
            folder.guarded.write(folder.path / PROGRESS_FILE, PROGRESS.text(record), by_name)

    def keep_saving() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SAVES):
            save()

    save()
    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    try:
        yield activity
    finally:
        ended.set()
        saver.join()
        save()
