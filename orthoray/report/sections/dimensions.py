"""How many dimensions a structure needs, with and without a penalty on their number."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from orthoray.report.rendering.plotting import (
    COLOURS,
    Plot,
    add_legend,
    in_legend,
    new_panels,
    style_of,
)
from orthoray.report.rendering.table import Table, solver_sentence
from orthoray.report.sections.score_cells import beside_baseline, with_objective
from orthoray.report.sections.training import first_seeds
from orthoray.report.sections.wording import AT_BEST_LAYER, paragraph, scope
from orthoray.results.analysis import Analysis, once
from orthoray.results.labels import qualifier


def dimensions_table(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.plain(analysis.best)
    titles = {"dims": "dimensions", "spearman_selected": "ρ, only these"}
    titles |= {f"spearman_drop{share}": f"ρ, {share}% dropped" for share in (25, 33, 50)}
    description = paragraph(
        "A probe selects the dimensions whose scaling weight is above 1e-4. The table gives their "
        "number, ρ with only those, and ρ after a random share of them is dropped.",
        AT_BEST_LAYER,
        scope(analysis, rows),
    )
    cells = beside_baseline(rows, titles, with_objective(rows, rows["variant"]))
    yield Table("dimensions", "Dimensions", description, cells)


@once
def _sweeps(analysis: Analysis) -> pd.DataFrame:
    """Return the best rows of each probe that has a λ_S above 0, at every λ_S listed or tried.

    `series` is the label without λ_S. A λ_S that was listed at some layers and tried at others is
    taken at the best of them all.
    """
    rows = analysis.best[~analysis.best["searched"].map(bool).astype(bool)]
    series = analysis.labels.probes(rows, rows["context"], but=["lambda_s", "search"])
    rows = rows.assign(series=series)
    point = ["series", "objective", "lambda_s"]
    rows = rows[rows["dev"] == rows.groupby(point)["dev"].transform("max")]
    rows = rows.drop_duplicates([*point, "metric"])
    return rows.merge(rows.loc[rows["lambda_s"] > 0, ["series", "objective"]].drop_duplicates())


def sparsity_table(analysis: Analysis) -> Iterator[Table]:
    rows = _sweeps(analysis)
    if rows.empty:
        return
    names = with_objective(rows, rows["series"])
    rows = rows.assign(name=names, order=pd.factorize(names)[0]).sort_values(["order", "lambda_s"])
    headings = (
        rows["name"] + ", " + rows["lambda_s"].map(lambda value: qualifier("lambda_s", value))
    )
    titles = {"dims": "dimensions"}
    titles |= {name: analysis.metric_titles[name] for name in rows.loc[rows["main"], "metric"]}
    description = paragraph(
        "λ_S weighs an L1 penalty on the scaling vector, which makes a probe select fewer "
        "dimensions.",
        AT_BEST_LAYER,
        scope(analysis, rows),
    )
    yield Table("sparsity", "Sparsity", description, beside_baseline(rows, titles, headings))


def sparsity_figure(analysis: Analysis) -> Iterator[Plot]:
    rows = _sweeps(analysis).query("not unseen")
    points = rows.pivot(index=["objective", "series", "lambda_s"], columns="metric", values="mean")
    if "spearman" not in points:
        return
    objectives = [name for name in analysis.objectives if name in set(rows["objective"])]
    figure, panels = new_panels(objectives, "Dimensions", "Spearman's ρ")
    styles = {name: style_of(number) for number, name in enumerate(rows["series"].unique())}
    for (objective, series), line in points.reset_index().groupby(["objective", "series"]):
        panel = panels[objectives.index(str(objective))]
        panel.plot(line["dims"], line["spearman"], **in_legend(series), **styles[series])
        for strength, x, y in line[["lambda_s", "dims", "spearman"]].dropna().to_numpy():
            panel.annotate(f"{strength:g}", (x, y), (4, -11), textcoords="offset points", size=8)
        panel.margins(0.12)
    add_legend(figure)
    caption = paragraph(
        f"Each point is a probe of {analysis.subject}, and is labelled with its λ_S.",
        solver_sentence(rows),
        scope(analysis, rows),
    )
    yield Plot("sparsity", "Dimensions against ρ", caption, figure)


def scaling_weights_figure(analysis: Analysis) -> Iterator[Plot]:
    """Draw histograms of the scaling weights, as in the paper's Figure 7."""
    from orthoray.probes.probe import SELECTED, Probe

    rows = analysis.plain(first_seeds(analysis))
    rows = rows[rows["kind"] == "orthogonal"].drop_duplicates("objective")
    if rows.empty or rows["trial"].isin(analysis.run.without_weights).any():
        return
    shown = rows.to_dict("records")
    titles = [f"{row['objective']} ({row['variant']}, layer {row['layer']})" for row in shown]
    figure, panels = new_panels(titles, "log₁₀ |scaling weight|", "Dimensions")
    bins = np.arange(-8, 2.1, 0.25).tolist()
    for row, panel in zip(shown, panels, strict=True):
        probe = Probe.load(analysis.folder.trial_folder(row["trial"]))
        weights = probe.scaling[row["objective"]].abs().numpy() * probe.unit
        sizes = np.log10(weights.clip(min=1e-30)).clip(-7.9, 1.9)
        panel.hist(sizes, bins, log=True, histtype="stepfilled", color=COLOURS[0])
        panel.minorticks_off()  # They take longer to draw than all the rest.
        panel.axvline(np.log10(SELECTED), color="black", linestyle=":")
    caption = paragraph(
        f"Each panel is one probe of {analysis.subject}. It selects the dimensions to the right of "
        "the dotted line. The first bar also holds the weights that are 0.",
        solver_sentence(rows),
    )
    yield Plot("scaling_weights", "Scaling weights", caption, figure)
