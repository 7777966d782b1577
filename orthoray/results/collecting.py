"""Gathering the records of an output folder's trials into tables."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from orthoray.output.folder import OutputFolder
from orthoray.output.records import JobRecord, Rows, StoredRows, StoredScores
from orthoray.output.score_files import pair_name
from orthoray.probes.settings import Overlap
from orthoray.results.cell_scores import CellScores, SentenceFile
from orthoray.results.columns import CELL, MEASURE, OVERLAP, RESULTS, TRIALS, Row, trial_columns
from orthoray.results.summaries import baseline_table, summarised


@dataclass(frozen=True)
class RunScores:
    """All that a folder holds of the job that ran there last."""

    folder: OutputFolder
    job: JobRecord
    results: pd.DataFrame
    summary: pd.DataFrame
    overlap: pd.DataFrame
    baselines: pd.DataFrame
    """These four are the rows of the CSV files of their names."""
    by_sentence: CellScores
    failed: dict[str, str]
    """The cause of each trial, pair or transfer that failed."""
    stopped: list[str]
    """The trials that a search stopped early. They enter no table."""
    without_weights: list[str]
    """The trials whose scores are in the tables, and whose probe has been deleted or damaged."""
    without_sentences: list[str]
    """The files of scores by sentence that have been deleted or damaged. Intervals need them."""
    notes: dict[str, int]
    """Each note that stored scores carry, with the number of trials that it applies to."""

    @property
    def finished(self) -> int:
        return int(self.results["trial"].nunique())

    @property
    def pending(self) -> int:
        ended = {*self.failed, *self.stopped, *self.results["trial"].unique()}
        return len(self.job["trials"].keys() - ended)


class _TreebankScores(NamedTuple):
    """Some of a trial's scores, all on one treebank."""

    treebank: str
    """This is empty for scores that belong to none, such as a shared probe's dimensions."""
    rows: Rows
    record: StoredRows
    stem: str
    treebank_index: int = 0


def treebanks_of(job: JobRecord) -> list[str]:
    return list(dict.fromkeys(dataset["treebank"] for dataset in job["datasets"]))


def collect_scores(folder: OutputFolder) -> RunScores:
    job = folder.job()
    treebanks = treebanks_of(job)
    columns = {name: trial_columns(name, trial, treebanks) for name, trial in job["trials"].items()}
    cells = CellScores(folder, job)
    values: list[tuple[object, ...]] = []
    overlaps: list[tuple[object, ...]] = []
    notes = Counter[str]()
    scored = []
    for name in job["trials"]:
        if (scores := folder.stored_scores(name)) is None:
            continue
        scored.append(name)
        parts = list(_scores_by_treebank(folder, job, name, scores, columns[name]["treebank"]))
        for part in parts:
            for objective, split, metric, value in part.rows:
                # A large job has millions of these strings, and only a few different ones.
                measure = map(sys.intern, (objective, split, metric))
                values.append((name, *measure, value, part.treebank))
            if part.treebank:
                _add_sentence_file(folder, cells, columns[name], part)
        notes.update({note for part in parts for note in part.record["notes"]})
        overlaps += [(name, *pair) for pair in _with_shares(scores["overlaps"])]

    trials = pd.DataFrame(columns.values(), columns=TRIALS)
    results = _results_table(trials, values)
    without_weights = [name for name in scored if not folder.has_probe(name)]
    failed = _failures(folder, job, whole=set(scored) - set(without_weights))
    return RunScores(
        folder=folder,
        job=job,
        results=results,
        summary=summarised(results, cells),
        overlap=_overlap_table(trials, overlaps),
        baselines=baseline_table(cells),
        by_sentence=cells,
        failed=failed,
        stopped=_stopped(folder, job, ended={*scored, *failed}),
        without_weights=without_weights,
        without_sentences=_lost_sentence_files(folder, job, cells),
        notes=dict(notes),
    )


