"""The similarity of subspaces that were found apart, for similarity.csv and its figures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd

from orthoray.output.folder import OutputFolder
from orthoray.report.earlier import earlier_table
from orthoray.report.plotting import (
    MOST_PANELS,
    Plot,
    add_legend,
    heat_map,
    in_legend,
    new_panels,
    style_of,
)
from orthoray.results.analysis import Analysis, Row, joined, once, shortened

_IDENTITY = ["model", "probe", "objectives", "objective", "trained_on", "layer", "seed"]
_PARTNERS = {
    "seeds": (["seed"], 1),
    "layers": (["layer"], 1),
    "treebanks": (["trained_on"], 8),
    "objectives": (["objectives", "objective"], 8),
}
"""What two probes differ in, and with how many that follow it each is compared."""
_SIDES = [f"{key}_{side}" for key in ("objective", "layer", "trained_on") for side in "ab"]
_COLUMNS = [
    "a",
    "b",
    "dims_a",
    "dims_b",
    "similarity",
    "chance",
    "compared",
    "model",
    "probe",
    *_SIDES,
]
_MOST_MAPS = 4


def _pairs(analysis: Analysis) -> Iterator[tuple[str, Row, Row]]:
    """Yield a bounded number of partners for the first seed of each cell."""
    rows = analysis.plain(analysis.seeds[analysis.seeds["main"]])
    rows = rows.query("kind == 'orthogonal' and rotations == 'one'").drop_duplicates(
        ["trial", "objective"]
    )
    rows = rows.sort_values(["layer", "seed"], kind="stable")
    for compared, (differing, most) in _PARTNERS.items():
        own = rows if compared == "seeds" else rows.drop_duplicates(_IDENTITY[:-1])
        own = own[own["trained_on"] == own["treebank"]] if compared == "treebanks" else own
        shared = [key for key in _IDENTITY[:-1] if key not in differing]
        groups: dict[tuple[Any, ...], list[Row]] = {}
        for row in own[["trial", *_IDENTITY]].to_dict("records"):
            groups.setdefault(tuple(row[key] for key in shared), []).append(row)
        for alike in groups.values():
            for place, a in enumerate(alike[: 1 if compared == "seeds" else None]):
                others = alike[place + 1 :][:most]
                yield from ((compared, a, b) for b in others if a["trial"] != b["trial"])


@once
def similarities(analysis: Analysis) -> pd.DataFrame:
    return pd.DataFrame(_rows(analysis) if analysis.results.finished else [], columns=_COLUMNS)


def _rows(analysis: Analysis) -> Iterator[tuple[object, ...]]:
    from orthoray.evaluation.subspaces import similarity, subspace
    from orthoray.probes.probe import Probe

    folder, models = OutputFolder(analysis.results.folder), list(analysis.models)
    load = lru_cache(maxsize=32)(lambda trial: Probe.load(folder.trial_folder(trial)))
    without_weights = set(analysis.results.without_weights)
    earlier = _earlier_values(analysis) if without_weights else {}
    for compared, *sides in sorted(
        _pairs(analysis), key=lambda p: (models.index(p[1]["model"]), p[1]["layer"])
    ):
        names = tuple(f"{side['trial']}:{side['objective']}" for side in sides)
        if without_weights.isdisjoint(side["trial"] for side in sides):
            a, b = (subspace(load(side["trial"]), side["objective"]) for side in sides)
            # A model's layers may differ in width.
            values = tuple(similarity(a, b)) if len(a) == len(b) else None
        else:
            values = earlier.get(names)
        if values is not None:
            origins = (side[key] for key in ("objective", "layer", "trained_on") for side in sides)
            yield *names, *values, compared, sides[0]["model"], sides[0]["probe"], *origins


def _earlier_values(analysis: Analysis) -> dict[tuple[Any, ...], tuple[Any, ...]]:
    """Return each pair's values as similarity.csv has them, for probes whose weights are gone."""
    columns = _COLUMNS[: _COLUMNS.index("compared")]
    rows = earlier_table(analysis.results, "similarity.csv", columns)[columns]
    with suppress(ValueError):  # The file is damaged.
        types = {"dims_a": int, "dims_b": int, "similarity": float, "chance": float}
        return {row[:2]: row[2:] for row in rows.astype(types).itertuples(index=False, name=None)}
    return {}


