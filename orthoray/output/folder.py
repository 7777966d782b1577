"""The output folder is the truth: all tables, figures and MLflow runs are made from it.

job.json                    the resolved job and its list of trials
trials/<trial>/             probe.safetensors, probe.json, scores.json
pairs/<trial>.json          UAS of a distance trial together with its separate depth trial
transfers/<name>.json       a trial's scores on a treebank that it has not seen
baselines/<name>.json       the scores of word order and the commonest label
unfinished/<trial>.json     why a trial failed, or where a search stopped it

Beside each JSON file of scores, a safetensors file of its name has them by sentence. Each of these
records is named by a hash, so a file of that name is orthoray's own even when it is damaged.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from filelock import FileLock, Timeout

from orthoray.output import sentence_files
from orthoray.output.derived import LEDGER, STAMP, DerivedFiles
from orthoray.output.identity import MARK, MARK_TYPES, folder_identity
from orthoray.output.migration import from_format_1
from orthoray.output.records import (
    JobRecord,
    ModelRecord,
    Rows,
    ScoresRecord,
    TreebankRecord,
    UnfinishedRecord,
)
from orthoray.output.sentence_files import BySplit
from orthoray.probes.card import is_card, read_card
from orthoray.probes.settings import Origin
from orthoray.support.documents import json_text, read_json
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath, file_digest, local_path
from orthoray.support.ownership import GuardedFolder, by_name, guarded_output
from orthoray.support.progress import say

if TYPE_CHECKING:
    from orthoray.probes.probe import Probe

FORMAT = 3
"""That of job.json. The other records have format 1, to which keys have only been added.

