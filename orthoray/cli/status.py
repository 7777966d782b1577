"""`orthoray status`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from orthoray.output.status import JobStatus

_MOST_NAMES = 8


def status(
    folder: Annotated[Path, Argument(metavar="DIR", help="A job's output folder.")],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Say how far a job has come. This starts nothing, and changes nothing."""
    from orthoray.output.folder import OutputFolder
    from orthoray.output.status import job_status

    found = job_status(OutputFolder(folder))
    if as_json:
        print(json.dumps(_as_json(found)))
        return
    for line in _lines(found):
        # The folder may be a colleague's, and its text must not steer the terminal.
        print("".join(sign if sign.isprintable() else " " for sign in line))


def _as_json(found: "JobStatus") -> dict[str, object]:
    progress = found.progress
    return {
        "done": len(found.done),
        "failed": len(found.failed),
        "stopped": len(found.stopped),
        "left": found.left,
        "running": len(progress.running) if progress else 0,
        "is_live": bool(progress and progress.is_live),
        "seconds_used": progress and progress.seconds_used,
        "seconds_left": (progress and progress.seconds_left) if found.left else 0,
        "causes": found.failed | found.failed_scorings,
    }


def _lines(found: "JobStatus") -> Iterator[str]:
    total = len(found.done) + len(found.failed) + len(found.stopped) + found.left
    yield f"{found.name}: {_headline(found)}"
    yield (
        f"Trials: {total:,}, of which {len(found.done):,} done, {len(found.failed):,} failed, "
        f"{len(found.stopped):,} stopped by a search and {found.left:,} left"
    )
    if found.progress and found.progress.running:
        yield f"Running: {_some(found.progress.running)}"
    yield from _time(found)
    for cause, names in _by_cause(found.failed | found.failed_scorings).items():
        yield f"Failed: {_some(names)}"
        yield f"  Cause: {cause}"


def _headline(found: "JobStatus") -> str:
    if found.progress and found.progress.is_live:
        return f"a run is {found.progress.phase}."
    if found.left:
        return "no run is at work. The same `orthoray run` command resumes the job."
    if found.failed or found.failed_scorings:
        return "no run is at work. The same `orthoray run` command tries again what failed."
    return "all of its trials have ended."


def _time(found: "JobStatus") -> Iterator[str]:
    from orthoray.support.progress import duration

    if found.progress is None:
        return
    used = f"Time: {duration(found.progress.seconds_used)} used"
    if not found.left:
        yield used
    elif found.progress.seconds_left is None:
        yield f"{used}; the time left is known once a trial has ended"
    else:
        yield f"{used}, and about {duration(found.progress.seconds_left)} left at that pace"


def _by_cause(causes: Mapping[str, str]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, cause in causes.items():
        names[cause].append(name)
    return names


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
