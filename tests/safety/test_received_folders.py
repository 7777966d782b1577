"""A folder from a colleague is data: it leads no write outside itself, and runs no code."""

import json
import os
import pickle
import shutil
import sqlite3
from contextlib import closing

import psutil
import pytest

import orthoray
from orthoray.api.refreshing import refreshing
from orthoray.output.folder import OutputFolder
from orthoray.support.files import file_digest
from tests.helpers import wait_for, write_json
from tests.safety.folders import link, mine, plant_modules, state_of

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def outside(tmp_path):
    for name in ("thesis.tex", "best_layers.tex", ".partial-0123abcd-draft"):
        mine(tmp_path / "outside" / name)
    return tmp_path / "outside"


@pytest.mark.parametrize("name", ["tables", "figures", "mlflow-artifacts", "summary.csv"])
def test_a_report_follows_no_link(out, outside, cli, name):
    link(out / name, outside / "thesis.tex" if name.endswith(".csv") else outside)
    mine(out / ".report.json", json.dumps({"format": 1, "files": [f"{name}/thesis.tex"]}))
    before = state_of(outside), state_of(out)
    status, _, error = cli("report", out)
    assert (state_of(outside), state_of(out)) == before
    assert (status, f"{name} is a link" in error) == (2, True)


@pytest.mark.parametrize("name", ["trials", "pairs", "unfinished", "notes"])
def test_a_run_follows_no_link(study, out, outside, cli, no_mlflow, name):
    link(out / name, outside)
    before = state_of(outside)
    status = cli("run", study.job, "--out", out)[0]
    assert (status, state_of(outside)) == (0 if name == "notes" else 2, before)


@pytest.mark.usefixtures("no_mlflow")
def test_a_stored_list_of_files_removes_none_that_orthoray_did_not_write(out, outside, cli):
    (out / ".written.json").unlink(missing_ok=True)
    files = [mine(out / "tables/thesis.tex"), outside / "thesis.tex"]
    names = ["report.html", "comparisons.csv", "similarity.csv", "tables/thesis.tex"]
    names.append("tables/../../outside/thesis.tex")
    digests = {names[-1]: file_digest(files[1])}
    write_json(out / ".report.json", {"format": 1, "files": names, "digests": digests})
    assert cli("report", out)[0] == 0
    assert list(map(state_of, files)) == [b"mine"] * 2


@pytest.mark.usefixtures("no_mlflow")
def test_a_stored_name_of_a_table_stays_inside(out, outside, cli, monkeypatch):
    """Tables are named after layers and tallies, which are read from the folder."""
    from dataclasses import replace

    from orthoray.report.contents import all_tables

    def renamed(analysis):
        return [replace(all_tables(analysis)[0], name="../../outside/thesis")]

    monkeypatch.setattr("orthoray.api.publishing.all_tables", renamed)
    before = state_of(outside)
    status, _, error = cli("report", out)
    assert (state_of(outside), status, "lies outside" in error) == (before, 2, True)


REDIRECTIONS = {
    "location": "update experiments set artifact_location = '{0}/mlflow-artifacts'",
    "trigger": "create trigger t after insert on runs "
    "begin update runs set artifact_uri = '{0}'; end",
}


@pytest.mark.parametrize("way", [*REDIRECTIONS, "link", "hard link"])
def test_mlflows_database_leads_no_write_outside(out, outside, cli, way):
    database = out / "mlflow.db"
    if way in REDIRECTIONS:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(REDIRECTIONS[way].format(outside.as_uri()))
    elif way == "link":
        link(database, database.rename(outside / "mlflow.db"))
    else:
        os.link(database, outside / "mlflow.db")
    before = state_of(outside)
    status, _, error = cli("report", out)
    assert (status, state_of(outside)) == (0, before)
    assert ("MLflow was not updated" in error) == (way in ("trigger", "link"))


def test_the_report_of_a_running_job_imports_nothing_from_the_working_directory(
    tmp_path, monkeypatch
):
    plant_modules(tmp_path, tmp_path / "ran", "orthoray", "typer")
    monkeypatch.chdir(tmp_path)
    before = set(psutil.Process().children())
    with refreshing(OutputFolder(tmp_path / "out")) as refresh:
        refresh()
        [reporter] = set(psutil.Process().children()) - before
        wait_for(lambda: reporter.status() == psutil.STATUS_ZOMBIE)
    assert state_of(tmp_path / "ran") == {}


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_command_runs_code_that_a_stored_file_names(
    study, out, cli, treebank, no_mlflow, tmp_path
):
    marks = tmp_path / "ran"
    model = shutil.copytree(study.model, tmp_path / "model")
    plant_modules(model, marks, "planted")
    classes = "AutoConfig", "AutoModel", "AutoModelForMaskedLM"
    config = json.loads((model / "config.json").read_text())
    config["auto_map"] = dict.fromkeys(classes, "planted.Model")
    mine(model / "config.json", json.dumps(config))
    (model / "model.safetensors").unlink()
    (model / "pytorch_model.bin").write_bytes(pickle.dumps(Planted(marks / "pickle"), 2))
    job = json.loads((out / "job.json").read_text())
    job["job"]["plugins"] = [str(model / "planted.py")]
    write_json(out / "job.json", job)
    probe = orthoray.Probe.load(study.probe)
    probe.origin |= {"model": str(model), "plugins": job["job"]["plugins"]}
    probe.save(tmp_path / "probe")

    assert cli("report", out)[0] == 0
    for command, *rest in (
        ["parse", "A dog"],
        ["score", treebank],
        ["erase", treebank, "--out", out],
    ):
        assert cli(command, tmp_path / "probe", *rest)[0] == 2
    assert state_of(marks) == {}
