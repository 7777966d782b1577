"""An output folder can be run again, joined with others, and asked how far it has come."""

import json
import shutil
import subprocess
import sys

import pytest

from orthoray.output.folder import OutputFolder
from orthoray.output.progress import recording_progress
from tests.helpers import dates, numbers
from tests.studies import SPLITS, sentences
from tests.tiny import build_model

SEARCH = "{objectives: dep_depth, lambda_s: {min: 0.001, max: 10, trials: 3}}"


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr("orthoray.api.training.connect", None)


@pytest.fixture
def copied(reference, tmp_path):
    return OutputFolder(shutil.copytree(reference[0].folder, tmp_path / "copy"))


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_folders_job_file_trains_nothing_there(reference, copied, train, no_training):
    text = (copied.path / "job.yaml").read_text()
    again = train(copied.path / "job.yaml", copied.path)
    assert numbers(again) == numbers(reference[0])
    assert (copied.path / "job.yaml").read_text() == text


def test_folders_are_joined_and_only_the_rest_is_trained(reference, copied, train, tmp_path):
    whole, job = reference
    other = OutputFolder(shutil.copytree(copied.path, tmp_path / "other"))
    for folder, lacking in ((copied, "*-s[12]-*"), (other, "*-L01-s[02]-*")):
        for trial in folder.path.glob(f"trials/{lacking}"):
            shutil.rmtree(trial)
    damaged = next(copied.path.glob("trials/*-L02-s0-*"))
    (damaged / "probe.safetensors").write_bytes(b"damaged")
    before = files(copied.path) | files(other.path)

    joined = train(job, tmp_path / "joined", reuse=[copied.path, other.path])
    assert numbers(joined) == numbers(whole)
    assert files(copied.path) | files(other.path) == before
    seconds = [
        results.results.query("metric == 'train_seconds'").set_index("trial")["value"]
        for results in (joined, whole)
    ]
    trained = seconds[0].index[seconds[0] != seconds[1]]
    assert sorted({name.split("-", 2)[2][:6] for name in trained}) == ["L01-s2"]
    assert train(job, joined.folder).finished == 12  # It no longer needs the others.


def test_searches_and_unseen_treebanks_are_reused_too(train, models, cli, tmp_path, monkeypatch):
    for name, start in (("a", 0), ("b", 10)):
        (tmp_path / name).mkdir()
        for number, split in enumerate(SPLITS):
            (tmp_path / name / f"{split}.conllu").write_text("".join(sentences(6, start + number)))
    job = tmp_path / "job.yaml"
    job.write_text(
        f"model: {models['bert']}\ntreebanks: [a, b]\ntrain_on: [a]\ntest_on: all\n"
        f"layers: 1\nseeds: 2\nprobes: [{SEARCH}]"
    )
    first = train(job, tmp_path / "first")
    monkeypatch.setattr("orthoray.api.training.connect", None)
    _, plan, _ = cli("run", job, "--out", tmp_path / "second", "--reuse", first.folder, "--dry-run")
    assert f"and 0 to run\nReused: {first.finished} of the finished trials" in plan
    assert not (tmp_path / "second").exists()

    second = train(job, tmp_path / "second", reuse=[first.folder])
    assert second.results.equals(first.results)
    assert second.stopped == first.stopped
    assert dates(second.folder, "transfers/*.json")
    counts = json.loads(cli("status", second.folder, "--json")[1])
    assert (counts["done"] + counts["stopped"], counts["left"]) == (4, 0)


def test_only_an_output_folder_is_reused(reference, cli, tmp_path, no_training):
    status, _, error = cli("run", reference[1], "--out", tmp_path / "out", "--reuse", tmp_path)
    assert (status, "--reuse: " in error, (tmp_path / "out").exists()) == (2, True, False)


def test_a_rerun_keeps_the_commit_that_its_folder_recorded(
    train, write_job, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub/models--some--model"
    (repository / "refs").mkdir(parents=True)

    def push(commit, seed):
        build_model(repository / "snapshots" / commit, seed=seed)
        (repository / "refs/main").write_text(commit)

    def plan(job, out, *arguments):
        return cli("run", job, "--out", out, "--dry-run", *arguments)[1]

    push("a" * 40, seed=1)
    job = write_job(tmp_path, "layers: 1\nseeds: 1\nprobes: dep_depth", model="some/model")
    out = train(job, tmp_path / "out").folder
    push("b" * 40, seed=2)

    assert "1 done and 0 to run" in plan(job, out)
    assert "(aaaaaaaaaaaa)" in plan(out / "job.yaml", tmp_path / "new")
    assert "1 done and 0 to run" in plan(job, tmp_path / "new", "--reuse", out)
    assert "(bbbbbbbbbbbb)" in plan(job, tmp_path / "new")
    assert "0 done and 1 to run" in plan(job, out, f"revision={'b' * 40}")
    train(out / "job.yaml", out)
    assert "1 done and 0 to run" in plan(job, out)


def test_status_counts_each_trial_once_and_gives_the_causes(copied, cli):
    names = list(copied.job()["trials"])
    for name in names[:4]:
        shutil.rmtree(copied.trial_folder(name))
    for name in names[:2]:
        copied.save_unfinished(name, {"status": "failed", "cause": "It \x1b[2Jdiverged."})
    before = files(copied.path)
    counts = json.loads(cli("status", copied.path, "--json")[1])
    assert [counts[key] for key in ("done", "failed", "stopped", "left")] == [8, 2, 0, 2]
    assert counts["seconds_used"] > 0
    printed = cli("status", copied.path)[1]
    assert "no run is at work" in printed
    assert f"Failed: {names[0]}, {names[1]}\n  Cause: It  [2Jdiverged." in printed
    assert files(copied.path) == before

    with recording_progress(copied):
        assert "a run is starting" in cli("status", copied.path)[1]


def test_status_imports_nothing_heavy(reference):
    code = (
        "import sys; from orthoray.cli.status import status; status(sys.argv[1]); "
        "assert not {'ray', 'torch', 'mlflow', 'transformers'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, reference[0].folder], text=True)
    assert "12 done, 0 failed" in printed
