"""The CPUs, memory and GPUs that this process may use.

Inside a Slurm job or a container, that is less than the machine has. psutil and Ray report the
machine's figures there, and a job that is sized by those gets killed.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_PROC = Path("/proc/self")
_SLURM_MEGABYTE = 2**20


class FreeMemory(NamedTuple):
    bytes: int
    where: str
    """What sets the limit, in words that can follow "is free", as in "in this Slurm job"."""


def free_memory() -> FreeMemory:
    """Return how much more memory this process and its children may take, by the tightest limit."""
    machine = FreeMemory(psutil.virtual_memory().available, "on this machine")
    return min([machine, *_slurm_memory(), *_cgroup_memory()], key=lambda free: free.bytes)


def usable_cpus() -> int:
    """Return the number of CPUs that the affinity mask, Slurm and the cgroups all allow."""
    counts = [os.cpu_count() or 1, *_cgroup_cpus()]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    if allotted := _slurm_number("SLURM_CPUS_ON_NODE"):
        counts.append(allotted)
    return min(counts)


def may_use_gpus() -> bool:
    """Return whether any of the machine's GPUs, if it has some, are this process's to use."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        # CUDA reads the list up to its first invalid entry, such as -1 or Slurm's NoDevFiles.
        first = visible.split(",")[0].strip()
        return first.isdecimal() or first.startswith(("GPU-", "MIG-"))
    # A Slurm job that asked for no GPU can often see those of its neighbours.
    return "SLURM_JOB_ID" not in os.environ or bool(_slurm_number("SLURM_GPUS_ON_NODE"))


def _slurm_number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _slurm_memory() -> Iterator[FreeMemory]:
    """Yield what is left of the job's memory on this node. To Slurm, a limit of 0 means none."""
    megabytes = (
        _slurm_number("SLURM_MEM_PER_NODE")
        or _slurm_number("SLURM_MEM_PER_CPU") * _slurm_number("SLURM_CPUS_ON_NODE")
        or _slurm_number("SLURM_MEM_PER_GPU") * _slurm_number("SLURM_GPUS_ON_NODE")
    )
    if megabytes:
        left = megabytes * _SLURM_MEGABYTE - psutil.Process().memory_info().rss
        yield FreeMemory(max(0, left), "in this Slurm job")


def _cgroup_memory() -> Iterator[FreeMemory]:
    for group in _cgroups("memory"):
        # Version 2 of cgroups has the first names, and version 1 has the last.
        limits = _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        if limits:
            charged = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
            used = max(0, charged - _cached_file_bytes(group))
            yield FreeMemory(max(0, min(limits) - used), "under this job's or container's limit")


def _cached_file_bytes(group: Path) -> int:
    """Return the memory that a cgroup is charged for cached files. The kernel can take it back."""
    words = _words(group / "memory.stat")
    statistics = dict(zip(words[::2], words[1::2], strict=False))
    return sum(
        int(statistics.get(f"total_{name}") or statistics.get(name) or 0)
        for name in ("active_file", "inactive_file")
    )


def _cgroup_cpus() -> Iterator[int]:
    for group in _cgroups("cpu"):
        quota_and_period = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota_and_period) == 2:  # Without a limit, the quota is "max" or -1.
            quota, period = quota_and_period
            yield math.ceil(quota / period)


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of all above it. Each can set a limit."""
    paths: dict[str, Path] = {}
    for line in _lines(_PROC / "cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), Path(path))  # Version 2 lists none.
    for line in _lines(_PROC / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split()
        if kind == "cgroup2":
            group = paths.get("")
        elif kind == "cgroup" and controller in options.split(","):
            group = paths.get(controller)
        else:
            continue
        # A container mounts only its own part of the hierarchy, which starts at `root`.
        root, mount_point = map(Path, mount.split()[3:5])
        if group is not None and group.is_relative_to(root):
            below = group.relative_to(root)
            yield from (mount_point / folder for folder in (below, *below.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Return the numbers in those of a cgroup's files that exist, without "max" and -1."""
    return [int(word) for name in files for word in _words(group / name) if word.isdecimal()]


def _words(path: Path) -> list[str]:
    return [word for line in _lines(path) for word in line.split()]


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).splitlines()
    return []
