"""How far the job of an output folder has come. This reads the folder, and changes nothing."""

from dataclasses import dataclass

from orthoray.output.folder import OutputFolder
from orthoray.output.progress import Progress, read_progress
from orthoray.output.score_files import pair_name
from orthoray.support.errors import InputError


@dataclass(frozen=True)
class JobStatus:
    """Each of a job's trials is done, has failed, was stopped by a search, or is left."""

    name: str
    done: list[str]
    failed: dict[str, str]
    """The cause of each failed trial. The next run tries these again."""
    stopped: list[str]
    left: int
    """This counts the running trials, and those that wait for a search's winner."""
    failed_scorings: dict[str, str]
    """The causes where a finished probe failed to be scored on a treebank or with another probe."""
    progress: Progress | None
    """It is None for a folder whose runs recorded none."""


def job_status(folder: OutputFolder) -> JobStatus:
    progress = read_progress(folder)
    if progress and progress.is_live and not (folder.path / "job.json").exists():
        raise InputError(f"{folder.path}: its run has not listed its trials yet; ask again soon")
    job = folder.job()
    running = set(progress.running if progress else ())
    searches = {search["name"] for search in job["searches"]}
    also_listed = {name for search in job["searches"] for name in search["also_listed"]}
    done = []
    failed = {}
    stopped = []
    for name in job["trials"]:
        if folder.scores(name) is not None:
            done.append(name)
        elif name in running:
            continue
        elif (cause := folder.failure(name)) is not None:
            failed[name] = cause
        elif searches.intersection(folder.stops(name)) and name not in also_listed:
            stopped.append(name)
    transfers = (name for trial in job["trials"].values() for name in trial["transfers"].values())
    scorings = (*map(pair_name, job["pairs"]), *transfers)
    return JobStatus(
        name=job["name"],
        done=done,
        failed=failed,
        stopped=stopped,
        left=len(job["trials"]) + job["later_trials"] - len(done) - len(failed) - len(stopped),
        failed_scorings={name: cause for name in scorings if (cause := folder.failure(name))},
        progress=progress,
    )
