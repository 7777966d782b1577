"""The MLflow runs that mirror a job: one for each cell, each of its seeds and each failure.

A cell is one probe at one layer, scored on one treebank, with all of its seeds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from orthoray.output.folder import OutputFolder
from orthoray.probes.card import read_card
from orthoray.results.analysis import Analysis
from orthoray.results.cell_scores import CellKey
from orthoray.results.columns import CELL
from orthoray.support.credentials import masked
from orthoray.support.files import digest

LEVEL = "orthoray.level"
"""The tag that says what a run stands for: a `cell`, a `seed`, a `failure` or the `report`."""
ORDER = "orthoray.order"
"""The tag that the table is sorted by. MLflow sorts parameters as text, with layer 10 before 2."""
CURVE_SUFFIX = ".curve"
OBJECTIVE_PREFIXES = {"mean": "", "std": "sd.", "dims": "dims.", "ci_low": "lo.", "ci_high": "hi."}
"""An objective's main score has short names too, because the UI cuts long names at their end."""
_STATISTICS = "mean", "std", "n", "ci_low", "ci_high", "sentences", "baseline"
_LONGEST_CAUSE = 2000

Curves = dict[str, list[tuple[int, float]]]
"""Each curve's steps and values, by the name of its metric."""


@dataclass(frozen=True)
class NewRun:
    key: str
    """Identifies the run among its folder's runs, from one mirroring to the next."""
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]
    status: str = "FINISHED"
    read_curves: Callable[[], Curves] = dict
    """Called only when the run is stored. A trial's curves never change."""

    @property
    def content_digest(self) -> str:
        return digest([self.name, self.params, self.metrics, self.tags, self.status])


@dataclass(frozen=True)
class CellRuns:
    """A cell's run, and the runs of its seeds, which become its children."""

    cell: NewRun
    seeds: list[NewRun]
    objectives: list[str]


