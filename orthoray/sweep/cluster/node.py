"""One Ray node of a Slurm job, sized by the job's allocation. `cluster/slurm.sbatch` runs this.

    python -m orthoray.sweep.cluster.node head | python -m orthoray.sweep.cluster.node join

Each node prints the cluster's address once it is up. The head runs until SIGTERM. The others read
the address from their input, and end when that closes, since `srun` passes no SIGTERM on. All ports
are free ones, and a node ends only its own processes, so several jobs can share a machine.
"""

import ipaddress
import json
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orthoray.support.allocation import free_memory, may_use_gpus, usable_cpus
from orthoray.support.errors import InputError, RunError
from orthoray.support.files import size_text
from orthoray.support.interrupts import interruptible
from orthoray.support.process_settings import environment
from orthoray.support.progress import say
from orthoray.sweep.cluster.local_ray import NODE_VARIABLES, private_home
from orthoray.sweep.cluster.reaper import reaper
from orthoray.sweep.cluster.start_failures import start_failure
from orthoray.sweep.cluster.temporary import by_a_short_path, scratch_root

_STORE_SHARE = 0.25
_LEAST_STORE_BYTES = 10**8
_RAY_BYTES = 500e6
_DRIVER_BYTES = 1.2e9
"""What the head keeps for the driver and for the process that draws the report, before any data."""


class NodeSize(NamedTuple):
    cpus: int
    store_bytes: int
    workers_bytes: int
    """Ray starts no more workers on the node than fit in this."""


def node_size(is_head: bool) -> NodeSize:
    """Divide this node's share of the allocation between the object store and the workers."""
    free = free_memory().bytes
    store = _STORE_SHARE * free
    with suppress(OSError):
        store = min(store, 0.9 * shutil.disk_usage("/dev/shm").free)
    # The driver reads a layer's vectors, which are up to half of the store, before it stores them.
    driver = _DRIVER_BYTES + store / 2 if is_head else 0
    workers = free - store - _RAY_BYTES - driver
    return NodeSize(usable_cpus(), max(_LEAST_STORE_BYTES, int(store)), max(1, int(workers)))


def _options(head_address: str | None, size: NodeSize, ray_folder: Path) -> list[str]:
    options: dict[str, object] = {
        "num-cpus": size.cpus,
        "memory": size.workers_bytes,
        "object-store-memory": size.store_bytes,
        "resources": json.dumps({"TPU": 0}),  # Counting TPUs asks a metadata address.
        "temp-dir": ray_folder,
        "include-log-monitor": False,
        # By default these are the same in every job. A 0 asks the system for a free port.
        "min-worker-port": 0,
        "max-worker-port": 0,
        "dashboard-agent-listen-port": 0,
    }
    if not may_use_gpus():
        options["num-gpus"] = 0
    if head_address is None:
        options |= {"port": 0, "include-dashboard": False}
        options["ray-client-server-port"] = _free_port()  # Ray takes no 0 for this one.
        if address := _address_of_this_host():
            options["node-ip-address"] = address
    else:
        options["address"] = head_address
    flags = ["--head", "--no-monitor"] if head_address is None else []
    return ["--block", *flags, *(f"--{name}={value}" for name, value in options.items())]


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _address_of_this_host() -> str | None:
    """Return the address that the other nodes know this one by, if its name tells.

    Ray would take that of the interface to the internet, which a compute node often lacks.
    """
    with suppress(OSError):
        address = socket.gethostbyname(socket.gethostname())
        if not ipaddress.ip_address(address).is_loopback:
            return address
    return None


def serve(head_address: str | None) -> None:
    """Run a node until it ends. Raise RunError if it does not start."""
    size = node_size(is_head=head_address is None)
    scratch_root().mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(
            prefix="orthoray-", dir=scratch_root(), ignore_cleanup_errors=True
        ) as scratch,
        by_a_short_path(Path(scratch)) as short_path,
        tempfile.TemporaryFile("w+", errors="replace") as output,
        reaper() as mark,
    ):
        ray_folder = short_path / "ray"
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start"]
        command += _options(head_address, size, ray_folder)
        with environment(NODE_VARIABLES | mark), private_home():
            ray = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        address = _address_once_up(ray, ray_folder)
        if address is None:
            output.seek(0)
            last_line = output.read().strip().rpartition("\n")[2]
            raise start_failure(Exception(last_line), Path(scratch), ray.pid, keeps_logs=False)
        say(
            f"{socket.gethostname()}: Ray is up, with {size.cpus} CPU, "
            f"{size_text(size.workers_bytes)} for workers and "
            f"{size_text(size.store_bytes)} for the object store."
        )
        print(address, flush=True)
        watched = [] if head_address is None else [sys.stdin]
        while ray.poll() is None:
            if any(select.select(watched, [], [], 1)):
                return
        say(f"{socket.gethostname()}: Ray has ended unexpectedly.")


def _address_once_up(ray: "subprocess.Popen[bytes]", ray_folder: Path) -> str | None:
    """Return the address that `ray start` saves as its last step, or None if it ends first."""
    while ray.poll() is None:
        with suppress(FileNotFoundError):
            if address := (ray_folder / "ray_current_cluster").read_text():
                return address
        time.sleep(0.1)
    return None


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt), interruptible():
            if sys.argv[1] == "head":
                serve(None)
            elif address := sys.stdin.readline().strip():  # There is none if the head has failed.
                serve(address)
    except (InputError, RunError, OSError) as error:
        sys.exit(f"orthoray: {socket.gethostname()}: {error}")
