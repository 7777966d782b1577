"""The saved views that MLflow's UI opens on: their columns, their order and their charts.

A view is a JSON document in a tag of the experiment. Its keys are those that the UI itself saves
when a user shares a view.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from orthoray.tracking.runs import CURVE_SUFFIX, LEVEL, OBJECTIVE_PREFIXES, ORDER, CellRuns

View = dict[str, Any]
_Chart = dict[str, Any]
_MOST_CHARTS = 8
_MOST_OBJECTIVES = 12
"""A tag's length is limited, so further objectives of joint probes get no columns in the view."""
_PINNED = {"attributes.`Run Name`": 265, "runDateAndNestInfo": 42}
"""The widths of the columns that cannot be hidden. Of a run's date, only its status icon shows."""
_SECTION = "orthoray"


def cells_view(cells: Sequence[CellRuns], has_failures: bool, folder_filter: str) -> View:
    """Return the view with a row for each cell: its settings, then its scores."""
    # On a laptop's screen, about six columns fit beside the runs' names.
    widths = {_param("layer"): 68, _param("lambda_s"): 96}
    for name in ("lambda_o", "train_sentences"):
        if _varies(cells, name):
            widths[_param(name)] = _width(name)
    leading, trailing = _score_metrics(cells)
    widths |= {_metric(name): _width(name) for name in leading}
    if any("search" in runs.cell.tags for runs in cells):
        widths["tags.`search`"] = _width("search")
    widths |= {_param(name): 140 for name in ("model", "treebank") if _varies(cells, name)}
    widths |= {_metric(name): _width(name) for name in trailing}
    if any("score" in runs.cell.tags for runs in cells):
        widths["tags.`score`"] = 160
    if has_failures:
        widths["tags.`cause`"] = 500
    charts = list(islice(_score_charts(cells), _MOST_CHARTS))
    return _view(f"tags.`{LEVEL}` != 'seed'{folder_filter}", widths, charts, "Scores")


def seeds_view(folder_filter: str) -> View:
    """Return the view with a row for each trial, whose charts are the training curves."""
    widths = {_param(name): 100 for name in ("layer", "lambda_s", "seed")}
    line = {"type": "LINE", "xAxisKey": "step", "lineSmoothness": 0}
    charts = [line | {"metricKey": name + CURVE_SUFFIX} for name in ("dev_loss", "train_loss")]
    return _view(f"tags.`{LEVEL}` = 'seed'{folder_filter}", widths, charts, "Training curves")


def _view(search: str, widths: dict[str, int], charts: list[_Chart], section: str) -> View:
    common = {"metricSectionId": _SECTION, "runsCountToCompare": 100, "deleted": False}
    # The UI adds a chart for each of the hundreds of metrics, and this pattern hides those.
    keys = {chart["xaxis"]["key"] if "xaxis" in chart else chart["metricKey"] for chart in charts}
    return {
        "searchFilter": search,
        "orderByKey": f"tags.`{ORDER}`",
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [*_PINNED, *widths],
        "columnWidths": _PINNED | widths,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [
            {"uuid": _SECTION, "name": section, "display": True, "isReordered": True, "columns": 2}
        ],
        "compareRunCharts": [
            chart | common | {"uuid": f"{_SECTION}-{number}"} for number, chart in enumerate(charts)
        ],
        "isAccordionReordered": True,
        "chartsSearchFilter": f"^({'|'.join(map(re.escape, sorted(keys)))})$",
    }


def _score_metrics(cells: Sequence[CellRuns]) -> tuple[list[str], list[str]]:
    """Return the metrics to show first, and the others. A joint probe has some per objective."""
    joint = [name for runs in cells if len(runs.objectives) > 1 for name in runs.objectives]
    joint = list(dict.fromkeys(joint))[:_MOST_OBJECTIVES]
    has_single = any(len(runs.objectives) == 1 for runs in cells)
    leading = ["mean", "std", "n", "dims"] if has_single else ["n"]
    trailing = ["ci_low", "ci_high", "baseline"] if has_single else []
    leading += [OBJECTIVE_PREFIXES[key] + name for name in joint for key in ("mean", "std", "dims")]
    trailing += [OBJECTIVE_PREFIXES[key] + name for name in joint for key in ("ci_low", "ci_high")]
    return leading, trailing


def _width(name: str) -> int:
    """Return a column's width in pixels, with room for its name and for four digits."""
    return {"n": 48, "dims": 70, "std": 98}.get(name, max(78, 32 + 7 * len(name)))


def _score_charts(cells: Sequence[CellRuns]) -> Iterator[_Chart]:
    """Yield, for each objective, the charts of the settings that its cells differ in."""
    for objective in dict.fromkeys(name for runs in cells for name in runs.objectives):
        its_cells = [runs for runs in cells if objective in runs.objectives]
        metrics = [objective, OBJECTIVE_PREFIXES["dims"] + objective]
        charts = []
        for param in ("layer", "train_sentences"):
            if _varies(its_cells, param):
                charts.append(_scatter(param, objective))
        if _varies(its_cells, "lambda_s"):
            charts += [_scatter("lambda_s", metric) for metric in metrics]
        yield from charts or [{"type": "BAR", "metricKey": metric} for metric in metrics]


def _scatter(param: str, metric: str) -> _Chart:
    return {
        "type": "SCATTER",
        "xaxis": {"key": param, "type": "PARAM"},
        "yaxis": {"key": metric, "type": "METRIC"},
        "metricKey": metric,  # The UI adds no bar chart for a metric that a chart names here.
    }


def _varies(cells: Sequence[CellRuns], param: str) -> bool:
    return len({runs.cell.params.get(param) for runs in cells}) > 1


def _param(name: str) -> str:
    return f"params.`{name}`"


def _metric(name: str) -> str:
    return f"metrics.`{name}`"
