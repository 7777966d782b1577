"""The similarity of subspaces that were found apart, which similarity.csv holds."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from orthoray.results.analysis import Analysis, once
from orthoray.results.columns import Row
from orthoray.results.earlier_files import earlier_table

_VALUES = {"dims_a": int, "dims_b": int, "similarity": float, "chance": float}
_OF_EACH_SIDE = "objective", "layer", "trained_on"
_COLUMNS = [
    *("a", "b", *_VALUES, "compared", "model", "probe"),
    *(f"{key}_{side}" for key in _OF_EACH_SIDE for side in "ab"),
]
_CELL = ["model", "probe", "objectives", "objective", "trained_on", "layer"]


class _Partners(NamedTuple):
    """One kind of comparison. Each subspace has few partners, so that a large job stays quick."""

    differing: list[str]
    most: int


_PARTNERS = {
    "seeds": _Partners([], 1),
    "layers": _Partners(["layer"], 1),
    "treebanks": _Partners(["trained_on"], 8),
    "objectives": _Partners(["objectives", "objective"], 8),
}


@once
def similarities(analysis: Analysis) -> pd.DataFrame:
    return pd.DataFrame(_rows(analysis) if analysis.run.finished else [], columns=_COLUMNS)


def _rows(analysis: Analysis) -> Iterator[tuple[object, ...]]:
    from orthoray.evaluation.subspaces import similarity, subspace
    from orthoray.probes.probe import Probe

    @lru_cache(maxsize=32)
    def load(trial: str) -> Probe:
        return Probe.load(analysis.folder.trial_folder(trial))

    without_weights = set(analysis.run.without_weights)
    earlier = _earlier_values(analysis) if without_weights else {}
    models = list(analysis.models)
    pairs = sorted(_pairs(analysis), key=lambda p: (models.index(p[1]["model"]), p[1]["layer"]))
    for compared, a, b in pairs:
        names = f"{a['trial']}:{a['objective']}", f"{b['trial']}:{b['objective']}"
        if without_weights.isdisjoint([a["trial"], b["trial"]]):
            first = subspace(load(a["trial"]), a["objective"])
            second = subspace(load(b["trial"]), b["objective"])
            has_one_width = len(first) == len(second)  # A model's layers may differ in width.
            values = tuple(similarity(first, second)) if has_one_width else None
        else:
            values = earlier.get(names)
        if values is not None:
            sides = (side[key] for key in _OF_EACH_SIDE for side in (a, b))
            yield *names, *values, compared, a["model"], a["probe"], *sides


def _pairs(analysis: Analysis) -> Iterator[tuple[str, Row, Row]]:
    """Yield the first seed of each cell with its second seed, and with some other cells' first."""
    rows = analysis.plain(analysis.seeds[analysis.seeds["main"]])
    rows = rows.query("kind == 'orthogonal' and rotations == 'one'")
    rows = rows.drop_duplicates(["trial", "objective"]).sort_values(
        ["layer", "seed"], kind="stable"
    )
    first_seeds = rows.drop_duplicates(_CELL)
    candidates = {
        "seeds": rows,
        "layers": first_seeds,
        "treebanks": first_seeds[first_seeds["in_language"]],
        "objectives": first_seeds,
    }
    for compared, partners in _PARTNERS.items():
        shared = [key for key in _CELL if key not in partners.differing]
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in candidates[compared][["trial", *_CELL]].to_dict("records"):
            groups.setdefault(tuple(row[key] for key in shared), []).append(row)
        for alike in groups.values():
            for index, a in enumerate(alike[:1] if compared == "seeds" else alike):
                others = alike[index + 1 :][: partners.most]
                yield from ((compared, a, b) for b in others if a["trial"] != b["trial"])


def _earlier_values(analysis: Analysis) -> dict[tuple[Any, ...], tuple[Any, ...]]:
    """Return each pair's values as similarity.csv has them, for probes whose weights are gone."""
    rows = earlier_table(analysis.folder.path / "similarity.csv", ["a", "b", *_VALUES])
    try:
        rows = rows.astype(_VALUES)
    except ValueError:  # The file is damaged.
        return {}
    return {row[:2]: row[2:] for row in rows.itertuples(index=False, name=None)}
