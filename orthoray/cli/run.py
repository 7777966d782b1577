"""`orthoray run`."""

import sys
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Exit, Option

from orthoray.plan.execution import WAIT, Device, Execution
from orthoray.support.credentials import masked_addresses
from orthoray.support.interrupts import interruptible

JobArgument = Annotated[Path, Argument(metavar="JOB.yaml", help="The job file.")]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="[KEY=VALUE]...", help="Changes to the job, such as seeds=2."),
]


def run(
    job: JobArgument,
    out: Annotated[Path, Option(help="The output folder. Its finished trials are kept.")],
    overrides: Overrides = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the job and print its plan.")] = False,
    reuse: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Take finished trials from this folder. May be repeated."),
    ] = None,
    address: Annotated[
        str | None, Option(help="The address of a Ray cluster to use in place of a local Ray.")
    ] = None,
    device: Annotated[Device, Option(help="auto takes GPUs where there are any.")] = "auto",
    workers: Annotated[
        int | None, Option(min=1, help="The number of worker processes. By default, all that fit.")
    ] = None,
    threads: Annotated[int, Option(min=1, help="The number of CPU threads for each trial.")] = 1,
    wait: Annotated[
        float, Option(min=0, help="How many seconds to wait for a node or for disk space.")
    ] = WAIT,
) -> None:
    """Run a job, or what is left of it."""
    from orthoray.api import running
    from orthoray.report.terminal import print_summary

    execution = Execution(address, device, workers, threads, wait)
    if dry_run:
        running.dry_run(job, out, overrides or (), reuse or (), execution)
        return
    try:
        with interruptible():
            analysis = running.run_job(job, out, overrides or (), reuse or (), execution)
    except KeyboardInterrupt:
        stop(130, "interrupted. What had finished is kept; the same command resumes.")
    print_summary(analysis)
    raise Exit(1 if analysis.run.failed else 0)


def stop(status: int, message: str) -> NoReturn:
    print(f"orthoray: {masked_addresses(message)}", file=sys.stderr)
    sys.exit(status)
