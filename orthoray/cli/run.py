"""`orthoray run`."""

import sys
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Exit, Option

from orthoray.plan.execution import WAIT, Device, Execution
from orthoray.support.credentials import masked_addresses
from orthoray.support.interrupts import interruptible


def run(
    job: Annotated[Path, Argument(metavar="JOB.yaml", help="The job file.")],
    out: Annotated[Path, Option(help="The output folder. Its finished trials are kept.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the job.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the job and print its plan.")] = False,
    address: Annotated[str | None, Option(help="A Ray cluster, in place of a local Ray.")] = None,
    device: Annotated[Device, Option(help="auto takes GPUs where there are any.")] = "auto",
    workers: Annotated[int | None, Option(min=1, help="Processes. Default: all that fit.")] = None,
    threads: Annotated[int, Option(min=1, help="CPU threads for each trial.")] = 1,
    wait: Annotated[float, Option(min=0, help="Seconds to wait for a node or disk space.")] = WAIT,
) -> None:
    """Run a job, or what is left of it."""
    from orthoray.api import running
    from orthoray.report.terminal import print_summary

    execution = Execution(address, device, workers, threads, wait)
    state = running.open_job(job, out, overrides or ())
    if dry_run:
        return running.dry_run(state, execution)
    try:
        with interruptible():
            analysis = running.execute(state, execution)
    except KeyboardInterrupt:
        stop(130, "interrupted. What had finished is kept; the same command resumes.")
    print_summary(analysis)
    raise Exit(1 if analysis.results.failed else 0)


def stop(status: int, message: str) -> NoReturn:
    print(f"orthoray: {masked_addresses(message)}", file=sys.stderr)
    sys.exit(status)
