"""The paper's Table 1: each objective's main score at its best layer, and the selectivities."""

from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.report.rendering.table import Table
from orthoray.report.sections.score_cells import baseline_cells, in_column_order, score_cells
from orthoray.report.sections.wording import AT_BEST_LAYER, paragraph, scope
from orthoray.results.analysis import Analysis
from orthoray.results.controls import (
    best_by_seed,
    controls_of,
    free_score,
    mean_correlation,
    paper_selectivity,
    selectivity,
)
from orthoray.results.labels import joined
from orthoray.results.metrics import digits_of
from orthoray.results.summaries import p_across_seeds

HIGHLIGHTS = (
    "In each row, the probe that is best on dev is underlined, leaving probe I aside. Bold scores "
    "cannot be told from it across seeds (t-test, p ≥ .05), which says nothing of other sentences."
)


def best_layers_table(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.plain(analysis.best[analysis.best["main"]])
    if rows.empty:
        return
    rows = rows.assign(heading=list(map(joined, rows["objective"], rows["context"])))
    scores = _highlighted(analysis, rows, score_cells(rows, rows["heading"], rows["probe"]))
    references = _reference_cells(analysis, rows)
    derived, definitions = _derived_cells(analysis)
    cells = pd.concat([scores, references, *derived], ignore_index=True)
    columns = [*analysis.summary["probe"].unique(), *references["column"].unique()]
    description = paragraph(
        "The cells give Spearman's ρ on test.",
        *_other_metrics(analysis, rows),
        AT_BEST_LAYER,
        *_about_controls(analysis, rows),
        *definitions,
        HIGHLIGHTS if scores["best"].any() else "",
        scope(analysis, rows),
    )
    yield Table("best_layers", "Best layers", description, in_column_order(cells, columns))


def _highlighted(analysis: Analysis, rows: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Mark the best cell of each row, and those that are level with it across seeds."""
    cells = cells.assign(best=False, tied=False, p_against_best=float("nan"))
    # The less a probe gets of a control, the better.
    merits = rows["dev"].where(~rows["objective"].isin(analysis.controls), -rows["dev"]).to_numpy()
    # The paper's Table 1 leaves the scaling vector alone out of this comparison too.
    for _, rivals in cells[(rows["kind"] != "scaling").to_numpy()].groupby("row"):
        if len(rivals) > 1:
            top = rivals.index[merits[rivals.index].argmax()]
            p_values = [p_across_seeds(rival, rivals.loc[top]) for _, rival in rivals.iterrows()]
            cells.loc[top, "best"] = True
            cells.loc[rivals.index, "p_against_best"] = p_values
            cells.loc[rivals.index, "tied"] = [p >= SIGNIFICANCE for p in p_values]
    return cells


def _reference_cells(analysis: Analysis, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's baselines, and what a control gets for nothing."""
    references = [analysis.for_each_baseline(rows)]
    controls = rows[rows["objective"].isin(analysis.controls)].drop_duplicates("heading")
    for index, row in zip(controls.index, controls.to_dict("records"), strict=True):
        if free := free_score(analysis, row):
            references.append(
                rows.loc[[index]].assign(baseline=free.value, baseline_title=free.title)
            )
    found = pd.concat(references, ignore_index=True)
    return baseline_cells(found, found["heading"], found["baseline_title"])


def _other_metrics(analysis: Analysis, rows: pd.DataFrame) -> Iterator[str]:
    for row in rows[rows["metric"] != "spearman"].drop_duplicates("objective").to_dict("records"):
        yield f"For {row['objective']}, they give {analysis.metric_titles[row['metric']]}."


def _about_controls(analysis: Analysis, rows: pd.DataFrame) -> Iterator[str]:
    controls = rows[rows["objective"].isin(analysis.controls)]
    if (controls["split"] == "train").any():
        yield "A control for memorisation is scored on train, at the layer where it peaks."
    if not controls.empty:
        yield "For a control, lower is better."


def _derived_cells(analysis: Analysis) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the rows that are worked out from the others, and the sentences that define them."""
    scores = best_by_seed(analysis)
    cells = []
    definitions = []
    for name in scores:
        digits = digits_of(analysis.job["objectives"][name]["main_metric"])
        for control in (control for control in controls_of(analysis, name) if control in scores):
            lead = _cells(selectivity(analysis, scores, name, control), digits)
            if not lead.empty:
                cells.append(_headed(f"selectivity of {name} against {control}", lead))
                definitions.append("An objective's selectivity is its score less the control's.")
                if analysis.reported_split(control) == "test":
                    definitions.append(f"For that, {control} is taken at the objective's layer.")
    if (mean := mean_correlation(analysis, scores)) is not None:
        cells.append(_headed("mean without controls", _cells(mean, 3)))
    if (overall := paper_selectivity(analysis, scores)) is not None and overall.notna().any():
        cells.append(_headed("selectivity", _cells(overall, 3)))
        definitions.append(
            "The row “selectivity” is the paper's figure: the mean of its six objectives less the "
            "mean of its two controls."
        )
    return cells, list(dict.fromkeys(definitions))


def _cells(by_seed: pd.Series, digits: int) -> pd.DataFrame:
    by_variant = by_seed.dropna().groupby(["context", "probe"], sort=False)
    cells = by_variant.agg(mean="mean", std="std", n="count").reset_index()
    return cells.rename(columns={"probe": "column"}).assign(digits=digits)


def _headed(title: str, cells: pd.DataFrame) -> pd.DataFrame:
    headings = [joined(title, context) for context in cells["context"]]
    return cells.drop(columns="context").assign(row=headings)
