"""The committed summaries: cutting one from an output folder, and reading it back."""

from pathlib import Path

import numpy as np
import pandas as pd

from orthoray.job.presets import preset_of
from orthoray.output.folder import OutputFolder
from orthoray.results.analysis import Analysis
from orthoray.results.results import collect
from orthoray.structures.objective import Objective, readout_of

HERE = Path(__file__).parents[2] / "docs/reproduction"
CELL = ["preset", "solver", "layer", "lambda_s", "norm"]
_METRICS = {
    "table1": ["spearman", "dims"],
    "layers": ["spearman", "dims"],
    "sparsity": ["spearman", "dims", "spearman_drop25", "spearman_drop33", "spearman_drop50"],
    "parsing": ["uuas", "uas"],
    "memorisation": ["spearman", "dims"],
    "norms": ["spearman", "pearson", "kendall"],
}
JOBS = tuple(_METRICS)
_SIDES = "objective", "other"


class NotRunError(LookupError):
    """A table or a claim needs a job that has no summary."""


def summarise(folder: Path) -> None:
    results = collect(OutputFolder(folder))
    job = results.job["name"]
    if job not in _METRICS:
        raise SystemExit(f"{folder}: ran {job}.yaml, and the page shows {', '.join(JOBS)}")
    if results.pending or results.failed:
        raise SystemExit(f"{folder}: has unfinished trials; run its job again")
    rows = Analysis(results).reported(results.summary)
    rows = rows[rows["metric"].isin([*_METRICS[job], "train_seconds"])]
    presets = map(preset_of, rows["kind"], rows["objectives"].str.split("+"))
    rows = rows.assign(preset=list(presets))[[*CELL, "objective", "metric", "mean", "std", "n"]]
    rows.round(4).to_csv(HERE / f"summaries/{job}.csv", index=False)
    if job == "layers":
        pairs = results.overlap.query("objective <= other").groupby(["layer", "objective", "other"])
        pairs["shared_dims"].mean().round(1).to_csv(HERE / "summaries/overlap.csv")


def summary(job: str) -> pd.DataFrame:
    path = HERE / f"summaries/{job}.csv"
    if not path.exists():
        raise NotRunError(job)
    return pd.read_csv(path)


def beside_published(job: str, table: str) -> pd.DataFrame:
    """The published table's cells that the job has, with `published` and `difference`."""
    published = pd.read_csv(HERE / "published.csv").query("table == @table")
    rows = published.dropna(axis="columns").merge(summary(job)).astype({"layer": int})
    return rows.assign(difference=rows["mean"] - rows["published"])


def selectivities(column: str = "mean") -> pd.DataFrame:
    """Return Table 1's objectives less the control with the same readout, by preset.

    `column` is "mean" for orthoray's scores, and "published" for the paper's.
    """
    rows = beside_published("table1", "table1").replace({"preset": {"C": "C/D", "D": "C/D"}})
    scores = rows.pivot(index="objective", columns="preset", values=column)
    real = scores[~scores.index.str.startswith("rnd_")]
    controls = [Objective("rnd", readout_of(name)).name for name in real.index]
    return real - scores.loc[controls].to_numpy()


def overlaps() -> pd.DataFrame:
    """Per layer and ordered pair of objectives: `shared_dims`, and `published` where it is.

    `share` is the part of the smaller set that is shared.
    """
    ours = summary("overlap")
    swapped = ours.rename(columns={"objective": "other", "other": "objective"})
    both = pd.concat([ours, swapped]).drop_duplicates()
    dims = both.query("objective == other").set_index(["layer", "objective"])["shared_dims"]
    sizes = [dims[list(zip(both["layer"], both[side], strict=True))] for side in _SIDES]
    both["share"] = both["shared_dims"] / np.minimum(*(own.to_numpy() for own in sizes))
    return both.merge(pd.read_csv(HERE / "published_overlap.csv"), how="left")
