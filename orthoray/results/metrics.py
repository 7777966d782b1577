"""How tables and figures name a metric and round its values."""

from orthoray.output.records import JobRecord, ObjectiveRecord
from orthoray.readouts.metrics import STANDARD_METRICS, scale_of

PERCENTAGES = [name for name, metric in STANDARD_METRICS.items() if metric.scale == "percent"]
TREE_SCORES = "uuas", "bracket_f1"
"""The one score that sums up decoded trees, for trees of edges and for trees of phrases."""


def metric_titles(job: JobRecord) -> dict[str, str]:
    """Return the title of every metric that may have scores by sentence in a job."""
    titles = {name: metric.title for name, metric in STANDARD_METRICS.items()}
    for objective in job["objectives"].values():
        titles |= {name: metric["title"] for name, metric in objective["further_metrics"].items()}
    return titles


def axis_title(metric: str, title: str) -> str:
    if scale_of(metric) == "percent":
        return f"{title} (%)"
    return {"spearman": "Spearman's ρ", "dims": "Dimensions"}.get(metric, title)


def digits_of(metric: str) -> int:
    if metric == "dims":
        return 0
    return 1 if scale_of(metric) == "percent" else 3


def tested_metrics(objective: ObjectiveRecord) -> set[str]:
    """Return the metrics on which an objective's probes are compared, as far as they have them."""
    return {"spearman", *PERCENTAGES, objective["main_metric"], *objective["further_metrics"]}
