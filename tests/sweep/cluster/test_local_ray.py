"""The Ray that orthoray starts for itself."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.model import CachedModel
from orthoray.plan.costs import GpuMemory
from orthoray.plan.execution import Execution
from orthoray.support.errors import InputError, RunError
from orthoray.support.threads import in_background
from orthoray.sweep import worker
from orthoray.sweep.cluster.connection import connect
from orthoray.sweep.faults import Gpu
from orthoray.sweep.gpu_workers import Greeting
from orthoray.sweep.pool import Pool
from orthoray.sweep.worker import Setup
from tests.helpers import ROOT, without_ray

MEETING = """
import os, sys, time
from pathlib import Path
import numpy as np
import psutil
from orthoray.sweep.cluster.connection import connect
from orthoray.plan.execution import Execution, LocalSize

NICENESS = os.nice(0)

def meet(layer, mine, other):
    mine.touch()
    deadline = time.monotonic() + 60
    while not other.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return other.exists() and os.nice(0) == NICENESS

a, b = Path(sys.argv[1], "a"), Path(sys.argv[1], "b")
with connect(Execution(), LocalSize(workers=2, store_bytes=10**8)):
    import ray
    layers = [ray.put(np.zeros(37_500_000, np.uint8)) for _ in range(2)]
    task = ray.remote(meet)
    print(ray.get([task.remote(layers[0], a, b), task.remote(layers[1], b, a)]))

    from orthoray.sweep.tasks import start_task
    pid = os.getpid
    kept = ray.get(start_task(pid, keep_worker=True))
    idle = {child.pid for child in psutil.Process().children(True) if "::IDLE" in child.name()}
    @ray.remote(num_cpus=2, runtime_env={"env_vars": {"ANOTHER": "job"}})
    def take_all_cpus():
        others = [psutil.Process(other) for other in idle - {kept} if psutil.pid_exists(other)]
        _, alive = psutil.wait_procs(others, 60)
        time.sleep(2)
        return alive
    print(ray.get(take_all_cpus.remote()), ray.get(start_task(pid, keep_worker=True)) == kept)
"""


@pytest.fixture(scope="module")
def met(tmp_path_factory):
    """What the script printed, under a TMPDIR that is too long for sockets, and that folder."""
    folder = tmp_path_factory.mktemp("meeting")
    scratch = folder / ("long" * 30)
    scratch.mkdir()
    variables = without_ray() | {"TMPDIR": str(scratch)}
    command = [sys.executable, "-c", MEETING, folder]
    done = subprocess.run(command, env=variables, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), scratch


def test_tasks_on_two_layers_run_at_once_in_their_store_and_at_the_drivers_priority(met):
    assert met[0][0] == "[True, True]"


def test_a_kept_worker_outlasts_another_jobs_turn_which_ends_a_plain_one(met):
    assert met[0][1] == "[] True"


def test_rays_files_go_to_a_tmpdir_that_is_too_long_for_its_sockets(met):
    assert list(met[1].glob("ray/session_2*/logs/raylet.out"))


def pool_with_a_card(monkeypatch, execution, is_local, card_bytes):
    """A pool on one node, whose worker has tried the card."""
    pool = Pool(execution, is_local, GpuMemory(1, 1, 3))
    monkeypatch.setattr(pool, "_nodes", lambda: [{"Resources": {"CPU": 16, "GPU": 1}}])
    monkeypatch.setattr(pool, "_start_one_worker_a_card", lambda: None)
    gpu = Gpu(*["here"] * len(Gpu._fields))
    pool._gpu_workers.greetings[gpu] = Greeting(gpu, card_bytes, None if card_bytes else "no CUDA")
    return pool


@pytest.mark.parametrize(("is_local", "gpu"), [(True, {}), (False, {"GPU": 0.3333})])
def test_a_gpu_that_torch_cannot_use_is_given_up_only_on_a_local_ray(is_local, gpu, monkeypatch):
    pool = pool_with_a_card(monkeypatch, Execution(), is_local, card_bytes=0)
    assert (pool.on_gpus(), pool.resources()) == (not is_local, {"CPU": 1} | gpu)
    assert (pool.slots(), pool.stack_room() > 0) == ((16, False) if is_local else (3, True))


def test_device_cuda_is_refused_where_torch_can_use_no_card(monkeypatch):
    pool = pool_with_a_card(monkeypatch, Execution(device="cuda"), True, card_bytes=0)
    with pytest.raises(InputError, match="--device cuda: no CUDA"):
        pool.on_gpus()


def test_targets_are_computed_while_ray_starts_and_their_faults_come_out():
    computing, starting = threading.Event(), threading.Event()

    def compute():
        computing.set()
        assert starting.wait(60)
        raise InputError("no target")

    with pytest.raises(InputError, match="no target"), in_background([compute]):
        assert computing.wait(60)
        starting.set()


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("", "(The current node timed out during startup.); its logs are in"),
        (
            "[2026-01-02 03:04:05,678 E 12 13] (raylet) logging.cc:120: Unhandled exception. "
            "what(): eventfd: Too many open files /lib/raylet(+0x152f0aa) [0x5625d04330aa]",
            "(raylet: eventfd: Too many open files); raise `ulimit -n`",
        ),
        (
            "[2026-01-02 03:04:05,678 C 1 2] (raylet) a.cc:1: std::bad_alloc",
            "(raylet: std::bad_alloc); ask for more",
        ),
    ],
)
def test_a_ray_that_does_not_start_is_one_line_with_its_cause(log, cause, tmp_path, monkeypatch):
    def time_out(*_, **__):
        assert ("RAY_task_oom_retries", "5") in os.environ.items()
        logs = Path(os.environ["RAY_TMPDIR"], f"ray/session_2026_{os.getpid()}/logs")
        logs.mkdir(parents=True)
        (logs / "raylet.err").write_text(log)
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", time_out)
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.shutdown", lambda **_: None)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_task_oom_retries", raising=False)
    with pytest.raises(RunError) as caught, connect(Execution()):
        pass
    assert str(caught.value).startswith(f"Ray did not start {cause}")


def test_a_driver_that_is_too_old_for_torch_is_named(monkeypatch):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")

    monkeypatch.setattr("ray.get_gpu_ids", lambda: [0])
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr(worker, "_tried", worker._tried.__wrapped__)
    monkeypatch.setattr("torch.cuda.init", too_old)
    assert "CUDA 13.0, finds no usable GPU (The NVIDIA driver" in worker.granted_gpus()[1]
    with pytest.raises(RuntimeError, match="update the NVIDIA driver"):
        Setup(1, require_cuda=True).apply()


def test_a_model_too_large_for_the_gpu_is_refused_with_dtype_as_the_fix(models, monkeypatch):
    pool = pool_with_a_card(monkeypatch, Execution(device="cuda"), False, card_bytes=24e9)
    monkeypatch.setattr(CachedModel, "bytes", 28e9)
    with pytest.raises(InputError, match=r"takes 28\.0 GB .* set `dtype: bfloat16`"):
        pool.check_fits(CachedModel(find_checkpoint(str(models["bert"]))))
