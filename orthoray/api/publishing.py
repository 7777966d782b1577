"""Bringing all that is derived from the trials up to date."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from orthoray import __version__
from orthoray.output.derived import RESULT_FILES, STAMP, DerivedFiles
from orthoray.output.folder import ARTIFACTS, OutputFolder
from orthoray.report.earlier import has_lost_results, keep_earlier_report
from orthoray.report.tables import all_tables
from orthoray.results.analysis import Analysis
from orthoray.results.results import Results, collect
from orthoray.support.credentials import masked_addresses
from orthoray.support.documents import json_text, read_json
from orthoray.support.errors import first_line
from orthoray.support.files import digest, file_digest
from orthoray.support.ownership import by_name
from orthoray.support.progress import say
from orthoray.tracking.settings import mlflow_settings

_FORMAT = 1


def tracking_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def runs_page(folder: OutputFolder) -> str | None:
    """Return where the MLflow UI shows the cells, or None if MLflow is not up to date."""
    page = _stamp(folder.path).get("runs_page")
    # It is appended to a host's name, and anything but a path would change that host.
    return page if isinstance(page, str) and page.startswith("/") else None


def publish(folder: OutputFolder, force: bool = False) -> Analysis:
    """Write the CSV files, then the report, then MLflow, unless they show these results already."""
    folder.job()  # Say that this is no output folder before leaving a lock file in it.
    with folder.report_lock():
        folder.check_report_paths()
        results = collect(folder)
        analysis = Analysis(results)
        if has_lost_results(folder, results):
            if not results.finished and not results.failed:
                say(f"{folder.path} no longer holds any trial, so its report stays as it is.")
                return analysis
            keep_earlier_report(folder)
        results.save()
        stamp = _stamp(folder.path)
        state = _state(results, folder.identity())
        stored = stamp.get("digests", {})
        found = _digests(folder.path, stamp["files"])
        changed = [name for name in stored if stored[name] != found.get(name)]
        if force or changed or not stored or stamp.get("state") != state:
            _draw(analysis, state, any(name.startswith(ARTIFACTS) for name in changed))
    return analysis


def _stamp(folder: Path) -> Any:
    return read_json(folder / STAMP, _FORMAT, {"files": list[str]}) or {"files": []}


def _save_stamp(folder: OutputFolder, stamp: dict[str, object]) -> None:
    folder.guarded.write(folder.path / STAMP, json_text({"format": _FORMAT, **stamp}), by_name)


def _digests(folder: Path, files: list[str]) -> dict[str, str]:
    """Return the digests of the report's files and of its copy in MLflow, as far as they exist."""
    paths = {name: folder / name for name in files}
    for path in (*folder.glob("mlflow*.db"), *folder.glob(f"{ARTIFACTS}/**/*")):
        paths[path.relative_to(folder).as_posix()] = path
    return {name: file_digest(path) for name, path in paths.items() if path.is_file()}


def _state(results: Results, identity: str) -> str:
    """Return a digest of all that the report and MLflow are made from."""
    inputs = [file_digest(results.folder / name) for name in (*RESULT_FILES, "job.json")]
    versions = [__version__, version("mlflow")]
    # A password could be guessed from a digest of it.
    locations = [str(results.folder), identity, masked_addresses(tracking_server() or "")]
    gaps = [results.failed, results.stopped, results.without_weights, results.without_sentences]
    return digest([versions, locations, inputs, gaps])


def _draw(analysis: Analysis, state: str, artifacts_changed: bool) -> None:
    from orthoray.report.page import write_page

    results = analysis.results
    folder = OutputFolder(results.folder)
    tables = all_tables(analysis)
    files = write_page(analysis, tables)
    derived = DerivedFiles(folder.guarded)
    if results.without_weights or results.without_sentences:
        # What cannot be drawn again stays as it was drawn.
        files += [path for path in derived.present() if path.parent != folder.path]
        files = list(dict.fromkeys(files))
    derived.remove_outdated(files)
    names = [path.relative_to(folder.path).as_posix() for path in files]
    _save_stamp(folder, {"files": names})
    try:
        with mlflow_settings():
            from orthoray.tracking.mirror import Mirror

            mirror = Mirror(analysis, tracking_server())
            mirror.sync(tables, files, artifacts_changed)
    except Exception as error:  # MLflow is a copy; no fault of it may fail a run.
        mend = "reach the server" if tracking_server() else "mend that"
        say(
            f"MLflow was not updated ({first_line(error)[:300]}). The results are safe: "
            f"{mend}, then run `orthoray report {folder.path}`."
        )
    else:
        digests = _digests(folder.path, names)
        done = {"state": state, "digests": digests, "runs_page": mirror.runs_page()}
        _save_stamp(folder, {"files": names, **done})
