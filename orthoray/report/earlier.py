"""Keeping a report that shows results which the folder no longer holds.

A user may have deleted trials to save space, or a copy may have left files out. The report's files
are then the only record of those results, and looking at the folder must not destroy it.
"""

from orthoray.output.derived import DerivedFiles
from orthoray.output.folder import OutputFolder
from orthoray.support.files import digest, file_digest
from orthoray.support.ownership import never
from orthoray.support.progress import say


def keep_earlier_report(folder: OutputFolder) -> None:
    """Copy the report's files into a folder of their own, which nothing changes afterwards."""
    files = DerivedFiles(folder.guarded).present()
    name = digest([file_digest(path) for path in files])[:8]
    kept = folder.path / f"earlier-report-{name}"
    for path in files:
        folder.guarded.write(kept / path.relative_to(folder.path), path.read_bytes(), never)
    say(f"Some results of the last report are no longer in the folder. It is kept in {kept}.")
