"""Models side by side: their scores, the paired tests, and curves over depth and training."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from orthoray.report.plotting import (
    COLOURS,
    Plot,
    add_legend,
    axis_name,
    band_caption,
    curves,
    draw_baseline,
    new_panels,
    panel_rows,
    panels_left_out,
)
from orthoray.report.table import Table, baseline_cells, cells_of, digits_of, interval_text
from orthoray.results.analysis import METRIC_NAMES, Analysis, baseline_title, joined
from orthoray.results.comparisons import comparisons, contenders

_MOST_TESTS = 40
_SHORT_LABEL, _LABEL_LINE = 32, 56
"""In characters: what leaves room for two panels side by side, and for one."""


def series_names(analysis: Analysis, rows: pd.DataFrame) -> list[str]:
    """Return each row's name in a legend, where panels or columns tell the treebanks apart."""
    return analysis.labels(
        rows.assign(place=list(map(joined, rows["model"].map(analysis.models), rows["training"])))
    )


def _in_language(analysis: Analysis, rows: pd.DataFrame) -> pd.DataFrame:
    """Return, if models are compared, the rows of probes on their own treebanks."""
    rows = analysis.plain(rows) if len(analysis.models) > 1 else rows.iloc[:0]
    return rows.assign(series=series_names(analysis, rows))


def comparison_table(analysis: Analysis) -> Iterator[Table]:
    rows = _in_language(analysis, contenders(analysis))
    if (rows := rows[rows["main"] | rows["metric"].isin(["uuas", "las"])]).empty:
        return
    where = rows["treebank"] * int(len(analysis.treebanks) > 1)
    columns = rows["objective"] + " " + rows["metric"].map(METRIC_NAMES)
    baselines = map(baseline_title, rows["objective"])
    rows = rows.assign(
        name=list(map(joined, where, rows["series"])),
        usual=list(map(joined, where, baselines)),
        title=columns,
    )
    parts = (rows[rows["treebank"] == treebank] for treebank in analysis.treebanks)
    cells = pd.concat(
        make(own, own[names], own["title"])
        for own in parts
        if not own.empty
        for make, names in ((cells_of, "name"), (baseline_cells, "usual"))
    )
    description = (
        "On test, each model at the layer that is best for it on dev. Accuracies in percent."
    )
    yield Table("comparison", "Models compared", description + analysis.scope(rows), cells)


def paired_tests_table(analysis: Analysis) -> Iterator[Table]:
    tests = comparisons(analysis)
    main = contenders(analysis).query("main")
    shown = tests.merge(main[["objective", "metric"]].drop_duplicates()).sort_values(
        "compared", key=lambda own: own == "baseline", kind="stable"
    )
    labels = dict(zip(main["name"], main["label"], strict=True))
    lines = []
    for test in shown.head(_MOST_TESTS).to_dict("records"):
        digits = digits_of(test["metric"])
        is_baseline = test["compared"] == "baseline"
        a, b = (
            labels[test["a"]],
            baseline_title(test["objective"]) if is_baseline else labels[test["b"]],
        )
        subject = joined(test["objective"], test["treebank"] * (len(analysis.treebanks) > 1))
        row = f"{subject}: {a} − {b}"
        texts = {
            "difference": f"{test['difference']:.{digits}f}",
            "95% interval": interval_text(test, digits),
            "p": p_text(test["p"]),
            "sentences": f"{test['sentences']:,}",
        }
        lines += [(row, column, text) for column, text in texts.items()]
    description = (
        "Differences in ρ, or a label's accuracy, on the test split's distinct sentences. "
        "p is two-sided, and corrected by Holm's method; the intervals are not. These are "
        f"{len(lines) // 4} of the {len(tests)} tests in comparisons.csv.{analysis.scope(main)}"
    )
    if shown.head(_MOST_TESTS)["ci_low"].isna().any():
        description += (
            " Where every sentence differs alike, there is no spread to give an interval."
        )
    yield Table(
        "paired_tests",
        "Paired tests",
        description,
        pd.DataFrame(lines, columns=["row", "column", "text"]),
    )


def p_text(p: float) -> str:
    return "< .001" if p < 0.001 else f"{p:.3f}".removeprefix("0")


