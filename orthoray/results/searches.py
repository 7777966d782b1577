"""What a λ search adds to a comparison: one probe, whose λ is the winner's at each layer.

The values that it tried are no rivals of other probes. They have one seed each, and dev has already
decided among them.
"""

from collections.abc import Iterator
from typing import Any, Literal

import pandas as pd

from orthoray.output.records import JobRecord, SearchRecord
from orthoray.results.collecting import RunScores
from orthoray.results.columns import CELL

LAMBDAS = {"lambda_s": "λ_S", "lambda_o": "λ_O"}
_PROBE = [key for key in CELL if key not in ("treebank", "adapted_on")]
"""A winner's other seeds agree with it in these columns, and so do its scores on any treebank."""

_ProbeKey = tuple[Any, ...]


def searched_values(job: JobRecord, search: SearchRecord) -> dict[str, list[float]]:
    """Return the values of each λ that a search varies, lowest first."""
    trials = [dict[str, Any](job["trials"][name]) for name in search["candidates"]]
    values = {key: sorted({trial[key] for trial in trials}) for key in LAMBDAS}
    return {key: tried for key, tried in values.items() if len(tried) > 1}


def ends_of_range(job: JobRecord, search: SearchRecord) -> dict[str, Literal["lowest", "highest"]]:
    """Return each λ whose winning value lies at an end of the range that was searched."""
    if search["winner"] is None:
        return {}
    winner = dict[str, Any](job["trials"][search["winner"]])
    return {
        key: "lowest" if winner[key] == values[0] else "highest"
        for key, values in searched_values(job, search).items()
        if winner[key] in (values[0], values[-1])
    }


def _descriptions(job: JobRecord, search: SearchRecord) -> Iterator[str]:
    """Yield labels for a search's rule, each longer than the last."""
    ranges = searched_values(job, search)
    label = f"searched {' and '.join(LAMBDAS[key] for key in ranges)}"
    yield label
    label += f" for {search['goal']}"
    yield label
    if search["goal"] == "fewest_dims":
        label += f" within {search['tolerance']:g}"
    yield label
    spans = " and ".join(f"{values[0]:g} to {values[-1]:g}" for values in ranges.values())
    yield f"{label} among {len(search['candidates'])} values from {spans}"


def _labels(job: JobRecord) -> tuple[str, ...]:
    """Return each search's label, just long enough to tell the job's rules apart."""
    choices = list(zip(*(_descriptions(job, search) for search in job["searches"]), strict=True))
    rules = len(set(choices[-1]))
    return next(labels for labels in choices if len(set(labels)) == rules)


class SearchRoles:
    """Tells the cells that a search has only tried from those that it has chosen."""

    def __init__(self, run: RunScores) -> None:
        self._tried: set[_ProbeKey] = set()
        self._winners: dict[tuple[str, tuple[str, ...]], set[_ProbeKey]] = {}
        job = run.job
        if not job["searches"]:
            return
        trials = run.results.drop_duplicates("trial").set_index("trial")[_PROBE]
        probes = dict(zip(trials.index, trials.itertuples(index=False, name=None), strict=True))
        for search, label in zip(job["searches"], _labels(job), strict=True):
            only_tried = set(search["candidates"]).difference(search["also_listed"])
            self._tried |= {probes[trial] for trial in only_tried & probes.keys()}
            if search["winner"] in probes:
                rule = label, tuple(searched_values(job, search))
                self._winners.setdefault(rule, set()).add(probes[search["winner"]])

    def marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with the columns `only_tried`, `searched` and `search`.

        `searched` has the λs that a search has chosen, and `search` is a label.
        A winner's rows come once more, under the search's label and with 0 for each λ that it
        searched, so that they are one probe across layers and models.
        """
        rows = with_no_search(rows)
        if not self._tried and not self._winners:
            return rows
        keys = list(rows[_PROBE].itertuples(index=False, name=None))
        probes = pd.Series(keys, rows.index, object)
        chosen = []
        for (label, searched), winners in self._winners.items():
            won = rows[probes.isin(winners)].assign(**dict.fromkeys(searched, 0.0))
            chosen.append(won.assign(search=label, searched=[searched] * len(won)))
        only_tried = probes.isin(self._tried)
        rows = rows.assign(search=rows["search"].mask(only_tried, "tried"), only_tried=only_tried)
        return pd.concat([rows, *chosen], ignore_index=True)


def with_no_search(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as ordinary ones. Their λs are also kept, as in `trained_lambda_s`."""
    trained = {f"trained_{key}": rows[key] for key in LAMBDAS}
    searched = pd.Series([()] * len(rows), rows.index, object)
    return rows.assign(search="", only_tried=False, searched=searched, **trained)
