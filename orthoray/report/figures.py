"""The papers' figures, and the order of all."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orthoray.output.folder import OutputFolder
from orthoray.probes.card import read_card
from orthoray.probes.probe import SELECTED, Probe
from orthoray.report import languages, models, relations, similarity
from orthoray.report.examples import joint_cells_left_out, shown_joint_cells
from orthoray.report.plotting import (
    COLOURS,
    Plot,
    add_legend,
    band_caption,
    curves,
    in_legend,
    new_panels,
    panels_left_out,
    style_of,
)
from orthoray.results.analysis import Analysis

_BIN = 10
_MOST_CURVES = 16


def _solvers(rows: pd.DataFrame) -> str:
    return f"Solver: {' and '.join(sorted(rows['solver'].unique()))}."


def _objectives(analysis: Analysis, rows: pd.DataFrame) -> list[str]:
    return [name for name in analysis.objectives if name in set(rows["objective"])]


def by_layer(analysis: Analysis) -> Iterator[Plot]:
    summary = analysis.reported(analysis.plain(analysis.summary))
    summary = summary.assign(series=models.series_names(analysis, summary))
    series = summary["series"].unique()
    order = {name: rank for rank, name in enumerate(analysis.objectives)}
    summary = summary.sort_values(
        ["objective", "layer"], key=lambda c: c.map(order) if c.name == "objective" else c
    )
    for name, rows in (
        ("layers", summary[summary["main"]]),
        ("dimensions", summary.query("metric == 'dims'")),
    ):
        if rows.empty or (
            rows["layer"].nunique() < 2 and (name == "dimensions" or analysis.compares)
        ):
            continue
        figure = curves(rows, "layer", "Layer", series)
        for panel in figure.axes:
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        where = ", on test" + "; controls on train" * bool(
            rows["objective"].isin(analysis.controls).any()
        )
        caption = (
            f"{analysis.model}{where * (name == 'layers')}. {band_caption(rows)} {_solvers(rows)}"
            + (analysis.scope(rows) if name == "layers" else "")
            + panels_left_out(rows)
        )
        yield Plot(
            name, f"{'Scores' if name == 'layers' else 'Dimensions'} by layer", caption, figure
        )


def sparsity(analysis: Analysis) -> Iterator[Plot]:
    rows = analysis.by_lambda_s[~analysis.by_lambda_s["unseen"]]
    rows = rows.merge(rows.loc[rows["lambda_s"] > 0, ["series", "objective"]].drop_duplicates())
    points = rows.pivot(index=["objective", "series", "lambda_s"], columns="metric", values="mean")
    if "spearman" not in points:
        return
    objectives = _objectives(analysis, rows)
    figure, panels = new_panels(objectives, "Dimensions", "Spearman's ρ")
    styles = {name: style_of(i) for i, name in enumerate(rows["series"].unique())}
    for (objective, series), line in points.reset_index().groupby(["objective", "series"]):
        panel = panels[objectives.index(str(objective))]
        panel.plot(line["dims"], line["spearman"], **in_legend(series), **styles[series])
        for strength, x, y in line[["lambda_s", "dims", "spearman"]].dropna().to_numpy():
            panel.annotate(
                f"{strength:g}", (x, y), (4, -11), textcoords="offset points", fontsize=8
            )
        panel.margins(0.12)
    add_legend(figure)
    caption = f"{analysis.model}. Each point is labelled with its λ_S. {_solvers(rows)}"
    caption += analysis.scope(rows)
    yield Plot("sparsity", "Dimensions against ρ", caption, figure)


def _load(analysis: Analysis, trial: str) -> Probe:
    return Probe.load(OutputFolder(analysis.results.folder).trial_folder(trial))


def selections(analysis: Analysis) -> Iterator[Plot]:
    """Draw the paper's Figures 3 and 4, with a row per objective in place of overlaid colours."""
    for number, cell in enumerate(shown_joint_cells(analysis), 1):
        first = cell.iloc[0]
        if first["trial"] in analysis.results.without_weights:
            continue
        probe = _load(analysis, first["trial"])
        masks = np.array([probe.selected(name).numpy() for name in probe.objectives])
        masks = masks[:, np.lexsort(~masks[::-1])][:, : max(1, masks.any(0).sum())]
        starts = np.arange(0, masks.shape[1], _BIN)
        figure = Figure(figsize=(8.6, 0.8 + 0.45 * len(masks)), layout="constrained")
        panels = figure.subplots(len(masks), sharex=True)
        for i, (name, mask, panel) in enumerate(zip(probe.objectives, masks, panels, strict=True)):
            heights = np.add.reduceat(mask, starts, dtype=int)
            colour = COLOURS[i // 2 % len(COLOURS)]
            panel.bar(starts, heights, _BIN * 0.9, align="edge", color=colour)
            panel.set_ylabel(f"{name} ({mask.sum()})", rotation=0, ha="right", va="center")
            panel.set(ylim=(0, _BIN), yticks=[])
            panel.spines[["top", "right", "left"]].set_visible(False)
        panels[-1].set_xlabel(f"Dimensions in use, of {probe.width}, ordered by who selects them")
        yield Plot(
            f"selection_{number}_layer_{first['layer']}",
            f"Selected dimensions: {first['variant']}, layer {first['layer']}",
            f"A bar counts the selected ones among {_BIN} dimensions. Bars above one another mean "
            f"shared dimensions. Seed {first['seed']}. {_solvers(cell)}"
            + joint_cells_left_out(analysis),
            figure,
        )


def _first_seeds(analysis: Analysis) -> pd.DataFrame:
    """Return one trial of each probe, at the best layer of its first objective."""
    rows = analysis.at_best_layer(
        analysis.untried(analysis.seeds[analysis.seeds["main"] & ~analysis.seeds["unseen"]])
    )
    return rows.drop_duplicates(["variant", "objectives"]).drop_duplicates("trial")


def scaling_weights(analysis: Analysis) -> Iterator[Plot]:
    """Draw histograms of the scaling weights, as in the paper's Figure 7."""
    rows = analysis.plain(_first_seeds(analysis))
    rows = rows[rows["kind"] == "orthogonal"].drop_duplicates("objective")
    if rows.empty or rows["trial"].isin(analysis.results.without_weights).any():
        return
    titles = [f"{r['objective']} ({r['variant']}, layer {r['layer']})" for _, r in rows.iterrows()]
    figure, panels = new_panels(titles, "log₁₀ |scaling weight|", "Dimensions")
    for (_, row), panel in zip(rows.iterrows(), panels, strict=True):
        probe = _load(analysis, row["trial"])
        weights = probe.scaling[row["objective"]].abs().numpy() * probe.unit
        sizes, bins = (
            np.log10(weights.clip(min=1e-30)).clip(-7.9, 1.9),
            np.arange(-8, 2.1, 0.25).tolist(),
        )
        panel.hist(sizes, bins, log=True, histtype="stepfilled", color=COLOURS[0])
        panel.minorticks_off()  # They take longer to draw than all the rest.
        panel.axvline(np.log10(SELECTED), color="black", linestyle=":")
    caption = (
        f"{analysis.model}. Right of the dotted line is selected. The first bar holds the zeros "
        f"too. {_solvers(rows)}"
    )
    yield Plot("scaling_weights", "Scaling weights", caption, figure)


def training_curves(analysis: Analysis) -> Iterator[Plot]:
    rows = _first_seeds(analysis)
    shown = rows.iloc[:: -(-len(rows) // _MOST_CURVES) or 1]
    histories = {}
    for row in shown.to_dict("records"):
        label = f"{row['variant']}: {row['objective']}{' …' * ('+' in row['objectives'])}"
        card = read_card(OutputFolder(analysis.results.folder).trial_folder(row["trial"]))
        if card is None:
            return
        histories[label] = card["curves"]
    titles = {"train_loss": "Training loss", "dev_loss": "Dev loss"}
    titles |= {key: f"{key.capitalize()} penalty" for key in ("orthogonality", "sparsity")}
    present = [key for key in titles if any(any(c.get(key, ())) for c in histories.values())]
    if not present:
        return
    figure, panels = new_panels([titles[key] for key in present], "Step", "")
    for key, panel in zip(present, panels, strict=True):
        for i, (label, curve) in enumerate(histories.items()):
            if key in curve:
                panel.plot(curve["step"], curve[key], **in_legend(label), **style_of(i))
        panel.set_yscale("log", nonpositive="mask")
    add_legend(figure)
    caption = (
        f"{analysis.model}. One seed of {len(shown)} of the {len(rows)} probes, each at its best "
        f"layer. Penalties are before λ. Each probe.json has its curves. {_solvers(shown)}"
    )
    yield Plot("training", "Training curves", caption, figure)


_PLOTS = [
    models.comparison_figure,
    models.relative_depth,
    models.training_steps,
    languages.transfer_maps,
    languages.adaptation_curves,
    by_layer,
    relations.edge_figures,
    similarity.similarity_figures,
    sparsity,
    selections,
    scaling_weights,
    training_curves,
]


def all_plots(analysis: Analysis) -> Iterator[Plot]:
    if not analysis.best.empty:
        for make in _PLOTS:
            yield from make(analysis)
