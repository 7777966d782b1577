"""Finding out why Ray did not start.

Its exception often says only that a process did not answer in time. The cause is in that process's
log.
"""

import re
import resource
import shutil
from collections.abc import Iterator
from pathlib import Path

from orthoray.support.errors import RunError, first_line

_LOGS = ("gcs_server.err", "gcs_server.out", "raylet.err", "raylet.out", "*agent.err")
_FATAL_LINE = re.compile(r"^(?:\[[^\]]* C \d+ \d+\] \S+ \S+|\s*what\(\):|(?=\w+Error: ))(.+)", re.M)
"""A critical line of Ray's own log, an uncaught exception of C++, or one of Python."""
_BOILERPLATE = re.compile(r"An unexpected system state has occurred.*?Check failed: ")
_FULL_DISK_BYTES = 10**6


def start_failure(
    error: Exception, scratch: Path, since: float, keeps_logs: bool = True
) -> RunError:
    """Return the error to show for a Ray that was started at the time `since`, and failed."""
    logs = scratch / "ray/session_latest/logs"
    has_logs = logs.is_dir() and logs.stat().st_mtime >= since - 1  # Or they are an earlier Ray's.
    logged = next(_fatal_lines(logs), None) if has_logs else None
    cause = first_line(Exception(logged)) if logged else first_line(error)
    message = f"Ray did not start ({cause}){_advice(error, cause, scratch)}"
    if has_logs and keeps_logs:
        message += f"; its logs are in {logs.resolve()}"
    return RunError(message)


def _fatal_lines(logs: Path) -> Iterator[str]:
    for path in (path for pattern in _LOGS for path in sorted(logs.glob(pattern))):
        for line in _FATAL_LINE.findall(path.read_text(errors="replace")):
            yield f"{path.stem}: {_BOILERPLATE.sub('', line).strip()[:300]}"


def _advice(error: Exception, cause: str, scratch: Path) -> str:
    if "Too many open files" in cause:
        most, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return f"; raise `ulimit -n`, which is {most}"
    if "Resource temporarily unavailable" in cause or "can't start new thread" in cause:
        return "; raise the limit on processes and threads (`ulimit -u`), or use fewer --workers"
    if "Cannot allocate memory" in cause or "bad_alloc" in cause:
        return "; ask for more memory, or lift `ulimit -v`"
    if scratch.is_dir() and shutil.disk_usage(scratch).free < _FULL_DISK_BYTES:
        return f"; the disk of {scratch} is full, so make room there or set RAY_TMPDIR"
    if isinstance(error, OSError) and error.filename is not None:
        return "; set RAY_TMPDIR to a folder that you may write to"
    return ""
