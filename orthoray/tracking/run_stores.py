"""Reading and adding MLflow runs: on a server by its API, and in the folder's own database in bulk.

MLflow's client takes three transactions a run, about 30 ms, which is longer than a trial on a GPU.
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

KEY, DIGEST, PARENT = "orthoray.key", "orthoray.digest", "mlflow.parentRunId"
_METRICS_A_CALL = 800
_METRICS_A_TRANSACTION = 50_000


class NewRun(NamedTuple):
    key: str
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]


class StoredRun(NamedTuple):
    id: str
    key: str
    digest: str | None
    parent: str | None
    finished: bool

    @classmethod
    def of(cls, run_id: str, status: str, tags: dict[str, str]) -> "StoredRun":
        return cls(run_id, tags[KEY], tags.get(DIGEST), tags.get(PARENT), status == "FINISHED")


class ServerStore:
    """A server's runs, by its API."""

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
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            ours = (run for run in page if self._is_ours(run.data.tags))
            yield from (StoredRun.of(r.info.run_id, r.info.status, r.data.tags) for r in ours)
            if not (token := page.token):
                return

    def add(self, run: NewRun, digest: str) -> str:
        """Return the new run's ID. It is stored by the next `flush` at the latest."""
        client, tags = self._client, run.tags | self._owner | {KEY: run.key}
        run_id = str(client.create_run(self._experiment, tags=tags, run_name=run.name).info.run_id)
        now = int(time.time() * 1000)
        metrics = [Metric(name, value, now, 0) for name, value in run.metrics.items()]
        while len(metrics) > _METRICS_A_CALL:
            client.log_batch(run_id, [metrics.pop() for _ in range(_METRICS_A_CALL)])
        params = [Param(*item) for item in run.params.items()]
        client.log_batch(run_id, metrics, params, [RunTag(DIGEST, digest)])
        client.set_terminated(run_id)
        return run_id

    def flush(self) -> None:
        """Do nothing: each run was stored as it was added."""


class DatabaseStore:
    """Writes the rows that `ServerStore` would have MLflow write, through MLflow's own tables."""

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
        return (StoredRun.of(*run, own) for run, own in tags.items() if KEY in own)

    def add(self, run: NewRun, digest: str) -> str:
        run_id, now = uuid.uuid4().hex, next(self._milliseconds)
        self._rows[SqlRun].append(
            {
                "run_uuid": run_id,
                "name": run.name,
                "experiment_id": self._experiment,
                "artifact_uri": f"{self._artifacts}/{run_id}/artifacts",
                "status": "FINISHED",
                "start_time": now,
                "end_time": now,
                "user_id": "unknown",
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            }
        )
        tags = run.tags | {KEY: run.key, DIGEST: digest, "mlflow.runName": run.name}
        for table, values in ((SqlTag, tags), (models.SqlParam, run.params)):
            self._rows[table] += [
                {"run_uuid": run_id, "key": k, "value": v} for k, v in values.items()
            ]
        shared = {"run_uuid": run_id, "timestamp": now, "step": 0, "is_nan": False}
        metrics = [{"key": name, "value": value, **shared} for name, value in run.metrics.items()]
        self._rows[models.SqlMetric] += metrics
        self._rows[models.SqlLatestMetric] += metrics
        if len(self._rows[models.SqlMetric]) > _METRICS_A_TRANSACTION:
            self.flush()
        return run_id

    def flush(self) -> None:
        """Store the added runs, each whole or not at all."""
        with self._engine.begin() as connection:
            for table, rows in self._rows.items():
                connection.execute(insert(table.__table__), rows)
        self._rows.clear()
