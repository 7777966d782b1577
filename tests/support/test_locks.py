"""Locks on a file system that has no `flock`, or one that holds only within a node."""

import errno
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from orthoray.output.folder import OutputFolder
from orthoray.support import locks
from orthoray.support.errors import InputError, RunError
from orthoray.support.ownership import by_name
from tests.helpers import ROOT, wait_for

LEASE_SECONDS, SECONDS_BETWEEN_TOUCHES = 1.5, 0.05
HOLDER = f"""
import socket, sys
from pathlib import Path
socket.gethostname = lambda: "another-node"
from orthoray.support import locks
locks.has_working_flock = lambda _: False
locks.LEASE_SECONDS, locks._SECONDS_BETWEEN_TOUCHES = {LEASE_SECONDS}, {SECONDS_BETWEEN_TOUCHES}
with locks.lock_at(Path(sys.argv[1]), print):
    print("held", flush=True)
    input()
"""


@pytest.fixture
def no_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(locks, "_SECONDS_BETWEEN_TOUCHES", SECONDS_BETWEEN_TOUCHES)


@contextmanager
def run_on_another_node(folder):
    command = [sys.executable, "-c", HOLDER, folder / ".lock"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"held\n"
            yield run
        finally:
            run.kill()


def test_a_live_runs_lock_holds_and_a_dead_ones_expires(no_flock, tmp_path):
    folder = OutputFolder(tmp_path)
    with run_on_another_node(tmp_path) as run:
        with pytest.raises(InputError, match="another orthoray is writing"), folder.locked():
            pass
        with pytest.raises(TimeoutError):
            folder.guarded.lock(tmp_path / ".lock").acquire(timeout=1.5 * LEASE_SECONDS)
        run.send_signal(signal.SIGKILL)
        run.wait()
    assert "another-node" in (tmp_path / ".lock.held").read_text()
    with folder.locked():
        assert "another-node" not in (tmp_path / ".lock.held").read_text()


def test_a_run_whose_lock_was_taken_over_writes_nothing_more(no_flock, tmp_path):
    folder = OutputFolder(tmp_path)

    def is_refused():
        try:
            folder.guarded.write(tmp_path / "file", "", by_name)
        except RunError as error:
            return "this run's lock expired" in str(error)

    with folder.locked():
        assert not is_refused()
        (tmp_path / "theirs").touch()
        (tmp_path / "theirs").replace(tmp_path / ".lock.held")
        wait_for(is_refused, 30)


@pytest.mark.parametrize(
    ("options", "works"), [("rw,flock", True), ("rw,localflock", False), ("nolock,rw", False)]
)
def test_a_flock_that_other_nodes_do_not_see_is_not_used(options, works, tmp_path, monkeypatch):
    mounts = {"/": "rw,nolock", str(tmp_path): options, str(tmp_path / "other"): "rw"}
    listed = [SimpleNamespace(mountpoint=path, opts=opts) for path, opts in mounts.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    assert locks.has_working_flock(tmp_path / ".lock") == works
