"""The limits of a job or a container, on made-up files in the kernel's formats."""

import os
from types import SimpleNamespace

import pytest

from orthoray.api.running import open_job
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.support import allocation
from orthoray.support.allocation import free_memory, may_use_gpus, usable_cpus
from orthoray.support.errors import InputError

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 64 CPUs and 500 GB free. The function that it returns adds files to it."""
    monkeypatch.setattr(allocation, "_PROC", tmp_path)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * GB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=2**20))
    for name in list(os.environ):
        if name.startswith(("SLURM_", "CUDA_")):
            monkeypatch.delenv(name)

    def add(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n".replace("ROOT", str(tmp_path)))

    return add


VERSION_2 = {
    "cgroup": "0::/slurm/job_7/step_0",
    "mountinfo": "30 23 0:26 / ROOT/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
    "fs/slurm/memory.max": 100 * GB,
    "fs/slurm/job_7/memory.max": 4 * GB,
    "fs/slurm/job_7/memory.current": 3 * GB,
    "fs/slurm/job_7/memory.stat": f"anon {GB}\nactive_file {GB}\ninactive_file {GB}",
    "fs/slurm/job_7/cpu.max": "250000 100000",
    "fs/slurm/job_7/step_0/memory.max": "max",
    "fs/slurm/job_7/step_0/cpu.max": "max 100000",
}
VERSION_1_IN_A_CONTAINER = {
    "cgroup": "4:memory:/pods/a/inner\n3:cpu,cpuacct:/pods/a\n0::/",
    "mountinfo": "1 0 0:1 /pods/a ROOT/memory ro - cgroup cgroup rw,memory\n"
    "2 0 0:2 /pods/a ROOT/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
    "3 0 0:3 /pods/b ROOT/other ro - cgroup cgroup rw,memory\n"
    "4 0 8:1 / / rw - ext4 /dev/sda1 rw",
    "memory/memory.limit_in_bytes": 4 * GB,
    "memory/memory.usage_in_bytes": 2 * GB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
    "memory/inner/memory.limit_in_bytes": 9223372036854771712,
    "other/memory.limit_in_bytes": 1,
    "cpu/cpu.cfs_quota_us": 300_000,
    "cpu/cpu.cfs_period_us": 100_000,
}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_a_cgroups_limit_counts_at_any_depth_and_its_cached_files_are_free(machine, files):
    assert (free_memory().bytes, usable_cpus()) == (500 * GB, 64)
    machine(files)
    assert (free_memory().bytes, usable_cpus()) == (3 * GB, 3)


@pytest.mark.parametrize(
    ("variables", "megabytes"),
    [
        ({"SLURM_MEM_PER_NODE": "4000"}, 4000),
        ({"SLURM_MEM_PER_CPU": "500"}, 4000),
        ({"SLURM_MEM_PER_GPU": "2000", "SLURM_GPUS_ON_NODE": "2"}, 4000),
        ({"SLURM_MEM_PER_NODE": "0"}, None),
    ],
)
def test_slurms_variables_count(machine, monkeypatch, variables, megabytes):
    for name, value in {"SLURM_CPUS_ON_NODE": "8", **variables}.items():
        monkeypatch.setenv(name, value)
    assert free_memory().bytes == ((megabytes - 1) * 2**20 if megabytes else 500 * GB)
    assert usable_cpus() == 8
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {4, 5})
    assert usable_cpus() == 2


@pytest.mark.parametrize(
    ("variables", "allowed"),
    [
        ({}, True),
        *(({"CUDA_VISIBLE_DEVICES": some}, True) for some in ("1,3", "GPU-8a1f", "MIG-8a1f")),
        *(({"CUDA_VISIBLE_DEVICES": none}, False) for none in ("", "-1", "NoDevFiles")),
        ({"SLURM_JOB_ID": "7"}, False),
        ({"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "1"}, True),
    ],
)
def test_only_the_jobs_gpus_are_used(machine, monkeypatch, variables, allowed):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert may_use_gpus() == allowed


def test_under_a_limit_a_job_plans_fewer_workers_or_is_refused(
    machine, write_job, tmp_path, monkeypatch
):
    state = open_job(write_job(tmp_path / "job", "seeds: 8"), tmp_path / "out")
    assert CostEstimate(state, Execution()).workers == 64
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4000")
    costs = CostEstimate(state, Execution())
    costs.check()
    assert costs.memory_bytes(costs.workers) < 4000 * 2**20 < costs.memory_bytes(costs.workers + 1)
    with pytest.raises(InputError, match=r"4\.2 GB is free in this Slurm job; use fewer --workers"):
        CostEstimate(state, Execution(workers=16)).check()