def comparison_figure(analysis: Analysis) -> Iterator[Plot]:
    if (rows := _in_language(analysis, contenders(analysis).query("main"))).empty:
        return
    by_panel = panel_rows(rows)
    labels = rows["series"] + " (layer " + rows["layer"].astype(str) + ")"
    columns = 2 if labels.str.len().max() <= _SHORT_LABEL else 1
    labels = labels.str.wrap(_LABEL_LINE, break_on_hyphens=False)
    row_height = 0.24 + 0.15 * labels.str.count("\n").max()
    height = 0.8 + row_height * max(map(len, by_panel.values()))
    figure, panels = new_panels(list(by_panel), "", "", height, columns)
    if columns == 1:
        figure.set_figwidth(8.6)
    for own, panel in zip(by_panel.values(), panels, strict=True):
        names = labels[own.index]
        panel.hlines(range(len(own)), own["ci_low"], own["ci_high"], color=COLOURS[0])
        panel.plot(own["mean"], range(len(own)), "o", color=COLOURS[0], markersize=4)
        panel.set_yticks(range(len(own)), names, fontsize=9)
        panel.set(xlabel=axis_name(own["metric"].iloc[0]), ylim=(len(own) - 0.5, -0.5))
        draw_baseline(panel, own, vertical=True)
    add_legend(figure)
    caption = "On test, at each model's best dev layer. A line is a 95% interval over sentences."
    caption += analysis.scope(rows) + panels_left_out(rows)
    yield Plot("comparison", "Models at their best layers", caption, figure)


def _curves(analysis: Analysis, rows: pd.DataFrame, x: str, axis: str) -> Plot:
    figure = curves(rows, x, axis, rows["series"].unique(), height=3)
    caption = f"On test. {band_caption(rows)}{analysis.scope(rows)}{panels_left_out(rows)}"
    return Plot(x, "", caption, figure)


def relative_depth(analysis: Analysis) -> Iterator[Plot]:
    rows = _in_language(analysis, analysis.summary.query("main and split == 'test'"))
    rows = rows[~rows["objective"].isin(analysis.controls)]
    if rows["layer"].nunique() > 1:
        layers = {
            name: max(1, own["layers"]) for name, own in analysis.results.job["models"].items()
        }
        rows = rows.assign(relative_depth=rows["layer"] / rows["model"].map(layers))
        plot = _curves(analysis, rows, "relative_depth", "Relative depth (layer / layers)")
        yield replace(plot, title="Scores by relative depth")


def equal_steps(analysis: Analysis) -> Iterator[str]:
    """Yield a sentence for each of a series' first steps that has an earlier one's weights."""
    for name, model in analysis.results.job["models"].items():
        if first := model.get("same_as"):
            yield f"{analysis.models[name]} has the same weights as {analysis.models[first]}."


def training_steps(analysis: Analysis) -> Iterator[Plot]:
    """Draw the checkpoints of each training run as a curve."""
    models = {name: own for name, own in analysis.results.job["models"].items() if "step" in own}
    rows = _in_language(analysis, contenders(analysis).query("main"))
    rows = rows[rows["model"].isin(models)]
    runs = [
        joined(models[name]["series"], own)
        for name, own in zip(rows["model"], rows["training"], strict=True)
    ]
    rows = rows.assign(
        series=analysis.labels(rows.assign(place=runs)),
        training_steps=[models[n]["step"] for n in rows["model"]],
    )
    if (rows := rows[rows.groupby("series")["training_steps"].transform("nunique") > 1]).empty:
        return
    plot = _curves(analysis, rows, "training_steps", "Training step")
    steps = rows["training_steps"]
    if steps.max() > 20 * (first := steps[steps > 0].min()):
        for panel in plot.figure.axes:
            panel.set_xscale("symlog", linthresh=first)
            panel.set_xlim(steps.min() - first / 5, 1.3 * steps.max())
    caption = f"Each checkpoint at its own best dev layer. {plot.caption}"
    caption += "".join(f" {note}" for note in equal_steps(analysis))
    yield replace(plot, title="Scores over training", caption=caption)
