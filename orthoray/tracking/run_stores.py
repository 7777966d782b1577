"""Reading and adding MLflow runs: through a server's API, or in bulk in the folder's database.

MLflow has no public call that adds many runs. Its client takes three transactions a run, about
30 ms, which is longer than a trial takes on a GPU. So the database is written through MLflow's
private table classes, and pyproject.toml pins MLflow to the releases that the tests have compared
with its client.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from mlflow.entities import Metric, Param, RunTag
from mlflow.store.tracking.dbmodels import models
from mlflow.store.tracking.dbmodels.models import SqlRun, SqlTag
from sqlalchemy import NullPool, create_engine, insert, select

from orthoray.tracking.runs import NewRun

KEY = "orthoray.key"
DIGEST = "orthoray.digest"
PARENT = "mlflow.parentRunId"
_METRICS_A_CALL = 800
_METRICS_A_TRANSACTION = 50_000


class StoredRun(NamedTuple):
    id: str
    key: str
    digest: str | None
    parent: str | None
    has_ended: bool

    @classmethod
    def of(cls, run_id: str, status: str, tags: dict[str, str]) -> "StoredRun":
        has_ended = status in ("FINISHED", "FAILED")
        return cls(run_id, tags[KEY], tags.get(DIGEST), tags.get(PARENT), has_ended)


def _tags(run: NewRun, parent: str | None) -> dict[str, str]:
    return run.tags | {KEY: run.key} | ({PARENT: parent} if parent else {})


def _points(run: NewRun) -> list[tuple[str, float, int]]:
    """Return the name, value and step of all that a run logs. Each curve's last point is last."""
    points = [(name, value, 0) for name, value in run.metrics.items()]
    for name, curve in run.read_curves().items():
        points += [(name, value, step) for step, value in curve]
    return points


class ServerStore:
    """The runs of an experiment, read and written through MLflow's client."""

    def __init__(
        self, client: Any, experiment: str, owner: Mapping[str, str] | None = None
    ) -> None:
        """`owner` holds the tags that tell this folder's runs from those of any other."""
        self._client = client
        self._experiment = experiment
        self._owner = dict(owner or {})

    def _is_ours(self, tags: Mapping[str, str]) -> bool:
        return KEY in tags and self._owner.items() <= tags.items()

    def runs(self) -> Iterator[StoredRun]:
        """Yield the experiment's runs that have a key and the owner's tags. The others stay."""
        query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in self._owner.items())
        token = None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            ours = (run for run in page if self._is_ours(run.data.tags))
            yield from (StoredRun.of(r.info.run_id, r.info.status, r.data.tags) for r in ours)
            if not (token := page.token):
                return

    def add(self, run: NewRun, parent: str | None = None) -> str:
        """Return the new run's ID. It is stored by the next `flush` at the latest."""
        client = self._client
        tags = _tags(run, parent) | self._owner
        run_id = str(client.create_run(self._experiment, tags=tags, run_name=run.name).info.run_id)
        now = int(time.time() * 1000)
        metrics = [Metric(name, value, now, step) for name, value, step in _points(run)]
        while len(metrics) > _METRICS_A_CALL:
            client.log_batch(run_id, [metrics.pop() for _ in range(_METRICS_A_CALL)])
        params = [Param(*item) for item in run.params.items()]
        client.log_batch(run_id, metrics, params, [RunTag(DIGEST, run.content_digest)])
        client.set_terminated(run_id, run.status)
        return run_id

    def flush(self) -> None:
        """Do nothing: each run was stored as it was added."""


class DatabaseStore:
    """Writes the same rows as MLflow's client would, but many runs in one transaction."""

    def __init__(self, client: Any, experiment: str, uri: str) -> None:
        self._experiment = int(experiment)
        self._artifacts = client.get_experiment(experiment).artifact_location
        self._engine = create_engine(uri, poolclass=NullPool, connect_args={"timeout": 20})
        self._rows: dict[Any, list[dict[str, Any]]] = defaultdict(list)
        # The UI lists runs by their start, so no two get the same one.
        self._milliseconds = count(int(time.time() * 1000))

    def runs(self) -> Iterator[StoredRun]:
        query = (
            select(SqlRun.run_uuid, SqlRun.status, SqlTag.key, SqlTag.value)
            .join(SqlTag)
            .where(SqlRun.experiment_id == self._experiment, SqlRun.lifecycle_stage == "active")
        )
        tags: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        with self._engine.connect() as connection:
            for run_id, status, key, value in connection.execute(query):
                tags[run_id, status][key] = value
        return (StoredRun.of(*run, its_tags) for run, its_tags in tags.items() if KEY in its_tags)

    def add(self, run: NewRun, parent: str | None = None) -> str:
        run_id = uuid.uuid4().hex
        now = next(self._milliseconds)
        self._rows[SqlRun].append(
            {
                "run_uuid": run_id,
                "name": run.name,
                "experiment_id": self._experiment,
                "artifact_uri": f"{self._artifacts}/{run_id}/artifacts",
                "status": run.status,
                "start_time": now,
                "end_time": now,
                "user_id": "unknown",
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            }
        )
        tags = _tags(run, parent) | {DIGEST: run.content_digest, "mlflow.runName": run.name}
        for table, values in ((SqlTag, tags), (models.SqlParam, run.params)):
            self._rows[table] += [
                {"run_uuid": run_id, "key": k, "value": v} for k, v in values.items()
            ]
        shared = {"run_uuid": run_id, "timestamp": now, "is_nan": False}
        metrics = [
            {"key": name, "value": value, "step": step, **shared}
            for name, value, step in _points(run)
        ]
        self._rows[models.SqlMetric] += metrics
        self._rows[models.SqlLatestMetric] += {row["key"]: row for row in metrics}.values()
        if len(self._rows[models.SqlMetric]) > _METRICS_A_TRANSACTION:
            self.flush()
        return run_id

    def flush(self) -> None:
        """Store the added runs, each whole or not at all."""
        with self._engine.begin() as connection:
            for table, rows in self._rows.items():
                connection.execute(insert(table.__table__), rows)
        self._rows.clear()
