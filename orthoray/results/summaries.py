"""The statistics of each cell, over its seeds and over its sentences, and the baselines."""

import pandas as pd

from orthoray.evaluation.intervals import intervals
from orthoray.results.cell_scores import CellScores
from orthoray.results.columns import BASELINES, CELL, INTERVAL, MEASURE, SUMMARY

_SPLITS = "dev", "test", "train"


def summarised(results: pd.DataFrame, cells: CellScores) -> pd.DataFrame:
    """Return the rows of summary.csv, from those of results.csv."""
    by_measure = results.groupby(CELL + MEASURE, sort=False)["value"]
    summary = by_measure.agg(mean="mean", std="std", n="count").reset_index()
    found = _intervals(cells)
    keys = zip(*(summary[column].tolist() for column in CELL + MEASURE), strict=True)
    ends = pd.DataFrame([found.get(key, (None, None, None)) for key in keys], columns=INTERVAL)
    summary[INTERVAL] = ends.astype({"ci_low": float, "ci_high": float, "sentences": "Int64"})
    return summary[SUMMARY]


def _intervals(cells: CellScores) -> dict[tuple[object, ...], tuple[float, float, int]]:
    """Return each cell's and measure's interval, with the number of sentences behind it."""
    found = {}
    for cell in cells.files:
        for split in _SPLITS:
            if (scores := cells.of(cell, split)) is None:
                continue
            for (objective, metric), (low, high), count in zip(
                scores.measures,
                intervals(scores).tolist(),
                scores.distinct_sentences(),
                strict=True,
            ):
                found[*cell, objective, split, metric] = low, high, count
    return found


def baseline_table(cells: CellScores) -> pd.DataFrame:
    """Return the rows of baselines.csv, which are over the sentences that all models have."""
    shared = cells.on_shared_sentences()
    first_model, _ = next(iter(cells.datasets))
    rows = []
    for (model, treebank), dataset in cells.datasets.items():
        for split in dataset["splits"] if model == first_model else ():
            for baseline in shared.baselines((model, treebank), split):
                if split == "train":  # The shared view leaves the training split whole.
                    kept = cells.shared((model, treebank), split)
                    baseline = baseline._replace(scores=baseline.scores.of_sentences(kept))
                rows += [(treebank, split, *values) for values in baseline.values()]
    return pd.DataFrame(rows, columns=BASELINES)


def p_across_seeds(a: pd.Series, b: pd.Series) -> float:
    """Return p of Student's two-sided t-test, from each sample's mean, std and n. NaN if n is 1."""
    from scipy.stats import ttest_ind_from_stats

    if min(a["n"], b["n"]) < 2:
        return float("nan")
    if a["std"] == b["std"] == 0:
        return float(a["mean"] == b["mean"])
    return float(ttest_ind_from_stats(*a[["mean", "std", "n"]], *b[["mean", "std", "n"]]).pvalue)
