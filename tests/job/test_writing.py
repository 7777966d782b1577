"""The job file that an output folder gets means the job that ran."""

import json
import shutil

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orthoray.job.loading import load_job
from orthoray.job.writing import job_text
from orthoray.output.folder import OutputFolder
from orthoray.output.job_file import KeptFiles, save_job_file, stored_job_file
from tests.helpers import ROOT

COMMIT = "1234567890" * 4  # YAML would take it for a number.


def written(file, out, pins=None):
    folder = OutputFolder(out)
    return save_job_file(folder, job_text(file, pins or {}, KeptFiles(folder)))


def job_of(folder, text, overrides=()):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.yaml").write_text(text)
    return load_job(folder / "study.yaml", overrides)


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_job_is_read_back_as_it_was(path, tmp_path):
    file = load_job(path, ["seeds=[4]"])
    again = load_job(written(file, tmp_path))
    assert again.name == path.stem
    assert again.job.named_models == file.job.named_models
    changed = {"name", "model", "models", "plugins"}
    assert again.job.model_dump(exclude=changed) == file.job.model_dump(exclude=changed)
    assert again.job.probes == file.job.probes


@given(prefix=st.text(st.characters(exclude_categories=["Cs"]), max_size=150))
@example(prefix="Parse\xa0this: ")
@example(prefix="null")
@example(prefix="one \n two\u2028三")
def test_any_text_is_read_back(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    file = job_of(folder, "model: a/b\ntreebank: x", [f"prefix={prefix}"])
    assert load_job(written(file, folder / "out")).job.prefix == prefix


@pytest.mark.parametrize(
    "models",
    [
        "model: a/b\nrevision: step1000",
        "model: {model: a/b, revision: step1000}",
        "models: [{model: a/b, revision: step1000}, {model: a/b, revision: step2000}]",
    ],
)
def test_a_pinned_checkpoint_keeps_its_name_and_its_step(models, tmp_path):
    file = job_of(tmp_path, f"{models}\ntreebank: x")
    pins = {name: {"revision": COMMIT} for name in file.job.named_models}
    again = load_job(written(file, tmp_path / "out", pins)).job
    assert {model.revision for model in again.named_models.values()} == {COMMIT}
    assert again.series_points == file.job.series_points != {}


@pytest.mark.parametrize("spelling", ["data", "{train: data/train.conllu, test: data/test.conllu}"])
def test_nothing_is_left_in_a_ray_jobs_temporary_folder(spelling, models, treebank, tmp_path):
    submitted = tmp_path / "ray/runtime_resources/working_dir_files/_ray_pkg_1"
    shutil.copytree(models["bert"], submitted / "tuned")
    (submitted / "data").mkdir()
    for split in ("train", "test"):
        shutil.copy(treebank, submitted / f"data/{split}.conllu")
    (submitted / "mine.py").write_text("import orthoray\n")
    file = job_of(submitted, f"model: tuned\ntreebank: {spelling}\nplugins: mine.py")
    path = written(file, tmp_path / "out")
    shutil.rmtree(tmp_path / "ray")

    again = load_job(path).job
    assert "_ray_pkg" not in path.read_text()
    assert (list(again.named_models), list(again.named_treebanks)) == (["tuned"], ["data"])
    copies = sorted(path.name for path in tmp_path.glob("out/inputs/**/*.conllu"))
    assert copies == ["test.conllu", "train.conllu"]
    assert json.loads((tmp_path / again.named_models["tuned"].model / "config.json").read_text())


def test_a_plugin_is_copied_once_moves_with_the_folder_and_keeps_a_users_edit(tmp_path):
    (tmp_path / "mine.py").write_text("first = 1\n")
    file = job_of(tmp_path, "model: a/b\ntreebank: x\nplugins: mine.py")
    text = written(file, tmp_path / "out").read_text()
    assert written(file, tmp_path / "out").read_text() == text
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert written(load_job(moved / "job.yaml"), moved).read_text() == text
    assert written(load_job(moved / "job.yaml"), tmp_path / "third").read_text() == text

    [copy] = moved.glob("mine-*.py")
    copy.write_text("edited = 1\n")
    [plugin] = load_job(written(file, moved)).job.plugins
    assert (copy.read_text(), (moved / plugin).read_text()) == ("edited = 1\n", "first = 1\n")


def test_a_users_job_file_stays_as_it_is(tmp_path):
    file = job_of(tmp_path, "model: a/b\ntreebank: x")
    folder = OutputFolder(tmp_path / "out")
    ours = written(file, folder.path)
    assert (ours.name, stored_job_file(folder)) == ("job.yaml", ours)

    ours.write_text(edited := ours.read_text() + "seeds: 6\n")
    assert stored_job_file(folder) is None
    assert written(file, folder.path) == stored_job_file(folder) == folder.path / "rerun.yaml"
    (folder.path / "rerun.yaml").write_text("mine")
    assert written(file, folder.path).name == "rerun-2.yaml"
    assert (ours.read_text(), (folder.path / "rerun.yaml").read_text()) == (edited, "mine")

    ours.unlink()
    assert written(file, folder.path) == ours
    assert sorted(path.name for path in folder.path.iterdir()) == ["job.yaml", "rerun.yaml"]
