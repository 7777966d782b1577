"""An output folder's trials as tables."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from orthoray.evaluation.intervals import intervals
from orthoray.output.derived import RESULT_FILES, DerivedFiles
from orthoray.output.folder import OutputFolder, pair_name
from orthoray.output.records import JobRecord, Rows, ScoresRecord, TrialRecord
from orthoray.probes.settings import Overlap, is_penalised
from orthoray.results.cells import CellScores, Part
from orthoray.structures.objective import LABEL, TREE_DISTANCE, readout_of
from orthoray.support.errors import InputError, unknown

_PROBE = "kind objectives solver layer lambda_o lambda_s norm penalty weights".split()
DATA = ["model", "treebank", "trained_on", "rotations", "adapted_on"]
CELL = [*_PROBE, *DATA]
"""Scores that agree in these columns differ only in their seed."""
MEASURE = ["objective", "split", "metric"]
_TRIAL = ["trial", *_PROBE[:4], "seed", *_PROBE[4:]]
_OVERLAP = ["objective", "other", "shared_dims", "share"]
_SPLITS = "dev", "test", "train"
_INTERVAL = ["ci_low", "ci_high", "sentences"]
_BASELINES = ["treebank", "split", "objective", "baseline", "metric", "value"]
_NAMES = dict.fromkeys(("model", "treebank", "a", "b", "trained_on_a", "trained_on_b"), str)


@dataclass(frozen=True)
class Results:
    """The finished trials of the job that ran last in a folder."""

    folder: Path
    job: JobRecord
    """The resolved job, as in job.json."""
    results: pd.DataFrame
    """One row per trial, treebank, objective, split and metric."""
    summary: pd.DataFrame
    """Over seeds: mean, sample standard deviation and n. Over sentences: a 95% interval."""
    overlap: pd.DataFrame
    failed: dict[str, str]
    """The cause, per failed trial, pair or transfer."""
    stopped: list[str]
    """Trials that a search stopped early. They enter no table."""
    baselines: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_BASELINES))
    by_sentence: CellScores | None = field(default=None, repr=False, compare=False)
    without_weights: list[str] = field(default_factory=list)
    """Trials whose scores are in the tables, and whose probe has been deleted or damaged."""
    without_sentences: list[str] = field(default_factory=list)
    """The files of scores by sentence that have been deleted or damaged. Intervals need them."""
    remnants: list[str] = field(default_factory=list)
    """Trials whose correlations are left out, because an earlier release took them over the few
    sentences that have 5 to 50 words."""

    @property
    def finished(self) -> int:
        return int(self.results["trial"].nunique())

    @property
    def pending(self) -> int:
        ended = {*self.failed, *self.stopped, *self.results["trial"].unique()}
        return len(self.job["trials"].keys() - ended)

    @property
    def comparisons(self) -> pd.DataFrame:
        """The paired tests, as the report has written them."""
        return self._written("comparisons")

    @property
    def similarity(self) -> pd.DataFrame:
        """The similarity of subspaces, as the report has written it."""
        return self._written("similarity")

    def _written(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        return pd.read_csv(path, dtype=_NAMES, keep_default_na=False, na_values="")

    def find(self, **columns: object) -> list[Path]:
        """Return the folders of the trials with these values in the columns of `results`.

        For example `find(model="bert", layer=7, objective="dep_distance")`. Random twins and
        adapted probes are left out, unless `weights` or `adapted_on` asks for them.
        """
        rows = self.results
        for name in columns.keys() - set(rows.columns):
            raise InputError(unknown("column", name, rows.columns))
        if "model" in columns and columns["model"] not in self.job["models"]:
            raise InputError(unknown("model", columns["model"], self.job["models"]))
        usual = {"weights": "pretrained", "adapted_on": 0}
        for name, value in (usual | columns).items():
            rows = rows[rows[name] == value]
        return [self.folder / "trials" / trial for trial in rows["trial"].unique()]

    def save(self) -> None:
        tables = {name: getattr(self, name.removesuffix(".csv")) for name in RESULT_FILES}
        contents = {name: table.to_csv(index=False) for name, table in tables.items()}
        DerivedFiles(OutputFolder(self.folder).guarded).write(contents)


def baseline_name(objective: str) -> str:
    return "commonest_label" if readout_of(objective) == LABEL else "word_order"


def _columns(name: str, trial: TrialRecord, treebanks: list[str]) -> dict[str, Any]:
    """Return a trial's columns. Its treebanks are written in the job's order."""
    numbers = dict(zip(trial["trained_on"], trial.get("rotations", ()), strict=False))
    trained = [own for own in treebanks if own in trial["trained_on"]]
    groups = {
        numbers.get(a): "+".join(b for b in trained if numbers.get(a) == numbers.get(b))
        for a in trained
    }
    rotations = "each" if len(groups) == len(trained) else "/".join(groups.values())
    values = {**trial} | {
        "trial": name,
        "objectives": "+".join(trial["objectives"]),
        "treebank": trial.get("adapted_to", trained[0] if len(trained) == 1 else ""),
        "trained_on": "+".join(trained),
        "rotations": rotations if numbers else "one",
        "adapted_on": trial.get("adapted_on", 0),
    }
    if not is_penalised(trial["kind"], trial["solver"]):
        values |= {"lambda_o": 0.0, "penalty": "none"}
    return {column: values[column] for column in (*_TRIAL, *DATA)}


def _scored(
    folder: OutputFolder, job: JobRecord, name: str, scores: ScoresRecord, own: str
) -> Iterator[tuple[str, Rows, Part | None]]:
    """Yield a trial's rows by treebank, with where their values by sentence are."""
    trial = job["trials"][name]

    def part(file: str, record: Mapping[str, object], index: int = 0) -> Part:
        return Part(name, file, index, folder.lacks_sentences(file, record))

    file = f"trials/{name}/scores"
    yield own, scores["rows"], part(file, scores) if own else None
    for index, rows in enumerate(scores.get("treebanks", ())):
        yield trial["trained_on"][index], rows, part(file, scores, index)
    if name in job["pairs"] and (pair := folder.stored_pair(name, job["pairs"][name])):
        uas = [(TREE_DISTANCE, split, "uas", value) for split, value in pair["uas"].items()]
        yield own, uas, part(f"pairs/{name}", pair)
    for treebank, transfer in trial.get("transfers", {}).items():
        if (record := folder.stored_transfer(transfer)) is not None:
            yield treebank, record["rows"], part(f"transfers/{transfer}", record)


