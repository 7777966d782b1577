import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from orthoray.api import doctor
from orthoray.api.embedding import device_named
from orthoray.doctor import agreement
from orthoray.doctor.examination import Diagnosis
from orthoray.doctor.rates import Timed, fitted_rates
from orthoray.evaluation import scores
from orthoray.plan.cards import H100
from orthoray.plan.step_work import Work
from orthoray.probes.recipe import Recipe
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.support import devices
from orthoray.support.errors import InputError
from orthoray.sweep import worker
from tests.elsewhere import elsewhere

WITHOUT_RAY_OR_NETWORK = """
import socket, sys
sys.modules.update(ray=None, mlflow=None)
socket.socket.connect = socket.getaddrinfo = None
import orthoray.cli
orthoray.cli.main()
"""


def test_it_runs_every_kind_without_ray_mlflow_or_a_network():
    command = [sys.executable, "-c", WITHOUT_RAY_OR_NETWORK, "doctor", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("  ok  ") == len(agreement.KINDS)
    assert f"torch {torch.__version__}" in done.stdout and " ms" in done.stdout


@pytest.mark.parametrize("fault", [None, "training", "scoring"])
def test_a_device_that_computes_something_else_is_caught(monkeypatch, fault):
    step, pearson = StackedProbes.step, scores.pearson

    def wrong_step(stack):
        step(stack)
        if stack.d.values.is_meta:
            stack.d.values[..., :20] = 0

    if fault == "training":
        monkeypatch.setattr(StackedProbes, "step", wrong_step)
    if fault == "scoring":
        monkeypatch.setattr(scores, "pearson", lambda *a: pearson(*a) - 0.01 * a[0].is_meta)
    monkeypatch.setattr(
        agreement, "KINDS", {"scaling": {"objectives": ("dep_depth",), "kind": "scaling"}}
    )
    monkeypatch.setattr(agreement, "_SENTENCES", 24)
    monkeypatch.setattr(Recipe, "steps", lambda *_: 16)
    with elsewhere() as device:
        [found] = agreement.agreements(device)
    assert found.agrees == (fault is None), found.text
    assert "off by" in found.text


@pytest.fixture
def v100(monkeypatch):
    def no_kernel(_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    card = SimpleNamespace(name="Tesla V100", total_memory=16e9, major=7, minor=0)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    monkeypatch.setattr(devices, "launch_kernel", no_kernel)
    answers = {"is_available": True, "device_count": 1, "init": None, "get_device_properties": card}
    answers |= {"get_device_name": card.name, "get_device_capability": (7, 0)}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    worker._tried.cache_clear()
    yield
    worker._tried.cache_clear()


def test_a_card_without_kernels_is_trusted_by_nothing_and_the_fix_is_named(v100, cli, monkeypatch):
    fix = r"no kernels for the Tesla V100 \(compute capability 7.0\); install .* CUDA 12.6"
    status, out, _ = cli("doctor")
    assert (status, "GPU 0: Tesla V100" in out, "build for CUDA 12.6" in out) == (1, True, True)
    monkeypatch.setattr("ray.get_gpu_ids", lambda: [0])
    assert worker.Setup(1, require_cuda=False).apply().type == "cpu"
    with pytest.raises(RuntimeError, match=fix):
        worker.Setup(1, require_cuda=True).apply()
    assert device_named("auto").type == "cpu"
    with pytest.raises(InputError, match=fix):
        device_named("cuda")


def test_two_timed_stacks_give_the_rates_that_made_them():
    tiny, large = Work(60, 0), Work(60, 1e9)
    rates = fitted_rates(*(Timed(1, work, H100.seconds(*work)) for work in (tiny, large)))
    assert rates == pytest.approx((H100.kernel_seconds, H100.bytes_a_second))


def test_dry_run_uses_the_rates_of_a_card_that_was_measured(cli, write_job, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    dry_run = "run", write_job(tmp_path), "--out", tmp_path / "out", "--dry-run"
    assert "about 0:00:30 on one H100, in 8 stacks (modelled)" in cli(*dry_run)[1]
    slow = H100._replace(name="Slow", kernel_seconds=1, is_measured=True)
    monkeypatch.setattr(doctor, "examine", lambda *_: Diagnosis(True, slow))
    assert cli("doctor")[0] == 0
    time = cli(*dry_run)[1].splitlines()[-1]
    assert "on one Slow, in 8 stacks (at the rates that `orthoray doctor` measured)" in time
    assert "; about 0:" not in time
