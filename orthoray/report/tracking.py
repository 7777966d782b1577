"""Mirroring an output folder in MLflow: a parent run per cell, a child per seed, and the report.

Every run carries its key and, written last, a digest of its content. A run whose digest is absent
or differs is replaced, so mirroring again, or after a crash, never leaves a duplicate.
"""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # The default waits for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

import mlflow
import pandas as pd
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from orthoray.files import atomic, cache_root, digest, file_digest, slug, write
from orthoray.output.results import CELL, MEASURE
from orthoray.report.analysis import Analysis
from orthoray.report.table import Table

_KEY, _DIGEST, _PARENT = "orthoray.key", "orthoray.digest", "mlflow.parentRunId"
_VIEW = "cells"
_BATCH = 800


def metric_name(objective: str, split: str, metric: str) -> str:
    return ".".join(part for part in (objective, split, metric) if part)


def database_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / 'mlflow.db'))}"


def _create_database(folder: Path) -> None:
    """From an empty one in the cache: MLflow builds it slowly, and in steps that a kill breaks."""
    empty = cache_root() / f"mlflow-{mlflow.__version__}"
    empty.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{empty}.lock"):
        if not (empty / "mlflow.db").exists():
            with atomic(empty) as scratch:
                scratch.mkdir()
                MlflowClient(database_uri(scratch)).search_experiments()
    write(folder / "mlflow.db", (empty / "mlflow.db").read_bytes())


