"""Mirroring an output folder in MLflow: a parent run per cell, a child per seed, and the report.

Every run carries its key and, written last, a digest of its content. A run whose digest is absent
or differs is replaced, so mirroring again, or after a crash, never leaves a duplicate. On a server
a run also carries the folder's identity, and one without it is never touched.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from itertools import starmap
from pathlib import Path
from typing import Any

import pandas as pd

from orthoray.output.folder import ARTIFACTS, OutputFolder
from orthoray.report.table import Table
from orthoray.results.analysis import Analysis
from orthoray.results.results import CELL, MEASURE
from orthoray.support.files import digest, file_digest
from orthoray.tracking.database import empty_database, prepared_database, uri_of
from orthoray.tracking.experiments import FOLDER, database_experiment, server_experiment
from orthoray.tracking.settings import mlflow_settings

with (
    mlflow_settings()
):  # MLflow decides on telemetry, and sets up its loggers, when it is imported.
    from mlflow import MlflowClient

    from orthoray.tracking import run_stores
    from orthoray.tracking.run_stores import DIGEST, KEY, PARENT, NewRun, StoredRun

_VIEW = "cells"
_STATISTICS = "mean", "std", "n", "ci_low", "ci_high", "sentences", "baseline"
_SHORT = {"mean": "", "ci_low": "lo.", "ci_high": "hi.", "std": "sd."}


def metric_name(objective: str, split: str, metric: str) -> str:
    return ".".join(part for part in (objective, split, metric) if part)


def _short_name(objective: str, statistic: str) -> str:
    """Return a name for an objective's main score. The UI cuts long names at their end."""
    return f"{_SHORT[statistic]}{objective}"


def preload() -> None:
    """Do what a first mirror would have to wait for."""
    empty_database()
    import_module("mlflow.store.tracking.sqlalchemy_store")


def _rows(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[tuple[Any, ...], str, Any]]:
    """Yield each row's cell, its metric's name, and its values in `columns`."""
    cells, measures, values = (
        zip(*(frame[name].tolist() for name in names), strict=True)
        for names in (CELL, MEASURE, columns)
    )
    return zip(cells, starmap(metric_name, measures), values, strict=True)


def _cell_runs(analysis: Analysis) -> Iterator[tuple[NewRun, list[NewRun]]]:
    """Yield each cell's run, with those of its seeds."""
    statistics: dict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
    variants, analysis = {}, analysis.as_stored()
    for cell, name, (variant, main, *values) in _rows(
        analysis.summary, "variant", "main", *_STATISTICS
    ):
        variants[cell] = variant
        found = {key: float(v) for key, v in zip(_STATISTICS, values, strict=True) if pd.notna(v)}
        statistics[cell] |= {f"{name}.{key}": value for key, value in found.items()}
        objective, _, measure = name.partition(".")
        if main and measure.startswith("train." if objective in analysis.controls else "test."):
            statistics[cell] |= {_short_name(objective, k): found[k] for k in _SHORT if k in found}
    trials: dict[tuple[Any, ...], dict[tuple[str, int], dict[str, float]]] = defaultdict(dict)
    for cell, name, (trial, seed, value) in _rows(analysis.seeds, "trial", "seed", "value"):
        trials[cell].setdefault((trial, seed), {})[name] = value

    for cell, seeds in trials.items():
        params = {key: str(value) for key, value in zip(CELL, cell, strict=True)}
        if "models" not in (job := analysis.results.job)["job"]:
            params["model"] = job["model"]["name"]
        place = "" if params["treebank"] == params["trained_on"] else f" on {params['treebank']}"
        subject = params["objectives"] if params["objectives"].count("+") < 2 else ""
        name = " ".join(filter(None, [variants[cell], subject, f"L{params['layer']}"]))
        metrics = {"n": float(len(seeds))} | statistics[cell]
        children = [
            NewRun(
                trial + place,
                trial + place,
                params | {"seed": str(seed)},
                values,
                {"orthoray.level": "seed"},
            )
            for (trial, seed), values in seeds.items()
        ]
        yield NewRun(digest(params), name, params, metrics, {"orthoray.level": "cell"}), children


