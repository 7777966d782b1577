"""Paired tests at each layer, which layer_comparisons.csv holds.

Models are compared with each other at every layer that both were probed at. Each layer of a model
is also compared with its layer 0, which knows a word's identity and position but not its context.
"""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from orthoray.evaluation.intervals import Difference, holm
from orthoray.results.analysis import Analysis, once
from orthoray.results.columns import Row
from orthoray.results.estimates import Estimates
from orthoray.results.labels import joined
from orthoray.results.variants import VARIANT

LAYER_COMPARISONS = [
    *("treebank", "objective", "metric", "a", "b", "layer_a", "layer_b"),
    *Difference._fields,
    *("sentences", "compared", "probe"),
]
"""The columns of layer_comparisons.csv."""
_FOR_THE_REPORT = ["score_a", "score_b", "main"]
_SAME_PROBE = [column for column in VARIANT if column != "model"]


@once
def layer_tests(analysis: Analysis) -> pd.DataFrame:
    """Return the tests, with the columns `LAYER_COMPARISONS` and both sides' scores.

    A reader looks through all of them for a difference, so p is corrected for all together.
    """
    rows = _tests(analysis) if analysis.run.finished else []
    tests = pd.DataFrame(rows, columns=[*LAYER_COMPARISONS, *_FOR_THE_REPORT])
    return tests.assign(p=holm(tests["p"].tolist())).astype({"main": bool})


def _tests(analysis: Analysis) -> Iterator[Row]:
    rows = analysis.reported(analysis.plain(analysis.summary))
    rows = rows[rows["tested"] & (rows["split"] == "test") & (rows["weights"] == "pretrained")]
    for _, probe in analysis.in_objective_order(rows).groupby(_SAME_PROBE, sort=False):
        estimates = Estimates(analysis)  # One for all probes would hold every cell's resamples.
        for _, measure in probe.groupby(["objective", "metric"], sort=False):
            for compared, a, b in _pairs(measure):
                first = estimates.of(a)
                second = estimates.of(b)
                if first is None or second is None:
                    continue
                difference = first.minus(second)
                yield {
                    **{column: a[column] for column in ("treebank", "objective", "metric", "main")},
                    **{"a": a["model"], "layer_a": a["layer"], "score_a": first.value},
                    **{"b": b["model"], "layer_b": b["layer"], "score_b": second.value},
                    **difference.test()._asdict(),
                    "sentences": difference.sentences,
                    "compared": compared,
                    "probe": joined(a["probe"], a["training"]),
                }


def _pairs(rows: pd.DataFrame) -> Iterator[tuple[str, Row, Row]]:
    """Yield what is compared and its two sides, among one probe's scores by model and layer."""
    by_model: dict[str, dict[int, Row]] = {model: {} for model in rows["model"]}
    for row in rows.sort_values("layer").to_dict("records"):
        by_model[row["model"]][row["layer"]] = row
    for first, second in combinations(by_model.values(), 2):
        yield from (("models", first[layer], second[layer]) for layer in first if layer in second)
    for layers in by_model.values():
        if 0 in layers:
            yield from (("layer_0", row, layers[0]) for layer, row in layers.items() if layer)