def similarity_figures(analysis: Analysis) -> Iterator[Plot]:
    rows = similarities(analysis).dropna(subset="similarity")
    yield from _across_layers(analysis, rows)
    maps = [
        (compared, key, own)
        for compared, key, fixed in (
            ("objectives", "objective", "trained_on_a"),
            ("treebanks", "trained_on", "objective_a"),
        )
        for _, own in rows[rows["compared"].isin([compared, "seeds"])].groupby(
            ["model", "probe", fixed], sort=False
        )
        if (own["compared"] == compared).any()
    ]
    for number, (compared, key, own) in enumerate(maps[:_MOST_MAPS], 1):
        plot = _map(analysis, f"similarity_{number}", compared, key, own)
        yield replace(plot, caption=plot.caption + shortened(_MOST_MAPS, len(maps), "such maps"))


def _map(analysis: Analysis, name: str, compared: str, key: str, rows: pd.DataFrame) -> Plot:
    """Return a heat map at the layer where the first of its probes is best."""
    across = rows[rows["compared"] == compared]
    first, best = across.iloc[0], analysis.best
    same = {
        "model": "model",
        "probe": "probe",
        "objective": "objective_a",
        "trained_on": "trained_on_a",
    }
    layers = best.loc[
        (best[list(same)] == first[list(same.values())].to_numpy()).all(axis=1), "layer"
    ]
    layer = next((own for own in layers if own in set(across["layer_a"])), first["layer_a"])
    rows, sides = rows[rows["layer_a"] == layer], [f"{key}_a", f"{key}_b"]
    names = list(pd.unique(across[sides].to_numpy().ravel()))
    values = rows.pivot_table("similarity", *sides).reindex(index=names, columns=names)
    figure = heat_map(values.fillna(values.T), "Similarity", 2, limits=(0, 1))
    chance = rows.loc[rows["compared"] == compared, "chance"]
    subject = first["objective_a"] if key == "trained_on" else first["trained_on_a"]
    place = analysis.place(first["model"], subject)
    caption = (
        f"{joined(analysis.models[first['model']], subject, first['probe'])}, layer {layer}. "
        "The mean squared cosine of the "
        f"principal angles; chance is {chance.min():.2f} to {chance.max():.2f}. The diagonal "
        "has two seeds of one probe, where the job has two."
    )
    return Plot(name, joined(f"Similarity across {compared}", place), caption, figure)


def _across_layers(analysis: Analysis, rows: pd.DataFrame) -> Iterator[Plot]:
    keys = ["model", "probe", "trained_on_a", "objective_a"]
    groups = [
        own for _, own in rows.groupby(keys, sort=False) if (own["compared"] == "layers").any()
    ]
    left_out = shortened(MOST_PANELS // 2, len(groups), "panels")
    if not (groups := groups[: MOST_PANELS // 2]):
        return
    titles = [
        joined(analysis.models[model], treebank * (len(analysis.treebanks) > 1), objective, probe)
        for model, probe, treebank, objective in (own.iloc[0][keys] for own in groups)
    ]
    figure, panels = new_panels(titles, "Layer", "Similarity", 2)
    for own, panel in zip(groups, panels, strict=True):
        layers, seeds = own.query("compared == 'layers'"), own.query("compared == 'seeds'")
        between = (layers["layer_a"] + layers["layer_b"]) / 2
        panel.plot(between, layers["similarity"], **in_legend("neighbouring layers"), **style_of(0))
        if not seeds.empty:
            panel.plot(
                seeds["layer_a"], seeds["similarity"], **in_legend("two seeds"), **style_of(1)
            )
        panel.plot(
            between,
            layers["chance"],
            color="0.35",
            linestyle=":",
            marker="_",
            **in_legend("chance"),
        )
        panel.set_ylim(0, 1.05)
    add_legend(figure)
    caption = "The mean squared cosine of the principal angles. similarity.csv has all probes."
    yield Plot("similarity_layers", "Similarity across layers", caption + left_out, figure)