class Mirror:
    def __init__(self, analysis: Analysis, server: str | None) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        self._analysis = analysis
        folder = analysis.results.folder
        if server is None and not (folder / "mlflow.db").exists():
            _create_database(folder)
        self._client = MlflowClient(server or database_uri(folder))
        self.experiment = self._experiment(folder, own_database=server is None)
        self._existing: dict[str, Any] = {}
        for run in list(self._runs()):
            if self._existing.setdefault(run.data.tags[_KEY], run) is not run:
                self._client.delete_run(run.info.run_id)

    def _experiment(self, folder: Path, own_database: bool) -> str:
        """MLflow stores artifact paths whole, so a folder that was moved gets a new experiment."""
        client, name = self._client, f"{slug(folder.name)}-{digest(str(folder))[:6]}"
        if own_database:
            for moved in client.search_experiments(filter_string="tags.orthoray = 'mirror'"):
                if moved.name != name:
                    client.delete_experiment(moved.experiment_id)
        if (experiment := client.get_experiment_by_name(name)) is None:
            artifacts = (folder / "mlflow-artifacts").as_uri() if own_database else None
            tags = {"orthoray": "mirror", "mlflow.experimentKind": "custom_model_development"}
            return str(client.create_experiment(name, artifacts, tags))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _runs(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self.experiment], page_token=token)
            yield from (run for run in page if _KEY in run.data.tags)  # Others are a user's own.
            if not (token := page.token):
                return

    def sync(self, tables: list[Table], files: list[Path]) -> None:
        analysis = self._analysis
        cells = analysis.summary.groupby(CELL, sort=False)
        for cell, seeds in analysis.seeds.groupby(CELL, sort=False):
            self._sync_cell(dict(zip(CELL, cell, strict=True)), cells.get_group(cell), seeds)
        self._sync_report(tables, files)
        self._save_view()
        for stale in self._existing.values():
            self._client.delete_run(stale.info.run_id)

    def _sync_cell(self, cell: dict[str, Any], summary: pd.DataFrame, seeds: pd.DataFrame) -> None:
        params = {"model": self._analysis.results.job["model"]["name"]}
        params |= {key: str(value) for key, value in cell.items()}
        by_trial: dict[tuple[str, int], dict[str, float]] = {}
        for trial, seed, *measure, value in zip(
            *(seeds[c].tolist() for c in ["trial", "seed", *MEASURE, "value"]), strict=True
        ):
            by_trial.setdefault((trial, seed), {})[metric_name(*measure)] = value
        metrics = {"n": float(len(by_trial))}
        for *measure, mean, std, n in zip(
            *(summary[c].tolist() for c in [*MEASURE, "mean", "std", "n"]), strict=True
        ):
            statistics = {"mean": mean, "n": n} | ({"std": std} if n > 1 else {})
            metrics |= {f"{metric_name(*measure)}.{key}": v for key, v in statistics.items()}

        subject = cell["objectives"] if cell["objectives"].count("+") < 2 else ""
        name = " ".join(filter(None, [summary["variant"].iloc[0], subject, f"L{cell['layer']}"]))
        parent = self._put(digest(params), name, params, metrics, {"orthoray.level": "cell"})
        for (trial, seed), values in by_trial.items():
            tags = {"orthoray.level": "seed", _PARENT: parent}
            self._put(trial, trial, params | {"seed": str(seed)}, values, tags)

    def _sync_report(self, tables: list[Table], files: list[Path]) -> None:
        folder = self._analysis.results.folder
        # A PDF holds its date; its PNG tells whether it changed.
        content = digest([file_digest(path) for path in files if path.suffix != ".pdf"])
        if (run := self._current("report", content)) is None:
            run = self._create("report", "Report: tables and figures", {"orthoray.level": "report"})
            for path in files:
                inside = path.parent.relative_to(folder).name
                self._client.log_artifact(run, str(path), inside or None)
            for table in tables:
                rows = [
                    [row, *(f"{c.text} ({c.note})" if c.note else c.text for c in cells)]
                    for row, cells in table.grid.items()
                ]
                frame = pd.DataFrame(rows, columns=["row", *table.columns], dtype=object)
                self._client.log_table(run, frame, f"tables/{table.name}.json")
            self._finish(run, content)
        place = f"#/experiments/{self.experiment}/runs/{run}/artifacts"
        links = " · ".join(
            f"[{title}]({place}/{path}?workflowType=machine_learning)"
            for title, path in (
                ("All tables and figures", "report.html"),
                ("Best layers", "tables/best_layers.json"),
            )
        )
        self._client.set_experiment_tag(self.experiment, "mlflow.note.content", links)

    def _put(
        self,
        key: str,
        name: str,
        params: Mapping[str, str],
        metrics: Mapping[str, float],
        tags: dict[str, str],
    ) -> str:
        content = digest([name, params, metrics])
        before = self._existing.get(key)
        if (run := self._current(key, content)) is not None:
            if before is not None and before.data.tags.get(_PARENT) != tags.get(_PARENT):
                self._client.set_tag(run, _PARENT, tags[_PARENT])
            return run
        run = self._create(key, name, tags)
        now = int(time.time() * 1000)
        entries = [Metric(metric, value, now, 0) for metric, value in metrics.items()]
        while len(entries) > _BATCH:
            self._client.log_batch(run, [entries.pop() for _ in range(_BATCH)])
        self._finish(run, content, entries, [Param(*item) for item in params.items()])
        return run

    def _current(self, key: str, content: str) -> str | None:
        """The ID of the run that is up to date. One that is not is deleted."""
        if (run := self._existing.pop(key, None)) is None:
            return None
        if run.data.tags.get(_DIGEST) == content and run.info.status == "FINISHED":
            return str(run.info.run_id)
        self._client.delete_run(run.info.run_id)
        return None

    def _create(self, key: str, name: str, tags: dict[str, str]) -> str:
        run = self._client.create_run(self.experiment, tags=tags | {_KEY: key}, run_name=name)
        return str(run.info.run_id)

    def _finish(self, run: str, content: str, metrics: Any = (), params: Any = ()) -> None:
        self._client.log_batch(run, metrics, params, [RunTag(_DIGEST, content)])
        self._client.set_terminated(run)

    def _save_view(self) -> None:
        """The table of cells. An address can hold a filter, but only a saved view has columns."""
        analysis = self._analysis
        splits = {o: "train" if o in analysis.controls else "test" for o in analysis.objectives}
        scores = [metric_name(name, split, "spearman") for name, split in splits.items()]
        metrics = ["n", *(f"{score}.{key}" for score in scores for key in ("mean", "std"))]
        columns = [f"metrics.`{name}`" for name in metrics] + ["params.`layer`", "params.`solver`"]
        view = {"searchFilter": "tags.`orthoray.level` != 'seed'", "selectedColumns": columns}
        tag = f"mlflow.sharedViewState.{_VIEW}"
        self._client.set_experiment_tag(self.experiment, tag, json.dumps(view))

    def runs_page(self) -> str:
        """The UI's address for the table of cells, from its root."""
        query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
        return f"/#/experiments/{self.experiment}/runs?{query}"
