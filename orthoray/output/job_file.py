"""An output folder's own job file, which runs the same job again, and the copies that it names.

job.yaml                the job; rerun.yaml if the user has a job.yaml of their own here
<name>-<hash>.py        a plugin, as it was when the job ran
inputs/<hash>/<name>    an input that lay in a Ray job's temporary folder

The job file's first line holds a checksum of the rest. So one that a user wrote, or has edited, is
known as theirs and stays.
"""

import glob
import re
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from orthoray.output.folder import OutputFolder
from orthoray.support.files import digest, file_digest
from orthoray.support.ownership import first_bytes, free_path, has_content, never

_MOST_BYTES = 20_000_000
"""No job is so long, even with its aliases spelt out."""
_NAME = re.compile(r"(job|rerun|rerun-[0-9]+)\.yaml")


class KeptFiles:
    """Copies a job's files into its output folder, each under a hash of its content."""

    def __init__(self, folder: OutputFolder) -> None:
        self.path = folder.path
        self._guarded = folder.guarded

    def keep_plugin(self, original: Path) -> Path:
        if original.is_relative_to(self.path):
            return original
        content = original.read_bytes()
        mark = f"-{file_digest(original)[:8]}"  # Another folder's copy has it already.
        wanted = self.path / f"{original.stem.removesuffix(mark)}{mark}.py"
        # A user may have edited an earlier copy, to run the job with that.
        for copy in sorted(self.path.glob(f"{glob.escape(wanted.stem)}*.py")):
            if self._guarded.owns(copy, lambda path: has_content(path, content)):
                return copy
        copy = free_path(wanted)
        self._guarded.write(copy, content, never)
        return copy

    def keep_input(self, original: Path) -> Path:
        content = _content_digest(original)
        wanted = self.path / "inputs" / digest([original.name, content])[:12]
        for folder in sorted(wanted.parent.glob(f"{wanted.name}*")):
            if _content_digest(folder / original.name) == content:
                return folder / original.name
        target = free_path(wanted)
        with self._guarded.scratch(target) as scratch:
            if original.is_dir():
                shutil.copytree(original, scratch / original.name)
            else:
                shutil.copyfile(original, scratch / original.name)
            self._guarded.move_folder_in(scratch, target, original.name, never)
        return target / original.name


def _content_digest(path: Path) -> str:
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return digest({str(file.relative_to(path)): file_digest(file) for file in files})


def save_job_file(folder: OutputFolder, job_text: str) -> Path:
    """Write the job under the first of its names that no user's file has, and return its path."""
    guarded = folder.guarded
    path = next(path for path in _paths(folder) if guarded.may_write(path, _is_unedited))
    guarded.write(path, f"{_first_line(job_text)}\n{job_text}", _is_unedited)
    for outdated in set(folder.path.glob("rerun*.yaml")) - {path}:
        if _NAME.fullmatch(outdated.name):
            guarded.remove(outdated, _is_unedited)
    return path


def stored_job_file(folder: OutputFolder) -> Path | None:
    """Return the job file that orthoray wrote into the folder, if it is there and unedited."""
    paths = (path for path in sorted(folder.path.glob("*.yaml")) if _NAME.fullmatch(path.name))
    return next((path for path in paths if folder.guarded.owns(path, _is_unedited)), None)


def _paths(folder: OutputFolder) -> Iterator[Path]:
    yield folder.path / "job.yaml"
    yield folder.path / "rerun.yaml"
    for number in count(2):
        yield folder.path / f"rerun-{number}.yaml"


def _first_line(job_text: str) -> str:
    return f"# Written by orthoray, to run this folder's job again. Checksum: {digest(job_text)}"


def _is_unedited(path: Path) -> bool:
    text = first_bytes(path, _MOST_BYTES).decode(errors="replace")
    first_line, _, job_text = text.partition("\n")
    return first_line == _first_line(job_text)
