"""Bringing MLflow up to date with an output folder.

Every run carries its key and, written last, a digest of its content. A run whose digest is absent
or differs is replaced, so mirroring again, or after a crash, never leaves a duplicate. On a server
a run also carries the folder's identity, and one without it is never touched.
"""

import json
from pathlib import Path

import pandas as pd

from orthoray.output.folder import ARTIFACTS
from orthoray.output.job_file import stored_job_file
from orthoray.report.rendering.table import Table
from orthoray.results.analysis import Analysis
from orthoray.support.files import digest, file_digest
from orthoray.tracking.database import WorkingDatabase, prepared_database, uri_of
from orthoray.tracking.destination import experiment_name
from orthoray.tracking.experiments import FOLDER, database_experiment, server_experiment
from orthoray.tracking.runs import LEVEL, ORDER, CellRuns, NewRun, cell_runs, failed_runs
from orthoray.tracking.settings import mlflow_settings
from orthoray.tracking.views import cells_view, seeds_view

# MLflow decides on telemetry, and sets up its loggers, when it is imported.
with mlflow_settings():
    from mlflow import MlflowClient

    from orthoray.tracking import run_stores
    from orthoray.tracking.run_stores import DIGEST, KEY, PARENT, StoredRun

_REPORT = "report"
_NOTE = "mlflow.note.content"
_CLASSIC_UI = "workflowType=machine_learning"
"""Without this in its address, the UI opens on its pages for generative models."""