def _overlaps(pairs: list[Overlap]) -> Iterator[tuple[str, str, int, float]]:
    """Yield each pair of objectives with its shared dimensions, and their share of the fewer."""
    dims = {
        own["objective"]: own["shared_dims"] for own in pairs if own["objective"] == own["other"]
    }
    for pair in pairs:
        objective, other, shared = pair["objective"], pair["other"], pair["shared_dims"]
        fewer = min(dims[objective], dims[other])
        yield objective, other, shared, shared / fewer if fewer else float("nan")


def collect(folder: OutputFolder) -> Results:
    job = folder.job()
    searches, cells = {search["name"] for search in job["searches"]}, CellScores(folder, job)
    treebanks = list(dict.fromkeys(dataset["treebank"] for dataset in job["datasets"]))
    trials, rows, overlaps, failed, stopped = [], [], [], {}, []
    without_weights = []
    for name, trial in job["trials"].items():
        trials.append(columns := _columns(name, trial, treebanks))
        if (scores := folder.stored_scores(name)) is not None:
            for treebank, own, part in _scored(folder, job, name, scores, columns["treebank"]):
                rows += [(name, *map(sys.intern, row[:3]), row[3], treebank) for row in own]
                if part is not None:
                    cell = columns | {"treebank": treebank}
                    cells.add(tuple(cell[key] for key in CELL), trial["model"], treebank, part)
            overlaps += [(name, *pair) for pair in _overlaps(scores["overlaps"])]
            if not folder.has_probe(name):
                without_weights.append(name)
                if (cause := folder.failure(name)) is not None:  # In training it again.
                    failed[name] = cause
        elif (cause := folder.failure(name)) is not None:
            failed[name] = cause
        elif searches.intersection(folder.stops(name)):
            stopped.append(name)
    transfers = (
        own for trial in job["trials"].values() for own in trial.get("transfers", {}).values()
    )
    for name in (*map(pair_name, job["pairs"]), *transfers):
        if (cause := folder.failure(name)) is not None:
            failed[name] = cause

    described = pd.DataFrame(trials, columns=[*_TRIAL, *DATA])
    values = pd.DataFrame(rows, columns=["trial", *MEASURE, "value", "treebank"])
    results = described.drop(columns="treebank").merge(values.astype({"value": float}), on="trial")
    results = results[[*_TRIAL, *MEASURE, "value", *DATA]]
    overlap = described.merge(pd.DataFrame(overlaps, columns=["trial", *_OVERLAP]), on="trial")
    overlap = overlap[[*_TRIAL, *_OVERLAP[:-1], *DATA, "share"]]
    are_remnants = _are_remnants(results, cells)
    remnants = list(results.loc[are_remnants, "trial"].unique())
    results = results[~are_remnants].reset_index(drop=True)
    summary, baselines = summarised(results, cells), _baselines(job, cells)
    return Results(
        folder.path,
        job,
        results,
        summary,
        overlap,
        failed,
        stopped,
        baselines,
        cells,
        without_weights,
        _without_sentences(folder, job, cells),
        remnants,
    )


