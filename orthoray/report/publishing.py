"""Bringing all that is derived from the trials up to date."""

import os

from orthoray import __version__
from orthoray.errors import first_line
from orthoray.files import digest, file_digest, read_json, write_json
from orthoray.output.folder import OutputFolder
from orthoray.output.results import collect
from orthoray.progress import say
from orthoray.report.analysis import Analysis
from orthoray.report.tables import all_tables

_STAMP = ".report.json"
_FORMAT = 1


def tracking_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def runs_page(folder: OutputFolder) -> str | None:
    """Where the MLflow UI shows the cells, or None if MLflow is not up to date."""
    return (read_json(folder.path / _STAMP, _FORMAT) or {}).get("runs_page")


def publish(folder: OutputFolder, force: bool = False) -> Analysis:
    """Write the CSV files, then the report, then MLflow, unless they show these results already."""
    folder.job()  # Say that this is no output folder before leaving a lock file in it.
    with folder.report_lock():
        results = collect(folder)
        results.save()
        analysis, server = Analysis(results), tracking_server()
        inputs = [file_digest(folder.path / name) for name in ("results.csv", "job.json")]
        state = digest(
            [__version__, str(folder.path), server, inputs, results.failed, results.stopped]
        )
        stamp = read_json(folder.path / _STAMP, _FORMAT) or {"files": []}
        needed = [*stamp["files"], *([] if server else ["mlflow.db"])]
        if (
            not force
            and stamp.get("state") == state
            and all((folder.path / n).exists() for n in needed)
        ):
            return analysis

        from orthoray.report.page import write_page

        tables = all_tables(analysis)
        files = write_page(analysis, tables)
        names = [path.relative_to(folder.path).as_posix() for path in files]
        for path in (p for place in ("tables", "figures") for p in folder.path.glob(f"{place}/*")):
            if f"{path.parent.name}/{path.name}" in set(stamp["files"]) - set(names):
                path.unlink()  # Ours and outdated; what a user put there stays.
        write_json(folder.path / _STAMP, {"format": _FORMAT, "files": names})
        try:
            from orthoray.report.tracking import Mirror

            mirror = Mirror(analysis, server)
            mirror.sync(tables, files)
        except Exception as error:  # MLflow is a copy; no fault of it may fail a run.
            mend = "reach the server" if server else "delete mlflow.db"
            say(
                f"MLflow was not updated ({first_line(error)[:300]}). The results are safe: "
                f"{mend}, then run `orthoray report {folder.path}`."
            )
        else:
            done = {"files": names, "state": state, "runs_page": mirror.runs_page()}
            write_json(folder.path / _STAMP, {"format": _FORMAT, **done})
    return analysis
