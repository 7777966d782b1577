"""Where the user's environment sends MLflow runs, and what to say when they do not arrive."""

import os
from urllib.parse import urlsplit

from orthoray.support.credentials import masked_addresses

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_LAYOUT = 2
"""Raise this when the runs or the views change, so that existing folders are mirrored again."""


def tracking_server() -> str | None:
    """Return the address of the user's MLflow store, or None for the output folder's database."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_name() -> str | None:
    """Return the name that the user has chosen for the experiment, if any."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or None


def mirror_settings() -> list[object]:
    """Return all that decides what is mirrored where, apart from the results."""
    # A password could be guessed from a digest of it.
    return [_LAYOUT, masked_addresses(tracking_server() or ""), experiment_name()]


def advice() -> str:
    """Return what a user can do when MLflow could not be updated, as a clause."""
    server = tracking_server()
    if server is None:
        return "mend that"
    scheme = _scheme(server)
    if scheme in ("", "file"):
        return (
            "MLFLOW_TRACKING_URI names a folder, and MLflow no longer keeps runs in plain files. "
            "Unset it to use the output folder's database, or set it to sqlite:////PATH/mlflow.db"
        )
    if scheme == "databricks" and not (experiment_name() or "").startswith("/"):
        return "set MLFLOW_EXPERIMENT_NAME to a path in the workspace, such as /Users/YOU/probes"
    if scheme in _DATABASE_SCHEMES:
        return "check the database that MLFLOW_TRACKING_URI names"
    return "check the server that MLFLOW_TRACKING_URI names"


def directions(server: str, page: str) -> str:
    """Return a sentence on how to see the runs in a store that is not the output folder's."""
    address = masked_addresses(server).rstrip("/")
    scheme = _scheme(server)
    if scheme in ("http", "https"):
        return f"MLFLOW_TRACKING_URI is set, so the runs are at {address}{page}"
    if scheme in ("", "file", *_DATABASE_SCHEMES):
        return (
            f"MLFLOW_TRACKING_URI is set, so the runs are in {address}. Serve them with "
            f'`mlflow server --backend-store-uri "$MLFLOW_TRACKING_URI"`, and open '
            f"http://127.0.0.1:5000{page}"
        )
    return f"MLFLOW_TRACKING_URI is set, so the runs are among the experiments of {address}."


def _scheme(address: str) -> str:
    """Return the kind of store at an address, without a database's driver."""
    if address == "databricks":
        return address
    before, colon, _ = address.partition(":")
    return urlsplit(before + colon).scheme.partition("+")[0]
