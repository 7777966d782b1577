"""Models side by side: their scores, the paired tests, and curves over depth and training."""

from collections.abc import Iterator

import pandas as pd

from orthoray.report.rendering.numbers import interval_text, p_text
from orthoray.report.rendering.plotting import (
    COLOURS,
    FULL_WIDTH,
    Plot,
    add_legend,
    band_sentence,
    new_panels,
)
from orthoray.report.rendering.table import Table, text_cells
from orthoray.report.sections.score_cells import baseline_cells, score_cells
from orthoray.report.sections.score_panels import (
    curves,
    draw_baseline,
    panels_left_out,
    rows_by_panel,
    score_axis,
)
from orthoray.report.sections.wording import paragraph, scope
from orthoray.results.analysis import Analysis
from orthoray.results.labels import joined
from orthoray.results.metrics import TREE_SCORES, digits_of
from orthoray.results.paired_tests import contenders, paired_tests

_MOST_TESTS = 40
_SHORT_LABEL = 32
"""Labels of up to this many characters leave room for two panels side by side."""
_LABEL_LINE = 56
_AT_BEST_LAYER = "Scores are on test, at the layer where each model is best on dev."


def _compared(analysis: Analysis, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of probes on treebanks that they were trained on, if models are compared."""
    rows = analysis.plain(rows) if len(analysis.models) > 1 else rows.iloc[:0]
    return rows.assign(series=analysis.labels.series(rows))


def comparison_table(analysis: Analysis) -> Iterator[Table]:
    rows = _compared(analysis, contenders(analysis))
    rows = rows[rows["main"] | rows["metric"].isin([*TREE_SCORES, "las"])]
    if rows.empty:
        return
    rows = rows.assign(title=rows["objective"] + " " + rows["metric"].map(analysis.metric_titles))
    cells = []
    for treebank in analysis.treebanks:
        label = analysis.labels.treebank(treebank)
        scores = rows[rows["treebank"] == treebank]
        headings = [joined(label, name) for name in scores["series"]]
        cells.append(score_cells(scores, headings, scores["title"]))
        baselines = analysis.for_each_baseline(scores)
        headings = [joined(label, name) for name in baselines["baseline_title"]]
        cells.append(baseline_cells(baselines, headings, baselines["title"]))
    description = paragraph(_AT_BEST_LAYER, "Accuracies are in percent.", scope(analysis, rows))
    data = pd.concat(part for part in cells if not part.empty)
    yield Table("comparison", "Models compared", description, data, folds=False)


def paired_tests_table(analysis: Analysis) -> Iterator[Table]:
    tests = paired_tests(analysis)
    main = contenders(analysis).query("main")
    shown = tests.merge(main[["objective", "metric"]].drop_duplicates())
    shown = shown.sort_values("compared", key=lambda kinds: kinds == "baseline", kind="stable")
    shown = shown.head(_MOST_TESTS)
    rows = {}
    for test in shown.to_dict("records"):
        digits = digits_of(test["metric"])
        subject = joined(test["objective"], analysis.labels.treebank(test["treebank"]))
        rows[f"{subject}: {test['label_a']} − {test['label_b']}"] = {
            "difference": f"{test['difference']:.{digits}f}",
            "95% interval": interval_text(test, digits),
            "p": p_text(test["p"]),
            "sentences": f"{test['sentences']:,}",
        }
    description = paragraph(
        "Each row is a difference in an objective's main metric, which is ρ or an accuracy, on the "
        "distinct sentences of the test split. p is two-sided and corrected by Holm's method. The "
        "intervals are not corrected.",
        f"These are {len(rows)} of the {len(tests)} tests in comparisons.csv.",
        scope(analysis, main),
    )
    if shown["ci_low"].isna().any():
        description += " A difference that is the same in every sentence has no interval."
    yield Table("paired_tests", "Paired tests", description, text_cells(rows))


def comparison_figure(analysis: Analysis) -> Iterator[Plot]:
    rows = _compared(analysis, contenders(analysis).query("main"))
    if rows.empty:
        return
    by_panel = rows_by_panel(rows)
    labels = rows["series"] + " (layer " + rows["layer"].astype(str) + ")"
    columns = 2 if labels.str.len().max() <= _SHORT_LABEL else 1
    labels = labels.str.wrap(_LABEL_LINE, break_on_hyphens=False)
    row_height = 0.24 + 0.15 * labels.str.count("\n").max()
    height = 0.8 + row_height * max(map(len, by_panel.values()))
    figure, panels = new_panels(list(by_panel), "", "", height, columns)
    if columns == 1:
        figure.set_figwidth(FULL_WIDTH)
    for scores, panel in zip(by_panel.values(), panels, strict=True):
        heights = range(len(scores))
        panel.hlines(heights, scores["ci_low"], scores["ci_high"], color=COLOURS[0])
        panel.plot(scores["mean"], heights, "o", color=COLOURS[0], markersize=4)
        panel.set_yticks(heights, labels[scores.index], fontsize=9)
        panel.set(xlabel=score_axis(analysis, scores), ylim=(len(scores) - 0.5, -0.5))
        draw_baseline(panel, scores, vertical=True)
    add_legend(figure)
    caption = paragraph(
        _AT_BEST_LAYER,
        "A line is a 95% interval over sentences.",
        scope(analysis, rows),
        panels_left_out(rows),
    )
    yield Plot("comparison", "Models at their best layers", caption, figure)


def _curves_caption(analysis: Analysis, rows: pd.DataFrame) -> str:
    return paragraph(band_sentence(rows), scope(analysis, rows), panels_left_out(rows))


def relative_depth_figure(analysis: Analysis) -> Iterator[Plot]:
    rows = _compared(analysis, analysis.summary.query("main and split == 'test'"))
    rows = rows[~rows["objective"].isin(analysis.controls)]
    if rows["layer"].nunique() < 2:
        return
    depths = {name: max(1, model["layers"]) for name, model in analysis.job["models"].items()}
    rows = rows.assign(depth=rows["layer"] / rows["model"].map(depths))
    x_label = "Relative depth (layer / layers)"
    figure = curves(analysis, rows, "depth", x_label, rows["series"].unique(), height=3)
    caption = paragraph("Scores are on test.", _curves_caption(analysis, rows))
    yield Plot("relative_depth", "Scores by relative depth", caption, figure)


def equal_steps(analysis: Analysis) -> Iterator[str]:
    """Yield a sentence for each of a series' first steps that has an earlier one's weights."""
    for name, model in analysis.job["models"].items():
        if first := model.get("same_as"):
            yield f"{analysis.models[name]} has the same weights as {analysis.models[first]}."


def training_steps_figure(analysis: Analysis) -> Iterator[Plot]:
    """Draw the checkpoints of each training run as a curve."""
    models = {name: model for name, model in analysis.job["models"].items() if "step" in model}
    rows = _compared(analysis, contenders(analysis).query("main"))
    rows = rows[rows["model"].isin(models)]
    runs = map(joined, (models[name]["series"] for name in rows["model"]), rows["training"])
    rows = rows.assign(
        series=analysis.labels.probes(rows, runs),
        step=[models[name]["step"] for name in rows["model"]],
    )
    rows = rows[rows.groupby("series")["step"].transform("nunique") > 1]
    if rows.empty:
        return
    figure = curves(analysis, rows, "step", "Training step", rows["series"].unique(), height=3)
    steps = rows["step"]
    first = steps[steps > 0].min()
    if steps.max() > 20 * first:
        for panel in figure.axes:
            panel.set_xscale("symlog", linthresh=first)
            panel.set_xlim(steps.min() - first / 5, 1.3 * steps.max())
    caption = paragraph(
        "Scores are on test, at the layer where each checkpoint is best on dev.",
        _curves_caption(analysis, rows),
        *equal_steps(analysis),
    )
    yield Plot("training_steps", "Scores over training", caption, figure)
