"""Layer by layer: the curves, and the paired tests between models and against layer 0."""

from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.report.rendering.numbers import gap_text
from orthoray.report.rendering.plotting import Plot, band_sentence
from orthoray.report.rendering.table import Table, solver_sentence
from orthoray.report.sections.score_panels import curves, panels_left_out
from orthoray.report.sections.wording import (
    layers_text,
    paragraph,
    scope,
    shared_sentences_note,
    shortened,
    subject_of,
)
from orthoray.results.analysis import Analysis, once
from orthoray.results.layer_tests import layer_tests
from orthoray.results.metrics import digits_of

_MOST_TABLES = 8
_MOST_COLUMNS = 10
_MOST_FINDINGS = 3
"""For each objective and treebank, this many comparisons of each kind get a finding."""


def layers_figure(analysis: Analysis) -> Iterator[Plot]:
    rows = _by_layer(analysis).query("main")
    if rows.empty or (rows["layer"].nunique() < 2 and analysis.compares):
        return
    opening = f"These are the scores of {analysis.subject} on test."
    if (rows["split"] == "train").any():
        opening += " Controls for memorisation are scored on train."
    yield _plot(
        analysis, rows, "layers", "Scores by layer", paragraph(opening, scope(analysis, rows))
    )


def dimensions_figure(analysis: Analysis) -> Iterator[Plot]:
    rows = _by_layer(analysis).query("metric == 'dims'")
    if rows["layer"].nunique() > 1:
        opening = f"These are the numbers of dimensions that probes of {analysis.subject} select."
        yield _plot(analysis, rows, "dimensions", "Dimensions by layer", opening)


@once
def _by_layer(analysis: Analysis) -> pd.DataFrame:
    rows = analysis.reported(analysis.plain(analysis.summary))
    rows = rows[rows["main"] | (rows["metric"] == "dims")]
    return rows.assign(series=analysis.labels.series(rows))


def _plot(analysis: Analysis, rows: pd.DataFrame, name: str, title: str, opening: str) -> Plot:
    from matplotlib.ticker import MaxNLocator

    series = _by_layer(analysis)["series"].unique()  # A probe has one style in both figures.
    figure = curves(analysis, analysis.in_objective_order(rows), "layer", "Layer", series)
    for panel in figure.axes:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = paragraph(opening, band_sentence(rows), solver_sentence(rows), panels_left_out(rows))
    return Plot(name, title, caption, figure)


@once
def _tests_by_objective(analysis: Analysis) -> list[pd.DataFrame]:
    """Return the tests of each objective on each treebank, on its main and its headline metric.

    Models that were probed at a single layer are left out, since the other tests cover that.
    """
    tests = layer_tests(analysis)
    tests = tests[~tests["objective"].isin(analysis.controls)]
    is_headline = tests.index.isin(analysis.headline(tests).index)
    tests = tests.assign(headline=is_headline, significant=tests["p"] < SIGNIFICANCE)
    tests = analysis.in_objective_order(tests[tests["main"] | tests["headline"]])
    groups = (group for _, group in tests.groupby(["objective", "treebank"], sort=False))
    return [group for group in groups if len({*group["layer_a"], *group["layer_b"]}) > 1]