@dataclass
class _CellScores:
    variant: str = ""
    statistics: dict[str, float] = field(default_factory=dict)
    main_scores: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """For each objective, the statistics of its main score, and its dimensions."""
    main_measure: str = ""
    seeds: dict[tuple[str, int], dict[str, float]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """The metrics of each trial, by its name and seed."""


def metric_name(objective: str, split: str, metric: str) -> str:
    return ".".join(part for part in (objective, split, metric) if part)


def cell_runs(analysis: Analysis) -> list[CellRuns]:
    """Return the runs of every cell, with the numbers that the CSV files have."""
    job = analysis.job
    folder = analysis.folder
    roles = {trial: "tried" for search in job["searches"] for trial in search["candidates"]}
    roles |= {search["winner"]: "winner" for search in job["searches"] if search["winner"]}
    found = []
    for key, scores in _scores_by_cell(analysis.as_stored()).items():
        trials = [trial for trial, _ in scores.seeds]
        record = job["trials"][trials[0]]
        objectives = list(record["objectives"])
        params = {column: str(value) for column, value in zip(CELL, key, strict=True)}
        params["revision"] = job["models"][record["model"]]["revision"]
        role = max((roles[trial] for trial in trials if trial in roles), default=None)
        cell = _cell_run(scores, objectives, params, role)
        seeds = list(_seed_runs(scores, params, folder))
        found.append(CellRuns(cell, seeds, objectives))
    return found


def failed_runs(analysis: Analysis) -> Iterator[NewRun]:
    """Yield a run for each trial, pair or transfer that failed, with its cause as a tag."""
    job = analysis.job
    for name, cause in analysis.run.failed.items():
        params = {}
        if record := job["trials"].get(name):
            params = {key: str(value) for key, value in record.items() if key in (*CELL, "seed")}
            params["objectives"] = "+".join(record["objectives"])
            params["trained_on"] = "+".join(record["trained_on"])
            params["revision"] = job["models"][record["model"]]["revision"]
            params.pop("rotations", None)  # The record's form is not that of the CSV files.
        tags = {LEVEL: "failure", ORDER: f"2 {name}", "cause": masked(cause)[:_LONGEST_CAUSE]}
        yield NewRun(f"failed {name}", name, params, {}, tags, "FAILED")


def _scores_by_cell(analysis: Analysis) -> dict[CellKey, _CellScores]:
    cells: dict[CellKey, _CellScores] = defaultdict(_CellScores)
    for key, row in _rows(analysis.summary, "variant", *_STATISTICS):
        name = metric_name(row["objective"], row["split"], row["metric"])
        cells[key].variant = row["variant"]
        cells[key].statistics |= {f"{name}.{k}": value for k, value in _statistics(row).items()}
    reported = analysis.reported(analysis.summary)
    for key, row in _rows(reported[reported["main"]], *_STATISTICS):
        cells[key].main_scores[row["objective"]] |= _statistics(row)
        cells[key].main_measure = f"{row['split']} {row['metric']}"
    for key, row in _rows(reported[reported["metric"] == "dims"], "mean"):
        cells[key].main_scores[row["objective"]]["dims"] = float(row["mean"])
    for key, row in _rows(analysis.seeds, "trial", "seed", "value"):
        name = metric_name(row["objective"], row["split"], row["metric"])
        cells[key].seeds[row["trial"], row["seed"]][name] = row["value"]
    return cells


def _rows(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[CellKey, dict[str, Any]]]:
    """Yield each row's cell, with its measure and these columns. `to_dict` is much slower."""
    names = ["objective", "split", "metric", *columns]
    keys = zip(*(frame[name].tolist() for name in CELL), strict=True)
    rows = zip(*(frame[name].tolist() for name in names), strict=True)
    for key, row in zip(keys, rows, strict=True):
        yield key, dict(zip(names, row, strict=True))


def _statistics(row: dict[str, Any]) -> dict[str, float]:
    return {name: float(row[name]) for name in _STATISTICS if pd.notna(row[name])}


def _cell_run(
    scores: _CellScores, objectives: list[str], params: dict[str, str], role: str | None
) -> NewRun:
    metrics = {"n": float(len(scores.seeds))} | scores.statistics
    for objective, statistics in scores.main_scores.items():
        for name, prefix in OBJECTIVE_PREFIXES.items():
            if name in statistics:
                metrics[prefix + objective] = statistics[name]
    tags = {LEVEL: "cell", ORDER: _sort_key(params)}
    if role is not None:
        tags["search"] = role
    if len(objectives) == 1:
        # All probes of one objective share these columns, so that the table has no gaps.
        statistics = scores.main_scores[objectives[0]]
        shown = statistics.keys() - {"n", "sentences"}
        metrics |= {name: float(f"{statistics[name]:.4g}") for name in sorted(shown)}
        tags["score"] = scores.main_measure
    subject = params["objectives"] if len(objectives) <= 2 else ""
    name = " ".join(filter(None, [scores.variant, subject, f"L{params['layer']}"]))
    return NewRun(digest(params), name, params, metrics, tags)


def _sort_key(params: dict[str, str]) -> str:
    """Return text that puts a probe's cells together, by rising layer and λ."""
    numeric = [key for key in ("layer", "train_sentences", "lambda_s", "lambda_o") if key in params]
    leading = ["model", "treebank", "objectives"]
    others = [key for key in CELL if key not in (*numeric, *leading)]
    names = [params[key] for key in (*leading, *others)]
    return " ".join(["1", *names, *(f"{float(params[key]):020.10f}" for key in numeric)])


def _seed_runs(
    scores: _CellScores, params: dict[str, str], folder: OutputFolder
) -> Iterator[NewRun]:
    is_home = params["treebank"] == params["trained_on"]
    for (trial, seed), metrics in scores.seeds.items():
        name = trial if is_home else f"{trial} on {params['treebank']}"
        tags = {LEVEL: "seed", ORDER: f"{_sort_key(params)} {seed:010d}"}
        curves = partial(_curves, folder, trial)
        yield NewRun(name, name, params | {"seed": str(seed)}, metrics, tags, read_curves=curves)


def _curves(folder: OutputFolder, trial: str) -> Curves:
    card = read_card(folder.trial_folder(trial))
    curves = dict(card["curves"]) if card else {}
    steps = [int(step) for step in curves.pop("step", ())]
    return {
        name + CURVE_SUFFIX: list(zip(steps, map(float, values), strict=False))
        for name, values in curves.items()
    }
