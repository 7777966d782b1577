"""Keeping the results that an earlier report shows and the folder no longer holds.

A user may have deleted trials to save space, or a copy may have left files out. The report's files
are then the only record of those results, and looking at the folder must not destroy it.
"""

import pandas as pd

from orthoray.output.derived import DerivedFiles
from orthoray.output.folder import OutputFolder
from orthoray.output.records import JobRecord
from orthoray.results.results import Results
from orthoray.support.files import digest, file_digest
from orthoray.support.ownership import never
from orthoray.support.progress import say


def earlier_table(results: Results, name: str, columns: list[str]) -> pd.DataFrame:
    """Return columns of a CSV file, as text. There are no rows if it lacks any of the columns."""
    try:
        if (path := results.folder / name).is_file():
            return pd.read_csv(
                path, usecols=columns, dtype=str, keep_default_na=False, na_values=""
            )
    except ValueError:  # It is damaged, or an earlier release wrote it without these columns.
        pass
    return pd.DataFrame(columns=columns)


def _lacks_a_record(folder: OutputFolder, job: JobRecord, trial: str) -> bool:
    """Return whether the job asks for scores of the trial that the folder does not hold."""
    transfers = job["trials"][trial].get("transfers", {}).values()
    records = [folder.stored_scores(trial), *map(folder.stored_transfer, transfers)]
    if trial in job["pairs"]:
        records.append(folder.stored_pair(trial, job["pairs"][trial]))
    return None in records


def has_lost_results(folder: OutputFolder, results: Results) -> bool:
    """Return whether the CSV files show more of this job than its trials now give."""
    shown = earlier_table(results, "results.csv", ["trial"])["trial"].value_counts()
    shown = shown[shown.index.isin(results.job["trials"])]
    found = results.results["trial"].value_counts().reindex(shown.index, fill_value=0)
    if any(_lacks_a_record(folder, results.job, trial) for trial in shown.index[found < shown]):
        return True
    if results.without_sentences:
        intervals = earlier_table(results, "summary.csv", ["ci_low"])["ci_low"].count()
        if intervals > results.summary["ci_low"].count():
            return True
    treebanks = {dataset["treebank"] for dataset in results.job["datasets"]}
    had_baselines = set(earlier_table(results, "baselines.csv", ["treebank"])["treebank"])
    return not treebanks & had_baselines <= set(results.baselines["treebank"])


def keep_earlier_report(folder: OutputFolder) -> None:
    """Copy the report's files into a folder of their own, which nothing changes afterwards."""
    files = DerivedFiles(folder.guarded).present()
    name = digest([file_digest(path) for path in files])[:8]
    kept = folder.path / f"earlier-report-{name}"
    for path in files:
        folder.guarded.write(kept / path.relative_to(folder.path), path.read_bytes(), never)
    say(f"Some results of the last report are no longer in the folder. It is kept in {kept}.")
