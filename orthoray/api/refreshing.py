"""Drawing the report in another process while a job runs, so that the driver is not held up."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orthoray.output.folder import OutputFolder


@contextmanager
def refreshing(folder: OutputFolder) -> Iterator[Callable[[], None]]:
    """Yield a function that has another process draw the report, unless one is at it already.

    Leaving the block ends that process. What it had written is whole, and `publish` does the rest.
    """
    process: subprocess.Popen[bytes] | None = None

    def refresh() -> None:
        nonlocal process
        if process is None or process.poll() is not None:
            # With -P, no file in the working directory is taken for a library.
            command = [sys.executable, "-P", "-m", "orthoray", "report", str(folder.path)]
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )

    try:
        yield refresh
    finally:
        if process is not None:
            process.terminate()
            process.wait()