def layer_tests_tables(analysis: Analysis) -> Iterator[Table]:
    groups = _tests_by_objective(analysis)
    for number, tests in enumerate(groups[:_MOST_TABLES], 1):
        headings = [_heading(analysis, tests, test) for _, test in tests.iterrows()]
        columns = list(dict.fromkeys(headings))
        cells = tests.assign(
            row=[f"layer {layer}" for layer in tests["layer_a"]],
            column=pd.Series(headings, tests.index),
            mean=tests["difference"],
            std=float("nan"),
            digits=tests["metric"].map(digits_of),
        )
        cells = cells[cells["column"].isin(columns[:_MOST_COLUMNS])]
        cells = cells.astype({"column": pd.CategoricalDtype(columns)}).sort_values("layer_a")
        description = paragraph(
            "Each cell is a difference on test at one layer, with its 95% interval over sentences.",
            "Layer 0 knows each word and its position, but nothing of its context."
            if (tests["compared"] == "layer_0").any()
            else "",
            "A bold difference has p < .05 after Holm's correction for all the "
            f"{len(layer_tests(analysis)):,} tests in layer_comparisons.csv. The intervals are not "
            "corrected.",
            shared_sentences_note(analysis, tests["treebank"]),
            shortened(_MOST_COLUMNS, len(columns), "comparisons"),
            shortened(_MOST_TABLES, len(groups), "such tables"),
        )
        kept = "row column mean std digits ci_low ci_high p significant sentences".split()
        subject = subject_of(analysis, *tests.iloc[0][["objective", "treebank"]])
        title = f"Layer by layer: {subject}"
        yield Table(f"layer_comparisons_{number}", title, description, cells[kept])


def _heading(analysis: Analysis, tests: pd.DataFrame, test: pd.Series) -> str:
    other = "its layer 0" if test["compared"] == "layer_0" else analysis.models[test["b"]]
    heading = f"{analysis.metric_titles[test['metric']]}: {analysis.models[test['a']]} − {other}"
    return f"{heading} ({test['probe']})" if tests["probe"].nunique() > 1 else heading


def layer_findings(analysis: Analysis) -> Iterator[str]:
    """Yield the layers at which models differ, and those at which a model gains over layer 0."""
    for tests in _tests_by_objective(analysis)[:_MOST_TABLES]:
        for _, of_one_kind in tests.groupby("compared", sort=False):
            comparisons = [
                _most_telling(group) for _, group in of_one_kind.groupby(["a", "b"], sort=False)
            ]
            comparisons.sort(key=_largest_gap, reverse=True)
            for comparison in comparisons[:_MOST_FINDINGS]:
                yield _finding(analysis, comparison, name_probe=tests["probe"].nunique() > 1)


def _most_telling(tests: pd.DataFrame) -> pd.DataFrame:
    """Return one probe's tests on one metric: the headline, unless only the other differs."""
    candidates = [group for _, group in tests.groupby(["probe", "metric"], sort=False)]
    return max(
        candidates,
        key=lambda group: (group["significant"].any(), group["headline"].all(), len(group)),
    )


def _largest_gap(tests: pd.DataFrame) -> tuple[bool, bool, float]:
    gaps = tests["difference"].abs().where(tests["significant"], 0)
    return tests["significant"].any(), tests["headline"].all(), gaps.max()


def _finding(analysis: Analysis, tests: pd.DataFrame, name_probe: bool) -> str:
    first = tests.iloc[0]
    subject = subject_of(analysis, first["objective"], first["treebank"])
    if name_probe:
        subject += f" with probe {first['probe']}"
    metric = analysis.metric_titles[first["metric"]]
    other = "its layer 0" if first["compared"] == "layer_0" else analysis.models[first["b"]]
    opening = f"For {subject}, the {metric} of {analysis.models[first['a']]}"
    differing = tests[tests["significant"]]
    if differing.empty:
        return f"{opening} cannot be told from that of {other} at {layers_text(tests['layer_a'])}."
    sides = {
        "above": differing[differing["difference"] > 0],
        "below": differing[differing["difference"] < 0],
    }
    clauses: list[str] = []
    extremes = []
    digits = digits_of(first["metric"])
    for side, found in sides.items():
        if found.empty:
            continue
        clauses.append(
            f"{side} {'it' if clauses else f'that of {other}'} at {layers_text(found['layer_a'])}"
        )
        widest = found.iloc[found["difference"].abs().argmax()]
        scores = (
            f"{widest['score_a']:.{digits}f} against {widest['score_b']:.{digits}f}, a difference "
            f"of {gap_text(widest, digits)}"
        )
        if len(differing) == 1:
            extremes.append(f"There it has {scores}.")
        else:
            extremes.append(f"It is furthest {side} at layer {widest['layer_a']}, with {scores}.")
    return paragraph(f"{opening} is {', and '.join(clauses)}.", *extremes)
