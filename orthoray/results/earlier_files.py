"""Reading the CSV files of an earlier report, for results that the folder no longer holds.

A user may have deleted trials or weights to save space, or a copy may have left files out. Nothing
else is ever read back from a derived file.
"""

from pathlib import Path

import pandas as pd

from orthoray.results.collecting import RunScores


def earlier_table(path: Path, columns: list[str]) -> pd.DataFrame:
    """Return columns of a CSV file, as text. There are no rows if it lacks any of the columns."""
    try:
        if path.is_file():
            table = pd.read_csv(
                path, usecols=columns, dtype=str, keep_default_na=False, na_values=""
            )
            return table[columns]
    except ValueError:  # It is damaged, or lacks a column.
        pass
    return pd.DataFrame(columns=columns)


def has_lost_results(run: RunScores) -> bool:
    """Return whether the CSV files show more of this job than its trials now give."""
    return _has_lost_scores(run) or _has_lost_intervals(run) or _has_lost_baselines(run)


def _has_lost_scores(run: RunScores) -> bool:
    shown = earlier_table(run.folder.path / "results.csv", ["trial"])["trial"].value_counts()
    shown = shown[shown.index.isin(run.job["trials"])]
    found = run.results["trial"].value_counts().reindex(shown.index, fill_value=0)
    return any(_lacks_a_record(run, trial) for trial in shown.index[found < shown])


def _lacks_a_record(run: RunScores, trial: str) -> bool:
    """Return whether the job asks for scores of the trial that the folder does not hold."""
    folder = run.folder
    transfers = run.job["trials"][trial]["transfers"].values()
    records = [folder.stored_scores(trial), *map(folder.stored_transfer, transfers)]
    if trial in run.job["pairs"]:
        records.append(folder.stored_pair(trial, run.job["pairs"][trial]))
    return None in records


def _has_lost_intervals(run: RunScores) -> bool:
    if not run.without_sentences:
        return False
    shown = earlier_table(run.folder.path / "summary.csv", ["ci_low"])
    return bool(shown["ci_low"].count() > run.summary["ci_low"].count())


def _has_lost_baselines(run: RunScores) -> bool:
    treebanks = {dataset["treebank"] for dataset in run.job["datasets"]}
    shown = earlier_table(run.folder.path / "baselines.csv", ["treebank"])
    return not treebanks & set(shown["treebank"]) <= set(run.baselines["treebank"])