Format 2 has the same keys but a few, and its probes were trained on sentences that are also scored.
"""
_PROBE_FILES = ("probe.safetensors", "probe.json")
ARTIFACTS = "mlflow-artifacts"
_RECORD_FOLDERS = ("trials", "pairs", "unfinished", "transfers", "baselines")
_REPORT_FOLDERS = ("tables", "figures", ARTIFACTS)
_HIDDEN_FILES = (MARK, LEDGER, STAMP)
_WRITTEN = ["job.json", "*.csv", "report.html", "mlflow*"]
_WRITTEN += [*_RECORD_FOLDERS, *_REPORT_FOLDERS, *_HIDDEN_FILES]
_PAIR = {"depth_trial": str, "uas": dict[str, float]}
_TRANSFER = {"rows": Rows, "sentences": str}
_JOB = {
    "job": dict[str, Any],
    "model": ModelRecord,
    "treebank": TreebankRecord,
    "trials": dict[str, Any],
}
_SCORES = {key: kind for key, kind in ScoresRecord.__annotations__.items() if key != "treebanks"}


class OutputFolder:
    def __init__(self, path: AnyPath) -> None:
        self.path = local_path(path, "output folder").resolve()
        self.guarded = GuardedFolder(self.path, "pick another output folder")
        self._checked: dict[Path, tuple[tuple[int, int], str | None]] = {}

    def check_usable(self) -> None:
        """Refuse a place where results would vanish, or would overwrite somebody's files."""
        refuse_temporary(self.path, "--out")
        guarded_output(self.path)
        if not self._is_ours() and (taken := [p for n in _WRITTEN for p in self.path.glob(n)]):
            raise InputError(f"--out: {taken[0]} is not from orthoray; pick an empty folder")
        self.guarded.check(self.path / "job.json", by_name)
        for name in _RECORD_FOLDERS:
            self.guarded.check_folder(self.path / name)
        self.check_report_paths()

    def check_report_paths(self) -> None:
        """Raise InputError if a link or a user's file is where a report has to write."""
        for name in _HIDDEN_FILES:
            self.guarded.check(self.path / name, by_name)
        for name in _REPORT_FOLDERS:
            self.guarded.check_folder(self.path / name)
        DerivedFiles(self.guarded).check()

    def identity(self) -> str:
        return folder_identity(self.guarded)

    def _is_ours(self) -> bool:
        """Return whether a job has written here, which any one of its whole documents shows."""
        scores = (path.relative_to(self.path) for path in self.path.glob("trials/*/scores.json"))
        return bool(
            self._read(MARK, MARK_TYPES)
            or self._read("job.json", _JOB)
            or self._read(STAMP, {"files": list[str]})
            or any(self._read(str(name), _SCORES) for name in scores)
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's lock, or raise InputError if another run has it.

        The system lets go of the lock when its holder dies, however it dies.
        """
        lock = self.guarded.lock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"{self.path}: another orthoray is writing here; wait for it, or pick another --out"
            ) from None
        try:
            with self.report_lock():
                for name in ("", *_RECORD_FOLDERS, *_REPORT_FOLDERS):
                    self.guarded.remove_partial(self.path / name)
            yield
        finally:
            lock.release()

    def report_lock(self) -> FileLock:
        """Return the lock on the report's files.

        For what is derived from the trials. A report may be drawn while the job runs.
        """
        return self.guarded.lock(self.path / ".report.lock")

    def job(self) -> JobRecord:
        job = self._read("job.json", _JOB)
        try:
            if job is not None and job["format"] == 1:
                job = from_format_1(job)
        except (ValueError, KeyError, TypeError):  # A damaged one that has no checksum.
            job = None
        if job is None:
            raise InputError(
                f"{self.path}: has no readable job.json; name the --out folder of `orthoray run`, "
                "or run the job again"
            )
        return cast(JobRecord, job)

    def save_job(self, job: JobRecord) -> None:
        path = self.path / "job.json"
        is_new = not self._is_ours()
        self.path.mkdir(parents=True, exist_ok=True)
        self.identity()
        if is_new:
            DerivedFiles.start(self.guarded)
        if path.exists() and self._read("job.json", _JOB) is None:
            aside = self.guarded.set_aside(path, "damaged")
            say(f"{path} was damaged, and is made again. The old file is now {aside.name}.")
        self._write("job.json", {**job, "format": FORMAT})

    def has_trials(self) -> bool:
        """Return whether any trial has ended here, of this job or of another."""
        return (self.path / "trials").exists() or (self.path / "unfinished").exists()

    def trial_folder(self, trial: str) -> Path:
        return self.path / "trials" / trial

    def scores(self, trial: str) -> ScoresRecord | None:
        """Return a finished trial's scores, or None if a file of it is absent or damaged."""
        record = self._scores(f"trials/{trial}/scores", _SCORES)
        return record if record and self.has_probe(trial) else None

    def stored_scores(self, trial: str) -> ScoresRecord | None:
        """Return a trial's scores, whatever has become of its other files."""
        return cast(ScoresRecord | None, self._read(f"trials/{trial}/scores.json", _SCORES))

    def _scores(self, name: str, types: Mapping[str, object]) -> Any:
        """Return a record of scores, unless it or its file of sentences is absent or damaged."""
        record = self._read(f"{name}.json", types)
        return None if record and self.lacks_sentences(name, record) else record

    def lacks_sentences(self, name: str, record: Mapping[str, object]) -> bool:
        """Return whether a record had scores by sentence, which are now absent or damaged."""
        path = self.path / f"{name}.safetensors"
        return "sentences" in record and self._digest(path) != record["sentences"]

    def has_probe(self, trial: str) -> bool:
        """Return whether the trial's probe is whole, so that `Probe.load` opens it."""
        folder = self.trial_folder(trial)
        card = self._checked_once(
            folder / "probe.json", lambda _: (read_card(folder) or {}).get("sha256")
        )
        return card is not None and card == self._digest(folder / "probe.safetensors")

    def origin(self, trial: str) -> Origin | None:
        """Return what a trial's probe says that it was trained on, if its card is whole."""
        card = read_card(self.trial_folder(trial))
        return card["origin"] if card else None

    def save_origin(self, trial: str, origin: Origin) -> None:
        folder = self.trial_folder(trial)
        card = read_card(folder) | {"origin": origin}
        self.guarded.write(folder / "probe.json", json_text(card), is_card)

    def _digest(self, path: Path) -> str | None:
        return self._checked_once(path, file_digest)

    def _checked_once(self, path: Path, checksum: Callable[[Path], str | None]) -> str | None:
        """Return a file's checksum, which is worked out again only if the file has changed."""
        if not path.is_file():
            return None
        try:
            stamp = (stat := path.stat()).st_size, stat.st_ctime_ns
            if path not in self._checked or self._checked[path][0] != stamp:
                self._checked[path] = stamp, checksum(path)
        except FileNotFoundError:
            return None
        return self._checked[path][1]

    def sentences(self, name: str) -> BySplit:
        """Return the scores by sentence beside a record that was found whole, if it has any."""
        path = self.path / f"{name}.safetensors"
        return sentence_files.read(path) if path.is_file() else {}

    def save_trial(
        self, trial: str, probe: "Probe", scores: ScoresRecord, sentences: BySplit
    ) -> None:
        folder = self.trial_folder(trial)
        with self.guarded.scratch(folder) as scratch:
            probe.save(scratch)
            sizes = {name: (scratch / name).stat().st_size for name in _PROBE_FILES}
            self._write_scores(scratch / "scores", {"sizes": sizes, **scores}, sentences)
            self.guarded.move_folder_in(scratch, folder, "probe.safetensors", by_name)
        self._forget_unfinished(trial)

    def pair(self, distance_trial: str, depth_trial: str) -> dict[str, float] | None:
        """Return the UAS by split of these two trials together, if all their scores are whole."""
        record = self.stored_pair(distance_trial, depth_trial)
        if record is None or self.lacks_sentences(f"pairs/{distance_trial}", record):
            return None
        return record["uas"]

    def stored_pair(self, distance_trial: str, depth_trial: str) -> Any:
        record = self._read(f"pairs/{distance_trial}.json", _PAIR)
        return record if record and record["depth_trial"] == depth_trial else None

    def save_pair(self, distance_trial: str, depth_trial: str, sentences: BySplit) -> None:
        uas = {split: value for split, own in sentences.items() for value in own.values().values()}
        record = {"depth_trial": depth_trial, "uas": uas}
        self._write_scores(self.path / "pairs" / distance_trial, record, sentences)
        self._forget_unfinished(pair_name(distance_trial))

    def transfer(self, name: str) -> Rows | None:
        record = self._scores(f"transfers/{name}", _TRANSFER)
        return record["rows"] if record else None

    def stored_transfer(self, name: str) -> Any:
        return self._read(f"transfers/{name}.json", _TRANSFER)

    def save_transfer(self, name: str, rows: Rows, sentences: BySplit) -> None:
        self._write_scores(self.path / "transfers" / name, {"rows": rows}, sentences)
        self._forget_unfinished(name)

    def baseline(self, name: str) -> BySplit | None:
        whole = self._scores(f"baselines/{name}", {"sentences": str})
        return self.sentences(f"baselines/{name}") if whole else None

    def has_lost_baseline(self, name: str) -> bool:
        """Return whether baselines have been stored under this name, and are no longer whole."""
        return (self.path / f"baselines/{name}.json").exists() and self.baseline(name) is None

    def save_baseline(self, name: str, sentences: BySplit) -> None:
        self._write_scores(self.path / "baselines" / name, {}, sentences)

    def _unfinished(self, name: str) -> Any:
        return self._read(f"unfinished/{name}.json", {"status": str}) or {}

    def failure(self, name: str) -> str | None:
        """Return why a trial, a pair or a transfer failed, if it did."""
        cause: str | None = self._unfinished(name).get("cause")
        return cause

    def stops(self, trial: str) -> dict[str, list[tuple[float, float]]]:
        """Return the standings at which each search stopped the trial. Ranges may overlap."""
        record = self._unfinished(trial)
        last = (
            {record["search"]: record["standings"]}
            if {"search", "standings"} <= set(record)
            else {}
        )
        return dict(record.get("earlier_stops", {}) | last)

    def save_unfinished(self, name: str, record: UnfinishedRecord) -> None:
        earlier = {"earlier_stops": stops} if (stops := self.stops(name)) else {}
        self._write(f"unfinished/{name}.json", {**record, **earlier})

    def _forget_unfinished(self, name: str) -> None:
        self.guarded.remove(self.path / f"unfinished/{name}.json", by_name)

    def _read(self, name: str, types: Mapping[str, object]) -> Any:
        return read_json(self.path / name, FORMAT, types)

    def _write(self, name: str, record: Mapping[str, object]) -> None:
        self.guarded.write(self.path / name, json_text({"format": 1, **record}), by_name)

    def _write_scores(self, stem: Path, record: Mapping[str, object], sentences: BySplit) -> None:
        content = sentence_files.encode(sentences)
        self.guarded.write(stem.with_name(f"{stem.name}.safetensors"), content, by_name)
        checksum = hashlib.sha256(content).hexdigest()
        self._write(f"{stem.relative_to(self.path)}.json", {**record, "sentences": checksum})


def refuse_temporary(path: Path, option: str) -> None:
    """Raise InputError if the path lies in a Ray job's temporary folder.

    `ray job submit` runs in a copy of the working directory, and throws it away.
    """
    if {"runtime_resources", "working_dir_files"} <= set(path.parts):
        raise InputError(
            f"{option}: {path} is in the Ray job's temporary folder, which is thrown away; "
            f"give an absolute path on a lasting disk, such as /data/{path.name}"
        )


def pair_name(distance_trial: str) -> str:
    return f"pair-{distance_trial}"
