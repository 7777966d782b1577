"""Finding the MLflow experiment that mirrors an output folder, or making it."""

from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, create_engine, text

from orthoray.output.folder import ARTIFACTS
from orthoray.support.files import slug

FOLDER = "orthoray.folder"
"""The tag that holds an output folder's identity, on its experiment and runs on a server."""
_TAGS = {"orthoray": "mirror", "mlflow.experimentKind": "custom_model_development"}
_ACTIVE_AND_DELETED = 3  # MLflow's ViewType.ALL.
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def server_experiment(client: Any, folder: Path, identity: str) -> str:
    """Return the ID of the server's experiment that carries the folder's identity."""
    if not identity.isalnum():  # It is read from a file, and goes into a query.
        raise ValueError("the folder's identity is damaged; delete its .orthoray file")
    query = f"tags.`{FOLDER}` = '{identity}'"
    if found := client.search_experiments(_ACTIVE_AND_DELETED, filter_string=query):
        return _restored(client, found[0])
    return str(client.create_experiment(_name(folder, identity), None, _TAGS | {FOLDER: identity}))


def database_experiment(client: Any, uri: str, folder: Path, identity: str) -> str:
    """Return the ID of the experiment in the folder's own database, which travels with it.

    MLflow stores the paths of artifacts whole. If the folder has moved, they are changed to match,
    so that a user's runs in the experiment keep their artifacts.
    """
    artifacts = (folder / ARTIFACTS).as_uri()
    mirrors = client.search_experiments(
        _ACTIVE_AND_DELETED, filter_string="tags.orthoray = 'mirror'"
    )
    # Another folder may have used this database as its server.
    found = [mirror for mirror in mirrors if FOLDER not in mirror.tags and _is_local(mirror)]
    if not found:
        return str(client.create_experiment(_name(folder, identity), artifacts, _TAGS))
    experiment = min(found, key=lambda mirror: mirror.lifecycle_stage != "active")
    if experiment.artifact_location != artifacts:
        _move_artifacts(uri, experiment.artifact_location, artifacts)
    return _restored(client, experiment)


def _name(folder: Path, identity: str) -> str:
    return f"{slug(folder.name)}-{identity[:8]}"


def _is_local(experiment: Any) -> bool:
    return bool(experiment.artifact_location.endswith(f"/{ARTIFACTS}"))


def _restored(client: Any, experiment: Any) -> str:
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def _move_artifacts(uri: str, old: str, new: str) -> None:
    """Change every stored path of artifacts under `old`, for which MLflow has no call."""
    engine = create_engine(uri, poolclass=NullPool)
    with engine.begin() as connection:
        for table, column in _ARTIFACT_COLUMNS.items():
            change = text(
                f"update {table} set {column} = :new || substr({column}, length(:old) + 1) "
                f"where substr({column} || '/', 1, length(:old) + 1) = :old || '/'"
            )
            connection.execute(change, {"old": old, "new": new})
