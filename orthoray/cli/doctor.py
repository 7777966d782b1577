"""`orthoray doctor`."""

from typing import Annotated

from typer import Exit, Option

from orthoray.cli.options import OnDevice
from orthoray.plan.execution import WAIT, Execution


def doctor(
    device: OnDevice = "auto",
    address: Annotated[str | None, Option(help="A Ray cluster, whose GPU nodes to try.")] = None,
    wait: Annotated[float, Option(min=0, help="Seconds to wait for a cluster's GPUs.")] = WAIT,
) -> None:
    """Check that a GPU gives the CPU's results, and time it."""
    from orthoray.api import doctor as api

    is_sound = api.doctor(Execution(address, device, wait=wait))
    print("Everything agrees." if is_sound else "Something failed above. Do not trust that device.")
    raise Exit(0 if is_sound else 1)
