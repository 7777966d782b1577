"""Serving an output folder's MLflow database, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

import psutil

from orthoray.api.publishing import publish, runs_page
from orthoray.output.folder import OutputFolder
from orthoray.support.credentials import masked
from orthoray.support.errors import InputError, RunError
from orthoray.support.ownership import by_name
from orthoray.support.progress import say
from orthoray.tracking.database import WorkingDatabase, database_of, uri_of
from orthoray.tracking.destination import directions, tracking_server
from orthoray.tracking.settings import mlflow_settings

_HOST = "127.0.0.1"
_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Several more processes, for features not used.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # Or the server fetches price lists from the web.
}


def _listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((_HOST, port)) == 0


def _database_to_serve(folder: OutputFolder) -> WorkingDatabase:
    with mlflow_settings():
        path = database_of(folder)
    folder.guarded.check(path, by_name)
    database = WorkingDatabase(folder, path)
    if database.is_copy:
        say(
            f"{folder.path} is on a file system without locks, so MLflow shows a copy of its "
            "database. What you change in MLflow is not kept."
        )
    return database


def _server_command(folder: OutputFolder, database: Path, port: int) -> list[str]:
    uploads = folder.path / "mlartifacts"  # For experiments that a user makes through the server.
    folder.guarded.check_folder(uploads)
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", uri_of(database)]
    return [*command, "--artifacts-destination", uploads.as_uri()]


def serve(folder: OutputFolder, port: int, browser: bool) -> None:
    """Print the address of the runs table, and serve it until interrupted."""
    publish(folder)
    if (page := runs_page(folder)) is None:
        raise RunError("MLflow does not hold these results; see the message above")
    if server := tracking_server():
        print(directions(server, page))
        return
    if _listening(port):
        raise InputError(f"--port: {port} is in use; pick another")
    database = _database_to_serve(folder)
    command = _server_command(folder, database.path, port)
    # The server imports modules from its working directory, so that is an empty one.
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, env=os.environ | _QUIET, cwd=empty, stdout=log, stderr=log
        )
        try:
            while process.poll() is None and not _listening(port):
                time.sleep(0.2)
            if process.poll() is None:
                print(f"MLflow (Ctrl-C stops it): http://{_HOST}:{port}{page}", flush=True)
                if browser:
                    webbrowser.open(f"http://{_HOST}:{port}{page}")
            process.wait()
            log.seek(0)
            raise RunError(f"the MLflow server stopped:\n{masked(log.read())[-2000:]}")
        except KeyboardInterrupt:
            return
        finally:
            with suppress(psutil.NoSuchProcess):
                head = psutil.Process(process.pid)
                for member in [*head.children(recursive=True), head]:
                    member.terminate()
            process.wait()
