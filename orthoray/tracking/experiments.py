"""Finding the MLflow experiment that mirrors an output folder, or making it."""

from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, create_engine, text

from orthoray.output.folder import ARTIFACTS
from orthoray.support.files import slug
from orthoray.support.progress import say

FOLDER = "orthoray.folder"
"""The tag that holds an output folder's identity, on its experiment and runs on a server."""
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_TAGS = {"orthoray": "mirror"} | _KIND
_ACTIVE_AND_DELETED = 3  # MLflow's ViewType.ALL.
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def server_experiment(client: Any, folder: Path, identity: str, name: str | None) -> str:
    """Return the ID of the server's experiment of this name, or else of the folder's identity."""
    if not identity.isalnum():  # It is read from a file, and goes into a query.
        raise ValueError("the folder's identity is damaged; delete its .orthoray file")
    if name is not None:
        return _named_experiment(client, name)
    query = f"tags.`{FOLDER}` = '{identity}'"
    if found := client.search_experiments(_ACTIVE_AND_DELETED, filter_string=query):
        return _restored(client, found[0])
    return str(client.create_experiment(_name(folder, identity), None, _TAGS | {FOLDER: identity}))


def _named_experiment(client: Any, name: str) -> str:
    """Return the ID of an experiment that other folders and people may use too."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return str(client.create_experiment(name, None, _KIND))
    if experiment.lifecycle_stage == "deleted":
        raise ValueError(
            f"the experiment {name!r} has been deleted; restore it, or set "
            "MLFLOW_EXPERIMENT_NAME to another"
        )
    return str(experiment.experiment_id)


def database_experiment(
    client: Any, uri: str, folder: Path, identity: str, name: str | None
) -> str:
    """Return the ID of the experiment in the folder's database, which travels with the folder.

    MLflow stores the paths of artifacts whole. If the folder has moved, they are changed to match,
    so that a user's runs in the experiment keep their artifacts.
    """
    artifacts = (folder / ARTIFACTS).as_uri()
    mirrors = client.search_experiments(
        _ACTIVE_AND_DELETED, filter_string="tags.orthoray = 'mirror'"
    )
    # Another folder may have used this database as its server.
    found = [mirror for mirror in mirrors if FOLDER not in mirror.tags and _is_local(mirror)]
    if found:
        experiment = min(found, key=lambda mirror: mirror.lifecycle_stage != "active")
        if experiment.artifact_location != artifacts:
            _move_artifacts(uri, experiment.artifact_location, artifacts)
        experiment_id = _restored(client, experiment)
    else:
        experiment_id = str(client.create_experiment(_name(folder, identity), artifacts, _TAGS))
    if name is not None:
        _rename(client, experiment_id, name)
    return experiment_id


def _rename(client: Any, experiment_id: str, name: str) -> None:
    namesake = client.get_experiment_by_name(name)
    if namesake is None:
        client.rename_experiment(experiment_id, name)
    elif namesake.experiment_id != experiment_id:
        say(
            f"MLFLOW_EXPERIMENT_NAME: the folder's database has another experiment named {name!r}, "
            "so the one with the results keeps its name."
        )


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
