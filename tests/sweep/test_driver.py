import errno
import gc
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import orthoray
from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.reader import read_conllu
from orthoray.embeddings import leases
from orthoray.embeddings.cache import Entry
from orthoray.output.folder import OutputFolder
from orthoray.support.files import cache_root
from orthoray.sweep import driver, follow_ups, layers, pool, recorder, tasks, worker
from orthoray.sweep.stacks import Finished
from tests.helpers import dates, numbers, wait_for
from tests.tiny import build_model


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference[0].folder, tmp_path / "out")


def test_the_tables_follow_the_contract(reference):
    results = reference[0]
    assert (results.finished, results.failed, results.pending) == (12, {}, 0)
    found = results.results.groupby("metric")["split"].agg(set).to_dict()
    scored = (
        "spearman pearson kendall spearman_offdiag spearman_rowwise uuas uas root_accuracy loss"
    )
    assert all(found[metric] == {"dev", "test"} for metric in scored.split())
    assert found["dims"] == found["train_seconds"] == {""}
    probe = orthoray.Probe.load(results.folder / "trials" / results.results["trial"].iloc[-1])
    assert (probe.origin["layer"], probe.settings.seed, probe.objectives) == (
        2,
        2,
        ("dep_distance",),
    )


def test_one_worker_and_a_fresh_cache_give_the_same_numbers(
    reference, train, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    assert numbers(train(reference[1], tmp_path / "out", workers=1)) == numbers(reference[0])


def test_a_run_waits_for_another_on_one_cache_and_uses_its_vectors(
    reference, train, tmp_path, monkeypatch
):
    filled, out = cache_root() / "embeddings", tmp_path / "out"
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    model = open_job(reference[1], out, []).plan.datasets[0].vectors["train"].model
    extracting, waiting = threading.Event(), threading.Event()
    monkeypatch.setattr(leases, "say", lambda _: waiting.set())
    monkeypatch.setattr(Entry, "write", lambda *_: pytest.fail("a shard was made twice"))

    def other_run():
        with leases.extraction_lock([model]):
            extracting.set()
            assert waiting.wait(60)
            shutil.copytree(filled / model.key, model.folder, dirs_exist_ok=True)

    with ThreadPoolExecutor() as background:
        other = background.submit(other_run)
        assert extracting.wait(60)
        assert numbers(train(reference[1], out)) == numbers(reference[0])
    other.result()


def test_a_rerun_trains_nothing_and_starts_no_ray(reference, train, copy, monkeypatch):
    monkeypatch.setattr("orthoray.api.training.connect", None)
    assert train(reference[1], copy).results.equals(reference[0].results)


def test_more_seeds_and_layers_run_only_what_is_new(reference, train, copy):
    before = dates(copy)
    assert train(reference[1], copy, ["seeds=4", "layers=[0,1,2]"]).finished == 24
    assert before.items() < dates(copy).items()


def test_changed_settings_mix_in_nothing_and_lose_nothing(reference, train, copy):
    before = dates(copy)
    changed = train(reference[1], copy, ["weights=random", "seeds=1", "layers=1"])
    assert set(changed.results["weights"]) == {"random"}
    assert before.items() < dates(copy).items()


def test_cut_files_are_made_again(reference, train, copy, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(shutil.copytree(cache_root(), tmp_path / "cache")))
    trials = sorted(copy.glob("trials/*L01*"))
    cut = [
        t / n
        for t, n in zip(trials, ["probe.safetensors", "probe.json", "scores.json"], strict=False)
    ]
    cut += [next(copy.glob("pairs/*")), *cache_root().glob("embeddings/*/*/layer-01/*")]
    for path in cut:
        path.write_bytes(path.read_bytes()[:-9])
    before = dates(copy)
    assert numbers(train(reference[1], copy)) == numbers(reference[0])
    assert len(before.items() - dates(copy).items()) == 3


def test_a_trial_that_diverges_is_recorded_and_the_others_finish(
    cluster, cli, write_job, train, no_mlflow, tmp_path
):
    def spoil(model):
        model.encoder.layer[2].output.LayerNorm.weight.fill_(1e25)  # Its square overflows.

    text = "layers: [1, 3]\nseeds: 1\nprobes: [dep_depth, {objectives: dep_depth, solver: paper}]"
    job = write_job(tmp_path, text, build_model(tmp_path / "model", change=spoil))
    status, out, _ = cli("run", job, "--out", tmp_path / "out")
    assert (status, out.count("failed: DivergedError")) == (1, 2)
    finished, failed = dates(tmp_path / "out"), dates(tmp_path / "out", "unfinished/*")
    assert len(train(job, tmp_path / "out").failed) == len(finished) == 2
    assert dates(tmp_path / "out") == finished
    assert not failed.items() & dates(tmp_path / "out", "unfinished/*").items()


def test_awkward_sentences_get_a_vector_a_word_and_no_nan_reaches_a_mean(
    data, train, write_job, treebank, tmp_path
):
    names = ("degenerate", "punct_no_xpos", "space_in_form", "zero_piece_last", "mwt", "empty_node")
    odd = "".join((data / f"awkward/{name}.conllu").read_text() for name in names)
    (tmp_path / "a.conllu").write_text(odd + treebank.read_text())
    files = {"test": "a.conllu"}
    for seed, split in enumerate(("train", "dev"), 1):
        files[split] = f"{split}.conllu"
        # Other words than the test split's, which would be left out of training.
        renamed = re.sub(r"(?m)^1\t", f"1\t{split}", odd)
        (tmp_path / files[split]).write_text(renamed + generate_conllu(30, seed))
    job = write_job(tmp_path, "layers: 1\nseeds: 2\nprobes: [B]", treebank=files)
    results = train(job, tmp_path / "out", ["probes.0.objectives=[dep_depth,dep_distance]"])
    words = results.job["datasets"][0]["splits"]["test"]["words"]
    assert words == sum(map(len, read_conllu(tmp_path / "a.conllu")))
    assert (results.finished, results.failed) == (2, {})
    assert results.summary[["mean", "std"]].notna().all(axis=None)


def test_a_killed_workers_trial_is_retried(reference, train, tmp_path, monkeypatch):
    marker = tmp_path / "pid"

    def wait_to_be_killed_once(*arguments):
        with suppress(FileExistsError):
            marker.symlink_to(str(os.getpid()))
            signal.pause()
        return worker.stack_task(*arguments)

    def kill():
        wait_for(marker.is_symlink)
        os.kill(int(os.readlink(marker)), signal.SIGKILL)

    monkeypatch.setattr(driver, "stack_task", wait_to_be_killed_once)
    with ThreadPoolExecutor() as background:
        killed = background.submit(kill)
        assert numbers(train(reference[1], tmp_path / "out")) == numbers(reference[0])
    killed.result()


def test_a_full_disk_loses_no_finished_trial(reference, train, tmp_path, monkeypatch):
    save, calls = orthoray.Probe.save, []

    def fill_up(probe, folder):
        save(probe, folder)
        calls.append(folder)
        if len(calls) in (3, 5):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(orthoray.Probe, "save", fill_up)
    with pytest.raises(OSError, match="No space"):
        train(reference[1], tmp_path, wait=0)
    kept = dates(tmp_path)
    assert len(kept) == len(list(tmp_path.glob("trials/*"))) == 2
    assert numbers(train(reference[1], tmp_path)) == numbers(reference[0])  # Room comes in time.
    assert kept.items() < dates(tmp_path).items()
    assert len(calls) == 12 + 2


def test_each_layer_is_loaded_once_within_a_window_and_released(
    reference, train, tmp_path, monkeypatch
):
    load, read, windows, alive, reads = layers.LayerWindow._load, Entry.read, [], [], []

    def watched_load(window, key):
        window.size = 2
        windows.append(window)
        layer = load(window, key)
        alive.append(len(window._alive))
        return layer

    monkeypatch.setattr(layers.LayerWindow, "_load", watched_load)
    monkeypatch.setattr(
        Entry, "read", lambda e, layer, kept: reads.append(layer) or read(e, layer, kept)
    )
    gc.disable()  # Releasing a layer must not wait for a collection.
    try:
        train(reference[1], tmp_path, ["layers=all", "seeds=1"])
        assert not windows[0]._alive
    finally:
        gc.enable()
    assert reads == [layer for layer in range(4) for _ in range(3)]
    assert max(alive) == 2


def test_tasks_are_named_by_their_work_and_the_running_trials_are_known(
    reference, train, tmp_path, monkeypatch
):
    start, names = tasks.start_task, []
    running, running_trials = [], pool.Pool._running_trials
    monkeypatch.setattr(
        tasks, "start_task", lambda *args, **how: names.append(how["name"]) or start(*args, **how)
    )
    monkeypatch.setattr(
        pool.Pool, "_running_trials", lambda p: running.append(running_trials(p)) or running[-1]
    )
    results = train(reference[1], tmp_path, ["seeds=2", "layers=1"])
    trials = set(results.results["trial"])
    trained = [re.fullmatch(r"train (\S+) \((\d) of 4\)", name) for name in names[1:5]]
    assert names[0] == "find the principal axes of layer 1"
    assert ({name[1] for name in trained}, [name[2] for name in trained]) == (trials, list("1234"))
    assert set(names[5:]) == {f"parse with {trial}" for trial in trials if "distance" in trial}
    assert (max(map(len, running)), set().union(*running), running[-1]) == (2, trials, ())


def test_a_request_that_no_node_meets_says_so(cluster, reference, cli, tmp_path):
    status, _, error = cli("run", reference[1], "--out", tmp_path, "--threads", 64, "--wait", 0)
    assert status == 2
    assert "no node offers 64 CPU" in error
    assert OutputFolder(tmp_path).job()["trials"]


def test_a_refresh_follows_the_trials_and_a_warning_is_said_once(
    reference, tmp_path, monkeypatch, capsys
):
    plan, refreshed = open_job(reference[1], tmp_path, []), []
    monkeypatch.setattr(recorder, "_SECONDS_BETWEEN_REFRESHES", -1)
    writer = recorder.Recorder(plan.folder, 0, lambda: refreshed.append(len(dates(tmp_path))))
    for trial in plan.trials()[:2]:
        probe = orthoray.Probe.load(reference[0].folder / "trials" / trial.name)
        writer.record(trial, Finished(probe, {}, {}, "It runs eagerly."))
    assert refreshed == [1, 2]
    assert capsys.readouterr().err.count("Warning: It runs eagerly.") == 1


def test_a_failed_pair_is_recorded_and_the_job_goes_on(reference, train, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError("planted")

    with monkeypatch.context() as patch:
        patch.setattr(follow_ups, "pairs_task", fail)
        results = train(reference[1], tmp_path, ["seeds=1"])
    assert (results.finished, results.pending) == (4, 0)
    assert list(results.failed.values()) == ["MemoryError: planted"] * 2
    results = train(reference[1], tmp_path, ["seeds=1"])
    assert (results.failed, "uas" in set(results.results["metric"])) == ({}, True)
