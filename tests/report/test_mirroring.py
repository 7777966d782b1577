"""MLflow's two stores, and the report that is drawn while a job runs."""

import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import orthoray
from orthoray.api.publishing import publish
from orthoray.api.refreshing import refreshing
from orthoray.output.folder import OutputFolder
from orthoray.output.job_file import save_job_file
from orthoray.tracking.database import empty_database
from orthoray.tracking.mirror import MlflowClient, _as_frame
from orthoray.tracking.run_stores import DatabaseStore, ServerStore
from orthoray.tracking.runs import NewRun, cell_runs
from tests.analyses import analysis_of
from tests.helpers import database_uri, mlflow_runs, wait_for

TIMES = ["start_time", "end_time", "timestamp"]


def contents(folder, run_id):
    """Every row of every table, less what differs between any two runs."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        names = pd.read_sql("select name from sqlite_master where type = 'table'", database)["name"]
        tables = {name: pd.read_sql(f"select * from {name}", database) for name in names}
    return {
        name: sorted(
            table.drop(columns=TIMES, errors="ignore")
            .to_csv(index=False)
            .replace(run_id, "")
            .split("\n")
        )
        for name, table in tables.items()
        if name != "experiments"
    }


@pytest.mark.parametrize("status", ["FINISHED", "FAILED"])
def test_the_bulk_store_writes_the_rows_that_mlflows_client_does(tmp_path, status):
    metrics = {f"a.b.{number}": number / 7 for number in range(900)} | {"n": 2}
    curves = {"dev_loss.curve": [(10, 0.5), (20, 0.25)]}
    run = NewRun("key", "λ's run", {"layer": "2"}, metrics, {"a": "b"}, status, lambda: curves)
    found = []
    for folder in (tmp_path / "client", tmp_path / "bulk"):
        folder.mkdir()
        (folder / "mlflow.db").write_bytes(empty_database())
        client = MlflowClient(uri := database_uri(folder))
        experiment = client.create_experiment("one", (tmp_path / "artifacts").as_uri())
        stores = ServerStore(client, experiment), DatabaseStore(client, experiment, uri)
        store = stores[folder.name == "bulk"]
        run_id = store.add(run, "p")
        store.flush()
        found.append(contents(folder, run_id))
        client.create_run(experiment)  # A user's own.
        expected = (run_id, "key", run.content_digest, "p", True)
        assert [list(s.runs()) for s in stores] == [[expected]] * 2
        client.delete_run(run_id)
        assert [list(s.runs()) for s in stores] == [[], []]
    assert found[0] == found[1]
    assert len(found[0]["latest_metrics"]) > 900


def test_failures_curves_revisions_and_files_are_logged(published, tmp_path, no_figures):
    folder = OutputFolder(shutil.copytree(published.folder, tmp_path / "out"))
    failed, finished, *_ = published.job["trials"]
    shutil.rmtree(folder.trial_folder(failed))
    folder.save_unfinished(failed, {"status": "failed", "cause": "the loss is not finite"})
    (folder.path / "job.yaml").write_text("a user's, which is not to be uploaded")
    save_job_file(folder, "seeds: 2")
    publish(folder)
    client = MlflowClient(database_uri(folder.path))
    runs = {run.info.run_name: run for run in mlflow_runs(folder.path)}
    assert runs[failed].info.status == "FAILED"
    assert runs[failed].data.tags["cause"] == "the loss is not finite"

    probe = orthoray.Probe.load(folder.trial_folder(finished))
    history = client.get_metric_history(runs[finished].info.run_id, "dev_loss.curve")
    expected = zip(probe.curves["step"], probe.curves["dev_loss"], strict=True)
    assert sorted((point.step, point.value) for point in history) == list(expected)
    assert runs[finished].data.params["revision"] == probe.origin["revision"]
    assert {runs[finished].data.params["model"]} == set(published.summary["model"])
    report = runs["Report: tables and figures"].info.run_id
    names = {artifact.path for artifact in client.list_artifacts(report)}
    assert names & {"summary.csv", "job.yaml", "rerun.yaml"} == {"summary.csv", "rerun.yaml"}


def test_a_searchs_winner_is_tagged(published):
    first, second, *_ = (name for name in published.job["trials"] if "-s0-" in name)
    search = {"name": "s", "goal": "best_spearman", "tolerance": 0.0, "also_listed": []}
    search |= {"candidates": [first, second], "winner": second}
    analysis = analysis_of(published)
    analysis.job = published.job | {"searches": [search]}
    analysis.as_stored = lambda: analysis
    roles = {runs.seeds[0].name: runs.cell.tags.get("search") for runs in cell_runs(analysis)}
    assert {name: role for name, role in roles.items() if role} == {
        first: "tried",
        second: "winner",
    }


def test_no_column_of_a_table_has_a_dot_in_its_name():
    """MLflow's table view would show the column as blank."""
    table = SimpleNamespace(
        columns=["λ_S=0.005"], grid={"row": [SimpleNamespace(text="0.8", note="")]}
    )
    assert _as_frame(table).to_dict("records") == [{"row": "row", "λ_S=0\u2024005": "0.8"}]


def test_another_process_draws_the_report_and_ends_with_the_job(published, tmp_path):
    folder = shutil.copytree(published.folder, tmp_path / "running")
    (folder / "summary.csv").unlink()

    def reporters():
        return [child for child in psutil.Process().children() if str(folder) in child.cmdline()]

    with refreshing(OutputFolder(folder)) as refresh:
        with OutputFolder(folder).report_lock():  # The job goes on while the report cannot.
            refresh()
            refresh()
            [reporter] = wait_for(reporters)
        wait_for((folder / "summary.csv").exists)
    assert not reporter.is_running()
    assert (folder / "summary.csv").read_text() == (published.folder / "summary.csv").read_text()
