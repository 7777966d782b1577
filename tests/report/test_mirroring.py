"""MLflow's two stores, and the report that is drawn while a job runs."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import psutil

from orthoray.api.refreshing import refreshing
from orthoray.output.folder import OutputFolder
from orthoray.tracking.database import empty_database
from orthoray.tracking.mirror import MlflowClient
from orthoray.tracking.run_stores import DatabaseStore, NewRun, ServerStore
from tests.helpers import database_uri, wait_for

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


def test_the_bulk_store_writes_the_rows_that_mlflows_client_does(tmp_path):
    metrics = {f"a.b.{number}": number / 7 for number in range(900)} | {"n": 2}
    run, found = NewRun("key", "λ's run", {"layer": "2"}, metrics, {"mlflow.parentRunId": "p"}), []
    for folder in (tmp_path / "client", tmp_path / "bulk"):
        folder.mkdir()
        (folder / "mlflow.db").write_bytes(empty_database())
        client = MlflowClient(uri := database_uri(folder))
        experiment = client.create_experiment("one", (tmp_path / "artifacts").as_uri())
        stores = ServerStore(client, experiment), DatabaseStore(client, experiment, uri)
        store = stores[folder.name == "bulk"]
        run_id = store.add(run, "digest")
        store.flush()
        found.append(contents(folder, run_id))
        client.create_run(experiment)  # A user's own.
        assert [list(s.runs()) for s in stores] == [[(run_id, "key", "digest", "p", True)]] * 2
        client.delete_run(run_id)
        assert [list(s.runs()) for s in stores] == [[], []]
    assert found[0] == found[1]
    assert len(found[0]["latest_metrics"]) > 900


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
