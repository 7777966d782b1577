"""Where and how widely a job runs. Nothing here is part of a trial's name."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

from orthoray.support.errors import InputError, unknown

Device = Literal["auto", "cpu", "cuda"]
WAIT = 3600
"""The default of `--wait`, in seconds. A first GPU node has to boot and pull a large image."""


class LocalSize(NamedTuple):
    """How large a Ray orthoray starts when it is given no cluster."""

    workers: int
    store_bytes: int


@dataclass(frozen=True)
class Execution:
    """The options of `orthoray run` that say where the job runs."""

    address: str | None = None
    device: Device = "auto"
    workers: int | None = None
    threads: int = 1
    wait: float = WAIT

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "cuda"):
            raise InputError(unknown("device", self.device, ("auto", "cpu", "cuda")))
        if self.threads < 1 or (self.workers is not None and self.workers < 1):
            raise InputError("workers and threads: give a number from 1 up")
        if self.cluster is not None and self.cluster.startswith(("http", "ray://")):
            raise InputError(
                f"--address: {self.cluster} is not a cluster's own address; run on one of its "
                "nodes with HOST:PORT or auto, or use `ray job submit`"
            )

    @property
    def cluster(self) -> str | None:
        """The address of a cluster that somebody else started. `ray job submit` sets one."""
        address = self.address or os.environ.get("RAY_ADDRESS") or None
        return None if address == "local" else address
