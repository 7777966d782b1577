"""Keeping the report off the driver's path while a job runs."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from orthoray.output.folder import OutputFolder
from orthoray.tracking.settings import mlflow_settings


def preload() -> None:
    """Import the report's libraries, which takes seconds, while the driver has time to spare."""
    import_module("orthoray.report.page").preload()
    with suppress(Exception), mlflow_settings():  # `publish` says what is wrong with MLflow.
        import_module("orthoray.tracking.mirror").preload()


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