class Mirror:
    def __init__(self, analysis: Analysis, server: str | None) -> None:
        self._analysis = analysis
        self._folder = folder = OutputFolder(analysis.results.folder)
        self._is_on_server = server is not None
        self._store: run_stores.ServerStore | run_stores.DatabaseStore
        identity = folder.identity()
        if server is not None:
            self._owner = {FOLDER: identity}
            self._client = client = MlflowClient(server)
            self.experiment = server_experiment(client, folder.path, identity)
            self._store = run_stores.ServerStore(client, self.experiment, self._owner)
        else:
            # MLflow shares one engine among the clients of a URI, and the caller's may pool.
            uri = f"{uri_of(prepared_database(folder))}?timeout=20"
            self._owner = {}  # The database moves with the folder, and a copy has its own.
            self._client = client = MlflowClient(uri)
            self.experiment = database_experiment(client, uri, folder.path, identity)
            self._store = run_stores.DatabaseStore(client, self.experiment, uri)
        self._existing: dict[str, StoredRun] = {}
        for run in list(self._store.runs()):
            if self._existing.setdefault(run.key, run) is not run:
                self._client.delete_run(run.id)

    def sync(self, tables: list[Table], files: list[Path], new_report: bool = False) -> None:
        """Bring the runs up to date. `new_report` replaces the report's even if it seems to be."""
        if new_report and "report" in self._existing:
            self._client.delete_run(self._existing.pop("report").id)
        for cell, seeds in _cell_runs(self._analysis):
            parent = self._put(cell)
            for seed in seeds:
                self._put(seed._replace(tags=seed.tags | {PARENT: parent}))
        self._store.flush()
        self._sync_report(tables, files)
        self._save_view()
        for stale in self._existing.values():
            self._client.delete_run(stale.id)
        if not self._is_on_server:
            # MLflow keeps each database's engine for good, with a megabyte of compiled queries.
            self._client._tracking_client.store.engine.clear_compiled_cache()

    def _sync_report(self, tables: list[Table], files: list[Path]) -> None:
        folder = self._analysis.results.folder
        content = digest([file_digest(path) for path in files])
        if (run := self._current("report", content)) is None:
            run = self._new_report_run()
            for path in files:
                inside = path.parent.relative_to(folder).name
                self._client.log_artifact(run, str(path), inside or None)
            for table in tables:
                rows = [
                    [
                        row,
                        *(
                            f"{c.text} ({c.note})".replace("\n", " ") if c.note else c.text
                            for c in cells
                        ),
                    ]
                    for row, cells in table.grid.items()
                ]
                frame = pd.DataFrame(rows, columns=["row", *table.columns], dtype=object)
                self._client.log_table(run, frame, f"tables/{table.name}.json")
            self._client.set_tag(run, DIGEST, content)
            self._client.set_terminated(run)
        place = f"#/experiments/{self.experiment}/runs/{run}/artifacts"
        pages = {"All tables and figures": "report.html", "Best layers": "tables/best_layers.json"}
        view = "workflowType=machine_learning"
        links = " · ".join(f"[{title}]({place}/{path}?{view})" for title, path in pages.items())
        self._client.set_experiment_tag(self.experiment, "mlflow.note.content", links)

    def _new_report_run(self) -> str:
        tags = {"orthoray.level": "report", KEY: "report"} | self._owner
        name = "Report: tables and figures"
        run_id = str(self._client.create_run(self.experiment, tags=tags, run_name=name).info.run_id)
        if not self._is_on_server:
            # MLflow writes wherever the database says, and that may have come from a colleague.
            artifacts = self._folder.path / ARTIFACTS / run_id / "artifacts"
            self._folder.guarded.check_folder(artifacts)
            if self._client.get_run(run_id).info.artifact_uri != artifacts.as_uri():
                raise ValueError("the database puts artifacts outside the folder; move it away")
        return run_id

    def _put(self, run: NewRun) -> str:
        content, before = digest([run.name, run.params, run.metrics]), self._existing.get(run.key)
        if (current := self._current(run.key, content)) is None:
            return self._store.add(run, content)
        if before is not None and before.parent != run.tags.get(PARENT):
            self._client.set_tag(current, PARENT, run.tags[PARENT])
        return current

    def _current(self, key: str, content: str) -> str | None:
        """Return the ID of the run that is up to date. One that is not is deleted."""
        if (run := self._existing.pop(key, None)) is None:
            return None
        if run.digest == content and run.finished:
            return run.id
        self._client.delete_run(run.id)
        return None

    def _save_view(self) -> None:
        """Save the view that the UI opens on.

        The table of cells. An address can hold a filter, but only a saved view has columns.
        """
        analysis = self._analysis
        metrics = ["n", *(_short_name(name, key) for name in analysis.objectives for key in _SHORT)]
        params = ["layer", *["model", "treebank"] * analysis.compares]
        columns = [f"metrics.`{name}`" for name in metrics] + [
            f"params.`{name}`" for name in params
        ]
        view = {"searchFilter": "tags.`orthoray.level` != 'seed'", "selectedColumns": columns}
        tag = f"mlflow.sharedViewState.{_VIEW}"
        self._client.set_experiment_tag(self.experiment, tag, json.dumps(view))

    def runs_page(self) -> str:
        """Return the UI's address for the table of cells, from its root."""
        query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
        return f"/#/experiments/{self.experiment}/runs?{query}"
