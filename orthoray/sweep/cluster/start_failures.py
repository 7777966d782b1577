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
_FATAL_LINE = re.compile(
    r"""
    (?: what\(\):                           # An exception of C++ that nothing caught,
      | Check\ failed:                      # a failed check of Ray's,
      | \ C\ \d+\ \d+\]\ \S+\ \S+(?!.*Check\ failed:)\  # another critical line of its log,
      | ^(?=\w+Error:\ )                    # or an exception of Python.
    )(.+)
    """,
    re.MULTILINE | re.VERBOSE,
)
_STACK_TRACE = re.compile(r" /\S+\(\S*\+0x.*")
_FULL_DISK_BYTES = 10**6


def start_failure(
    error: Exception, scratch: Path, starter: int, keeps_logs: bool = True
) -> RunError:
    """Return the error to show for a Ray that the process with the ID `starter` failed to start."""
    # Ray names its folder by the time and that ID. Its link to the latest may be another job's.
    logs = max(scratch.glob(f"ray/session_*_{starter}/logs"), default=None)
    logged = next(_fatal_lines(logs), None) if logs else None
    cause = first_line(Exception(logged) if logged else error)
    message = f"Ray did not start ({cause}){_advice(error, cause, scratch)}"
    return RunError(f"{message}; its logs are in {logs}" if logs and keeps_logs else message)


def _fatal_lines(logs: Path) -> Iterator[str]:
    for path in (path for pattern in _LOGS for path in sorted(logs.glob(pattern))):
        for line in _FATAL_LINE.findall(path.read_text(errors="replace")):
            yield f"{path.stem}: {_STACK_TRACE.sub('', line).strip()[:300]}"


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
