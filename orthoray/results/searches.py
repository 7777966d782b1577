"""What a λ search adds to a comparison: one probe, whose λ is the winner's at each layer.

The values that it tried are no rivals of other probes. They have one seed each, and dev has already
decided among them.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from orthoray.output.records import JobRecord, SearchRecord
from orthoray.results.results import CELL, Results

LAMBDAS = {"lambda_s": "λ_S", "lambda_o": "λ_O"}
TRIED = "tried"
_PROBE = [key for key in CELL if key not in ("treebank", "adapted_on")]
"""A winner's other seeds agree with it in these columns, and so do its scores on any treebank."""


def _ranges(job: JobRecord, search: SearchRecord) -> dict[str, list[Any]]:
    """Return the values of each λ that is searched, lowest first."""
    trials = [dict[str, Any](job["trials"][name]) for name in search["candidates"]]
    values = {key: sorted({trial[key] for trial in trials}) for key in LAMBDAS}
    return {key: own for key, own in values.items() if len(own) > 1}


def _descriptions(job: JobRecord, search: SearchRecord) -> Iterator[str]:
    """Yield names for a search's rule, each longer than the last."""
    ranges = _ranges(job, search)
    yield (name := f"searched {' and '.join(LAMBDAS[key] for key in ranges)}")
    yield (name := f"{name} for {search['goal']}")
    name += f" within {search['tolerance']:g}" * (search["goal"] == "fewest_dims")
    yield name
    spans = " and ".join(f"{own[0]:g} to {own[-1]:g}" for own in ranges.values())
    yield f"{name} among {len(search['candidates'])} values from {spans}"


def _names(job: JobRecord) -> list[str]:
    """Return each search's name, just long enough to tell the job's rules apart."""
    choices = list(zip(*(_descriptions(job, search) for search in job["searches"]), strict=True))
    return list(next(own for own in choices if len(set(own)) == len(set(choices[-1]))))


class SearchRoles:
    """Tells the cells that a search has only tried from those that it has chosen."""

    def __init__(self, results: Results) -> None:
        job, self._tried = results.job, set[tuple[Any, ...]]()
        self._winners: dict[tuple[str, tuple[str, ...]], set[tuple[Any, ...]]] = {}
        if not job["searches"]:
            return
        trials = results.results.drop_duplicates("trial").set_index("trial")[_PROBE]
        probes = dict(zip(trials.index, trials.itertuples(index=False, name=None), strict=True))
        for search, name in zip(job["searches"], _names(job), strict=True):
            only_tried = set(search["candidates"]).difference(search.get("also_listed", ()))
            self._tried |= {probes[trial] for trial in only_tried & probes.keys()}
            if search["winner"] in probes:
                rule = name, tuple(_ranges(job, search))
                self._winners.setdefault(rule, set()).add(probes[search["winner"]])
        # An earlier release did not record what is also listed. Only then has a loser two seeds.
        won = set().union(*self._winners.values())
        seeds = pd.Series(probes).value_counts()
        self._tried -= set(seeds.index[seeds > 1]) - won

    def marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with a column `search`, which is `TRIED` for candidates.

        A winner's rows come once more, under the search's name and with 0 as the λ that it
        searched, so that they are one probe across layers and models.
        """
        rows = with_no_search(rows)
        if not self._tried and not self._winners:
            return rows
        probes = pd.Series(
            list(rows[_PROBE].itertuples(index=False, name=None)), rows.index, object
        )
        chosen = [
            rows[probes.isin(winners)].assign(search=name, **dict.fromkeys(searched, 0.0))
            for (name, searched), winners in self._winners.items()
        ]
        rows = rows.assign(search=rows["search"].mask(probes.isin(self._tried), TRIED))
        return pd.concat([rows, *chosen], ignore_index=True)


def with_no_search(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as ordinary ones. Their λ values are kept under `trained_lambda_s` too."""
    return rows.assign(search="", **{f"trained_{key}": rows[key] for key in LAMBDAS})
