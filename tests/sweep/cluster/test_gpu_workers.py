"""Jobs on a node with two GPUs. They are only declared, so its CPUs do the work."""

import json
import os
from contextlib import nullcontext

import psutil
import pytest
import ray
import torch

from orthoray.embeddings.model import CachedModel
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.support import devices
from orthoray.sweep import driver, extraction, tuning, worker
from orthoray.sweep.cluster.local_ray import private_home
from tests.helpers import numbers, wait_for


@pytest.fixture(scope="module", autouse=True)
def two_gpus(cluster, reference):
    with private_home():
        options = {"resources": {"TPU": 0}, "object_store_memory": 100_000_000}
        node = cluster.add_node(num_cpus=4, num_gpus=2, **options)
    yield
    cluster.remove_node(node)
    wait_for(lambda: not any(n["Alive"] and "GPU" in n["Resources"] for n in ray.nodes()))


def logged(function, log):
    """The function, which first notes its process and GPUs in the log."""

    def call(*arguments):
        with log.open("a") as file:
            print(json.dumps([os.getpid(), list(map(int, ray.get_gpu_ids()))]), file=file)
        return function(*arguments)

    return call


def calls_in(log):
    return [(pid, tuple(gpus)) for pid, gpus in map(json.loads, log.read_text().splitlines())]


def have_ended(calls):
    return wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in calls), 30)


def poisoner():
    """A function after which every step and kernel of its process fails, as after a CUDA fault."""

    def poison():
        def fault(*_):
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

        StackedProbes.step = fault
        devices.launch_kernel = fault

    return poison


def test_a_poisoned_worker_ends_its_work_goes_to_the_other_card_and_its_node_is_named(
    reference, train, tmp_path, monkeypatch, capsys
):
    """GPU 0 breaks each process that uses it. GPU 1 does not get ahead until it has twice."""
    log, poison = tmp_path / "calls", poisoner()

    def faulty_on_gpu_0(*arguments):
        if list(map(int, ray.get_gpu_ids())) == [0]:
            poison()
        else:
            turn = min(log.read_text().count("[1]"), 2)
            wait_for(lambda: log.read_text().count("[0]") >= turn)
        return worker.stack_task(*arguments)

    monkeypatch.setattr(driver, "stack_task", logged(faulty_on_gpu_0, log))
    monkeypatch.setattr("orthoray.sweep.faults._FAULTS_TO_NAME", 1)
    monkeypatch.setattr("orthoray.plan.stacking.MOST_TRIALS", 1)
    monkeypatch.setattr("orthoray.plan.stacking._MOST_SIDE_BY_SIDE", 1)
    results = train(reference[1], tmp_path / "out", workers=2)
    assert (results.failed, numbers(results)) == ({}, numbers(reference[0]))
    calls = calls_in(log)
    assert len({pid for pid, gpus in calls if gpus == (0,)}) > 1, "a new worker took its place"
    assert len(set(calls)) == len({pid for pid, _ in calls}), "no process serves two cards"
    assert [gpus for _, gpus in calls].count((1,)) == 12
    assert "CUDA faults, the last on GPU 0 (CUDA error: an illegal" in capsys.readouterr().err
    assert have_ended(calls)


def test_a_model_too_large_for_the_driver_is_tried_on_its_gpus_and_stays_there_for_all_shards(
    reference, train, tmp_path, monkeypatch
):
    tried, extracted, trained = (tmp_path / name for name in ("tried", "extracted", "trained"))
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(CachedModel, "fits_here", False)
    monkeypatch.setattr(CachedModel, "tried", lambda _: pytest.fail("the driver loaded it"))
    monkeypatch.setattr(extraction, "traits_task", logged(extraction.traits_task, tried))
    monkeypatch.setattr(extraction, "extract_task", logged(extraction.extract_task, extracted))
    monkeypatch.setattr(driver, "stack_task", logged(worker.stack_task, trained))
    monkeypatch.setattr("orthoray.sweep.pool._SECONDS_FOR_OTHER_CARDS", 0)
    results = train(reference[1], tmp_path / "out", ["gpus=2", "layers=1"], workers=1)
    assert numbers(results).items() < numbers(reference[0]).items(), "`gpus` renames no trial"
    [(_, gpus)], shards = calls_in(tried), calls_in(extracted)
    assert (gpus, len(shards), set(shards)) == ((0, 1), 3, {(shards[0][0], (0, 1))})
    assert {len(gpus) for _, gpus in calls_in(trained)} == {1}
    assert have_ended(shards)


def test_tune_starts_once_the_idle_workers_have_ended_and_replaces_a_poisoned_actor(
    reference, train, tmp_path, monkeypatch, capsys
):
    log, marker, poison, tune = tmp_path / "calls", tmp_path / "poisoned", poisoner(), tuning._tune

    class PoisonedOnce(tuning.SearchWorker):
        def setup(self, config):
            if not marker.exists():
                marker.write_text(str(os.getpid()))
                poison()
            super().setup(config)

    monkeypatch.setattr(tuning, "SearchWorker", PoisonedOnce)
    monkeypatch.setattr(tuning, "_tune", lambda *args: have_ended(calls_in(log)) and tune(*args))
    monkeypatch.setattr(driver, "stack_task", logged(worker.stack_task, log))
    monkeypatch.setattr("orthoray.sweep.faults._FAULTS_TO_NAME", 1)
    search = ["layers=1", "seeds=1"]
    search.append(
        "probes=[pos_depth, {objectives: dep_depth, lambda_s: {min: 0.1, max: 1, trials: 2}}]"
    )
    results = train(reference[1], tmp_path / "out", search, workers=1)
    assert (results.failed, results.finished) == ({}, 3)
    assert "CUDA faults, the last on GPU" in capsys.readouterr().err
    assert have_ended([(int(marker.read_text()), ())])


def test_more_gpus_than_a_node_has_are_refused(reference, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    arguments = "gpus=3", "--out", tmp_path / "out", "--wait", 0, "--workers", 1
    status, _, error = cli("run", reference[1], *arguments)
    assert (status, "no node offers 1 CPU and 3 GPUs; change the model's `gpus`" in error) == (2, 1)


@pytest.mark.skipif(torch.version.cuda is not None, reason="the declared GPUs may be real")
def test_the_doctor_examines_each_gpu_node(cli, cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)  # As `ray job submit` sets it.
    monkeypatch.setattr("orthoray.api.doctor.joined", nullcontext)
    status, out, _ = cli("doctor")
    assert (status, out.count("FAILED: this build of torch has no CUDA")) == (1, 1)