class Mirror:
    """An output folder's experiment, on a server or in the folder's database."""

    def __init__(self, analysis: Analysis, server: str | None) -> None:
        self._analysis = analysis
        self._folder = analysis.folder
        self._is_on_server = server is not None
        self._store: run_stores.ServerStore | run_stores.DatabaseStore
        path = self._folder.path
        identity = self._folder.identity()
        name = experiment_name()
        if server is not None:
            self._owner = {FOLDER: identity}
            self._client = MlflowClient(server)
            self._experiment = server_experiment(self._client, path, identity, name)
            self._store = run_stores.ServerStore(self._client, self._experiment, self._owner)
        else:
            self._database = WorkingDatabase(self._folder, prepared_database(self._folder))
            # MLflow shares one engine among the clients of a URI, and the caller's may pool.
            uri = f"{uri_of(self._database.path)}?timeout=20"
            self._owner = {}  # The database moves with the folder, and a copy has another.
            self._client = MlflowClient(uri)
            self._experiment = database_experiment(self._client, uri, path, identity, name)
            self._store = run_stores.DatabaseStore(self._client, self._experiment, uri)
        # An experiment that the user has named may hold other folders and other people's work.
        self._is_shared = self._is_on_server and name is not None
        self._view_suffix = f"-{identity}" if self._is_shared else ""
        self._existing: dict[str, StoredRun] = {}
        for run in list(self._store.runs()):
            if self._existing.setdefault(run.key, run) is not run:
                self._client.delete_run(run.id)

    def sync(self, tables: list[Table], files: list[Path], new_report: bool = False) -> None:
        """Bring the runs up to date.

        With `new_report`, the report's run is replaced even if it seems to be up to date.
        """
        if new_report and _REPORT in self._existing:
            self._client.delete_run(self._existing.pop(_REPORT).id)
        cells = cell_runs(self._analysis)
        for runs in cells:
            parent = self._put(runs.cell)
            for seed in runs.seeds:
                self._put(seed, parent)
        for run in failed_runs(self._analysis):
            self._put(run)
        self._store.flush()
        report = self._put_report(tables, list(dict.fromkeys([*files, *self._job_files()])))
        self._save_views(cells)
        self._save_links(report, tables)
        for stale in self._existing.values():
            self._client.delete_run(stale.id)
        if not self._is_on_server:
            self._database.save()
            # MLflow keeps each database's engine for good, with a megabyte of compiled queries.
            self._client._tracking_client.store.engine.clear_compiled_cache()

    def runs_page(self) -> str:
        """Return the address of the table of cells, from the root of the UI."""
        return f"/{self._view_address('cells')}"

    def _put(self, run: NewRun, parent: str | None = None) -> str:
        """Store the run unless it is up to date, and return its ID."""
        stored = self._current(run.key, run.content_digest)
        if stored is None:
            return self._store.add(run, parent)
        if stored.parent != parent:
            self._client.set_tag(stored.id, PARENT, parent)
        return stored.id

    def _current(self, key: str, content_digest: str) -> StoredRun | None:
        """Return the stored run of this key if it is up to date. One that is not is deleted."""
        run = self._existing.pop(key, None)
        if run is None or (run.digest == content_digest and run.has_ended):
            return run
        self._client.delete_run(run.id)
        return None

    def _job_files(self) -> list[Path]:
        """Return summary.csv, and the job file that orthoray wrote. A user's is never uploaded."""
        job_file = stored_job_file(self._folder)
        return [self._folder.path / "summary.csv", *([job_file] if job_file else [])]

    def _put_report(self, tables: list[Table], files: list[Path]) -> str:
        """Store the run that holds the report's files and tables, and return its ID."""
        content_digest = digest([file_digest(path) for path in files])
        if (stored := self._current(_REPORT, content_digest)) is not None:
            return stored.id
        run_id = self._new_report_run()
        for path in files:
            subfolder = "/".join(path.parent.relative_to(self._folder.path).parts)
            self._client.log_artifact(run_id, str(path), subfolder or None)
        for table in tables:
            self._client.log_table(run_id, _as_frame(table), f"tables/{table.name}.json")
        self._client.set_tag(run_id, DIGEST, content_digest)
        self._client.set_terminated(run_id)
        return run_id

    def _new_report_run(self) -> str:
        versions = self._analysis.job["versions"]
        tags = {LEVEL: _REPORT, KEY: _REPORT, ORDER: "0"} | self._owner
        tags |= {f"version.{name}": version for name, version in versions.items() if version}
        name = "Report: tables and figures"
        run = self._client.create_run(self._experiment, tags=tags, run_name=name)
        run_id = str(run.info.run_id)
        if not self._is_on_server:
            # MLflow writes wherever the database says, and that may have come from a colleague.
            artifacts = self._folder.path / ARTIFACTS / run_id / "artifacts"
            self._folder.guarded.check_folder(artifacts)
            if self._client.get_run(run_id).info.artifact_uri != artifacts.as_uri():
                raise ValueError("the database puts artifacts outside the folder; move it away")
        return run_id

    def _save_views(self, cells: list[CellRuns]) -> None:
        """Save the views. An address can hold a filter, but only a saved view has columns."""
        of_folder = "".join(f" and tags.`{key}` = '{value}'" for key, value in self._owner.items())
        of_folder = of_folder if self._is_shared else ""
        views = {
            "cells": cells_view(cells, bool(self._analysis.run.failed), of_folder),
            "seeds": seeds_view(of_folder),
        }
        for name, view in views.items():
            tag = f"mlflow.sharedViewState.{name}{self._view_suffix}"
            self._client.set_experiment_tag(self._experiment, tag, json.dumps(view))

    def _view_address(self, view: str) -> str:
        query = f"{_CLASSIC_UI}&viewStateShareKey={view}{self._view_suffix}"
        return f"#/experiments/{self._experiment}/runs?{query}"

    def _save_links(self, report: str, tables: list[Table]) -> None:
        """Put links to the report and the charts above the table, or else on the report's run."""
        artifacts = f"#/experiments/{self._experiment}/runs/{report}/artifacts"
        links = {"All tables and figures": f"{artifacts}/report.html?{_CLASSIC_UI}"}
        titles = {"best_layers": "Best layers", "searches": "λ searches"}
        for table in tables:
            if table.name in titles:
                links[titles[table.name]] = f"{artifacts}/tables/{table.name}.json?{_CLASSIC_UI}"
        links["Charts"] = f"{self._view_address('cells')}&compareRunsMode=CHART"
        links["Training curves"] = f"{self._view_address('seeds')}&compareRunsMode=CHART"
        note = " · ".join(f"[{title}]({address})" for title, address in links.items())
        if self._is_shared:
            self._client.set_tag(report, _NOTE, note)
        else:
            self._client.set_experiment_tag(self._experiment, _NOTE, note)


def _as_frame(table: Table) -> pd.DataFrame:
    """Return a table as MLflow's table view shows it."""
    rows = []
    for row_label, cells in table.grid.items():
        texts = [f"{cell.text} ({cell.note})" if cell.note else cell.text for cell in cells]
        rows.append([row_label, *(text.replace("\n", " ") for text in texts)])
    # The view takes a dot in a column's name for a path into the row, and leaves the column blank.
    columns = [name.replace(".", "\N{ONE DOT LEADER}") for name in table.columns]
    return pd.DataFrame(rows, columns=["row", *columns], dtype=object)
