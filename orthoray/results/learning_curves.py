"""Scores by the number of training sentences, and how many a random twin needs to keep up."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from orthoray.results.analysis import Analysis, once
from orthoray.results.columns import Row
from orthoray.results.variants import VARIANT

_CURVE = [column for column in VARIANT if column not in ("train_sentences", "weights")]
"""A model's curve and its twin's agree in these columns."""


@once
def learning_curves(analysis: Analysis) -> pd.DataFrame:
    """Return the best layer's rows of every probe that was also trained on samples, and its twin's.

    The new column `size` counts the scored treebank's training sentences, also if all were used.
    """
    rows = analysis.untried(analysis.summary)
    rows = rows[rows["tested"] & ~rows["unseen"]]
    sampled = rows.loc[rows["train_sentences"] > 0, _CURVE].drop_duplicates()
    rows = _at_common_layers(rows.merge(sampled))
    rows = analysis.in_objective_order(analysis.at_best_layer(rows, among=rows))
    sizes = [_size(analysis, row) for row in rows.to_dict("records")]
    return rows.assign(size=pd.Series(sizes, rows.index, int))


def _at_common_layers(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each curve's rows at the layers that all of its sizes have, if there are any.

    Otherwise a size that was probed at more layers would gain or lose by that alone.
    """
    curve = [*_CURVE, "weights", "objective"]
    sizes = rows.groupby(curve)["train_sentences"].transform("nunique")
    sizes_at_layer = rows.groupby([*curve, "layer"])["train_sentences"].transform("nunique")
    rows = rows.assign(is_common=sizes_at_layer == sizes)
    has_common = rows.groupby(curve)["is_common"].transform("any").astype(bool)
    return rows[rows["is_common"] | ~has_common].drop(columns="is_common")


def _size(analysis: Analysis, row: Row) -> int:
    dataset = analysis.cells.datasets[row["model"], row["treebank"]]
    return int(row["train_sentences"] or dataset["splits"]["train"]["sentences"])


class CurveWithTwin(NamedTuple):
    """One measure's rows for a model and for its twin, each from the fewest sentences up."""

    model: list[Row]
    twin: list[Row]

    def twin_matching(self, point: Row) -> Row | None:
        """Return the twin's smallest sample whose score reaches that of a point of the model's."""
        return next((row for row in self.twin if row["mean"] >= point["mean"]), None)


def curves_with_twins(analysis: Analysis) -> Iterator[CurveWithTwin]:
    """Yield each curve of an objective's headline metric. Its twin's may have no points."""
    rows = analysis.headline(learning_curves(analysis))
    rows = rows[~rows["objective"].isin(analysis.controls)]
    for _, curve in rows.groupby([*_CURVE, "objective"], sort=False):
        points = curve.sort_values("size").to_dict("records")
        model = [point for point in points if point["weights"] == "pretrained"]
        if model:
            yield CurveWithTwin(model, [point for point in points if point["weights"] == "random"])