def _are_remnants(results: pd.DataFrame, cells: CellScores) -> pd.Series:
    remnants = {
        (*cell, objective, split, metric)
        for cell in cells.parts
        for split in _SPLITS
        for objective, metric in cells.remnants(cell, split)
    }
    keys = zip(*(results[column].tolist() for column in CELL + MEASURE), strict=True)
    return pd.Series([key in remnants for key in keys] if remnants else False, results.index, bool)


def _without_sentences(folder: OutputFolder, job: JobRecord, cells: CellScores) -> list[str]:
    lost = [part.file for parts in cells.parts.values() for part in parts if part.is_lost]
    baselines = {dataset["baseline"] for dataset in job["datasets"] if "baseline" in dataset}
    lost += [f"baselines/{name}" for name in baselines if folder.has_lost_baseline(name)]
    return sorted({f"{file}.safetensors" for file in lost})


def summarised(results: pd.DataFrame, cells: CellScores) -> pd.DataFrame:
    """Return the statistics of each cell and measure, over its seeds and over its sentences."""
    by_measure = results.groupby(CELL + MEASURE, sort=False)["value"]
    summary = by_measure.agg(mean="mean", std="std", n="count").reset_index()
    by_key = {}
    for cell in cells.parts:
        for split in _SPLITS:
            if (scores := cells.of(cell, split)) is not None:
                ends, counts = intervals(scores).tolist(), scores.distinct_sentences()
                for (objective, metric), own, count in zip(
                    scores.measures, ends, counts, strict=True
                ):
                    by_key[*cell, objective, split, metric] = *own, count
    keys = zip(*(summary[column].tolist() for column in CELL + MEASURE), strict=True)
    found = pd.DataFrame([by_key.get(key, (None,) * 3) for key in keys], columns=_INTERVAL)
    summary[_INTERVAL] = found.astype({"ci_low": float, "ci_high": float, "sentences": "Int64"})
    return summary[[*_PROBE, *MEASURE, "mean", "std", "n", *DATA, *_INTERVAL]]


def _baselines(job: JobRecord, cells: CellScores) -> pd.DataFrame:
    """Return each treebank's baselines, on the sentences that all models have."""
    first, shared, rows = next(iter(job["models"])), cells.on_shared_sentences(), []
    for (model, treebank), dataset in cells.datasets.items():
        for split in dataset["splits"] if model == first else ():
            if (scores := shared.baseline(model, treebank, split)) is not None:
                if split == "train":
                    scores = scores.of_sentences(cells.shared(model, treebank, split))
                values = scores.values()
                rows += [
                    (treebank, split, o, baseline_name(o), m, v) for (o, m), v in values.items()
                ]
    return pd.DataFrame(rows, columns=_BASELINES)