def _scores_by_treebank(
    folder: OutputFolder, job: JobRecord, name: str, scores: StoredScores, treebank: str
) -> Iterator[_TreebankScores]:
    """Yield a trial's scores from its own record, from its pair and from its transfers."""
    trial = job["trials"][name]
    stem = f"trials/{name}/scores"
    yield _TreebankScores(treebank, scores["rows"], scores, stem)
    for index, rows in enumerate(scores.get("treebanks", ())):
        yield _TreebankScores(trial["trained_on"][index], rows, scores, stem, index)
    if name in job["pairs"] and (pair := folder.stored_pair(name, job["pairs"][name])):
        yield _TreebankScores(treebank, pair["rows"], pair, f"pairs/{name}")
    for target, transfer in trial["transfers"].items():
        if (record := folder.stored_transfer(transfer)) is not None:
            yield _TreebankScores(target, record["rows"], record, f"transfers/{transfer}")


def _add_sentence_file(
    folder: OutputFolder, cells: CellScores, trial: Row, part: _TreebankScores
) -> None:
    cell = trial | {"treebank": part.treebank}
    file = SentenceFile(
        trial=trial["trial"],
        stem=part.stem,
        treebank_index=part.treebank_index,
        was_stored=part.record["sentences"] is not None,
        is_lost=folder.lacks_sentences(part.stem, part.record),
    )
    cells.add(tuple(cell[column] for column in CELL), (trial["model"], part.treebank), file)


def _results_table(trials: pd.DataFrame, values: list[tuple[object, ...]]) -> pd.DataFrame:
    scores = pd.DataFrame(values, columns=["trial", *MEASURE, "value", "treebank"])
    scores = scores.astype({"value": float})
    return trials.drop(columns="treebank").merge(scores, on="trial")[RESULTS]


def _with_shares(pairs: list[Overlap]) -> Iterator[tuple[str, str, int, float]]:
    """Yield each pair of objectives, its shared dimensions, and their share of the smaller set."""
    selected = {
        pair["objective"]: pair["shared_dims"]
        for pair in pairs
        if pair["objective"] == pair["other"]
    }
    for pair in pairs:
        smaller = min(selected[pair["objective"]], selected[pair["other"]])
        share = pair["shared_dims"] / smaller if smaller else float("nan")
        yield pair["objective"], pair["other"], pair["shared_dims"], share


def _overlap_table(trials: pd.DataFrame, pairs: list[tuple[object, ...]]) -> pd.DataFrame:
    overlaps = pd.DataFrame(pairs, columns=["trial", "objective", "other", "shared_dims", "share"])
    return trials.merge(overlaps, on="trial")[OVERLAP]


def _failures(folder: OutputFolder, job: JobRecord, whole: set[str]) -> dict[str, str]:
    """Return the cause of each failure. A trial that lost its weights may have failed again."""
    names = [name for name in job["trials"] if name not in whole]
    names += map(pair_name, job["pairs"])
    for trial in job["trials"].values():
        names += trial["transfers"].values()
    return {name: cause for name in names if (cause := folder.failure(name)) is not None}


def _stopped(folder: OutputFolder, job: JobRecord, ended: set[str]) -> list[str]:
    searches = {search["name"] for search in job["searches"]}
    # The job wants these trained to the end, whatever a search makes of them.
    listed = {name for search in job["searches"] for name in search["also_listed"]}
    others = (name for name in job["trials"] if name not in ended and name not in listed)
    return [name for name in others if searches.intersection(folder.stops(name))]


def _lost_sentence_files(folder: OutputFolder, job: JobRecord, cells: CellScores) -> list[str]:
    stems = {file.stem for files in cells.files.values() for file in files if file.is_lost}
    keys = {dataset["baseline"] for dataset in job["datasets"]}
    stems |= {f"baselines/{key}" for key in keys if key and folder.has_lost_baseline(key)}
    return sorted(f"{stem}.safetensors" for stem in stems)
