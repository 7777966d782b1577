"""Ending what is left of a local Ray once its driver is gone, however that ended.

After `kill -9`, Ray's agents spend a minute reporting the loss to a head that is dead too. So the
processes of our Ray inherit a mark, and a watcher outside the driver ends those that bear it.
"""

import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_MARK = "ORTHORAY_LOCAL_RAY"


@contextmanager
def reaper() -> Iterator[dict[str, str]]:
    """Yield the variables under which to start the processes that must not outlive the block."""
    mark = uuid.uuid4().hex
    # -P keeps this file's neighbours from shadowing modules. Ctrl-C reaches no other session.
    command = [sys.executable, "-P", __file__, mark]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield {_MARK: mark, "SPT_NOENV": "1"}  # Ray's process titles would overwrite the mark.
        finally:
            watcher.communicate(b"\n")  # A fork of ours may be holding the pipe open.


def _watch(mark: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A scheduler sends it to all of a job at once.
    os.read(sys.stdin.fileno(), 1)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == mark:
                process.kill()


if __name__ == "__main__":
    _watch(sys.argv[1])
