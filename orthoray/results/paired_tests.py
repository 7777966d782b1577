"""Paired tests at the best dev layers, which comparisons.csv holds.

They are between models, against random twins and baselines, and between ways to train.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from orthoray.evaluation.intervals import Difference, averaged, holm, paired_test
from orthoray.results.analysis import Analysis, once
from orthoray.results.columns import Row, plus_joined
from orthoray.results.estimates import Estimate, Estimates
from orthoray.results.labels import baseline_title, joined
from orthoray.results.variants import VARIANT

FAMILY = ["treebank", "objective", "metric"]
"""Tests that agree in these are corrected for their number together."""
COMPARISONS = [*FAMILY, "a", "b", *Difference._fields, "sentences", "compared"]
"""The columns of comparisons.csv."""
_FOR_THE_REPORT = ["label_a", "label_b", "manner_a", "rotations_a", "treebanks"]
_COUNTERPARTS = {
    "twin": ("weights", "pretrained"),
    "rotations": ("rotations", "one"),
    "adapting": ("adapted_on", 0),
}
"""For each kind of comparison, the column in which the sides differ, and its ordinary value."""
_AVERAGED = "rotations", "adapting"
"""These comparisons are also made on the mean over treebanks."""


@once
def contenders(analysis: Analysis) -> pd.DataFrame:
    """Return the test scores that are compared, each at its best layer.

    `name` is what comparisons.csv calls each, and `label` is the same with the model's label.
    `manner` is the same without the model.
    """
    rows = analysis.plain(analysis.best, unseen=True)
    rows = rows[rows["tested"] & (rows["split"] == "test")]
    probes = pd.Series(analysis.labels.probes(rows, but=["weights"]), rows.index, str)
    probes = probes.where(probes.groupby(rows["objective"]).transform("nunique") > 1, "")
    twins = rows["weights"].map({"random": " (random weights)"}).fillna("")

    def names(models: pd.Series) -> list[str]:
        parts = zip(models, rows["training"], probes, twins, strict=True)
        return [joined(model, training, probe) + twin for model, training, probe, twin in parts]

    return rows.assign(
        name=names(rows["model"]),
        label=names(rows["model"].map(analysis.models)),
        manner=names(pd.Series("", rows.index)),
    )


@once
def paired_tests(analysis: Analysis) -> pd.DataFrame:
    """Return the tests, with the columns `COMPARISONS` and some for the report.

    `treebanks` counts those that a test is over. A cell without scores by sentence has no tests.
    """
    rows = _tests(analysis) if analysis.run.finished else []
    tests = pd.DataFrame(rows, columns=[*COMPARISONS, *_FOR_THE_REPORT])
    tests["p"] = tests.groupby(FAMILY)["p"].transform(holm)
    return tests


def _tests(analysis: Analysis) -> Iterator[Row]:
    estimates = Estimates(analysis)
    to_average: dict[tuple[str, ...], list[tuple[Row, Estimate]]] = defaultdict(list)
    for _, family in contenders(analysis).groupby(FAMILY, sort=False):
        for test, difference in _differences(family.to_dict("records"), estimates):
            outcome = difference.test()._asdict()
            yield test | outcome | {"sentences": difference.sentences, "treebanks": 1}
            if test["compared"] in _AVERAGED:
                key = tuple(test[name] for name in ("objective", "metric", "a", "b", "compared"))
                to_average[key].append((test, difference))
    for parts in to_average.values():
        if len(parts) > 1:
            yield _mean_over_treebanks(parts)


def _differences(rows: list[Row], estimates: Estimates) -> Iterator[tuple[Row, Estimate]]:
    """Yield the description of each test within one family, with its difference."""
    for compared, a, b in _pairs(rows):
        if (first := estimates.of(a)) is None:
            continue
        test = {column: a[column] for column in FAMILY} | {
            "compared": compared,
            "a": a["name"],
            "label_a": a["label"],
            "manner_a": a["manner"],
            "rotations_a": a["rotations"],
        }
        if b is None:
            for name, baseline in estimates.of_baselines(a).items():
                yield test | {"b": name, "label_b": baseline_title(name)}, first.minus(baseline)
        elif (second := estimates.of(b)) is not None:
            yield test | {"b": b["name"], "label_b": b["label"]}, first.minus(second)


def _pairs(rows: list[Row]) -> Iterator[tuple[str, Row, Row | None]]:
    """Yield what is compared, and its two sides. None stands for the baselines."""

    def identity(row: Row, **changes: object) -> tuple[object, ...]:
        return tuple((row | changes)[key] for key in VARIANT)

    across_models = defaultdict(list)
    for row in rows:
        if row["weights"] == "pretrained":
            across_models[identity(row, model="")].append(row)
    for alike in across_models.values():
        yield from (("models", a, b) for a, b in combinations(alike, 2))

    by_identity = {identity(row): row for row in rows}
    for row in rows:
        for compared, (column, ordinary) in _COUNTERPARTS.items():
            other = by_identity.get(identity(row, **{column: ordinary}))
            if other is not None and row[column] != ordinary:
                yield (compared, other, row) if compared == "twin" else (compared, row, other)
        yield "baseline", row, None


def _mean_over_treebanks(parts: list[tuple[Row, Estimate]]) -> Row:
    tests = [test for test, _ in parts]
    differences = [difference for _, difference in parts]
    mean = float(np.mean([difference.value for difference in differences]))
    draws, sentences = averaged([(each.draws, each.effective_sentences) for each in differences])
    return {
        **tests[0],
        **paired_test(mean, draws, sentences)._asdict(),
        "treebank": plus_joined(test["treebank"] for test in tests),
        "treebanks": len(tests),
        "sentences": sum(difference.sentences for difference in differences),
    }
