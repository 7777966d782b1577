"""Probes across treebanks: transfer, sharing and adapting."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import (
    SIGNIFICANCE,
    Draws,
    averaged,
    effective_number,
    mean_interval,
    resampled,
)
from orthoray.report.models import p_text
from orthoray.report.plotting import (
    MOST_PANELS,
    Plot,
    add_legend,
    axis_name,
    band_caption,
    draw_baseline,
    draw_curve,
    heat_map,
    in_legend,
    new_panels,
    style_of,
)
from orthoray.report.table import Table, baseline_cells, cells_of, digits_of, interval_text
from orthoray.results.analysis import METRIC_NAMES, Analysis, baseline_title, joined, shortened
from orthoray.results.comparisons import comparisons, contenders

_CAVEAT = (
    " A rotation each is nearly as free as a probe each, so matching those is weak evidence of one "
    "structure."
)
_MOST_STUDIES = 12
_MOST_SOURCES = 3
"""With more single sources than this, the table has the first, and the heat map all."""

_DrawsByRow = dict[str, list[tuple[Draws, float]]]
"""For each treebank, a score's resamples and its effective number of sentences."""


def _headline(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of each objective's one metric here: UUAS where it has that."""
    return rows[
        (rows["metric"] == "uuas")
        | (rows["main"] & ~rows["objective"].isin(rows.query("metric == 'uuas'")["objective"]))
    ]


def _studies(analysis: Analysis) -> Iterator[tuple[int, str, pd.DataFrame, str]]:
    """Yield the scores of each model, probe and objective that has several treebanks.

    Each comes with its number, its title, and the end of its captions.
    """
    rows = (
        _headline(contenders(analysis)) if len(analysis.treebanks) > 1 else analysis.best.iloc[:0]
    )
    studies = [own for _, own in rows.groupby(["model", "probe", "objective"], sort=False)]
    studies = [own for own in studies if len(analysis.models) == 1 or own["training"].any()]
    for number, own in enumerate(studies[:_MOST_STUDIES], 1):
        first = own.iloc[0]
        probe = first["probe"] * (rows["probe"].nunique() > 1)
        title = joined(analysis.models[first["model"]], first["objective"], probe)
        yield number, title, own, shortened(_MOST_STUDIES, len(studies), "probes across treebanks")


def language_tables(analysis: Analysis) -> Iterator[Table]:
    for number, title, rows, left_out in _studies(analysis):
        alone = rows[rows["training"] == ""].set_index("treebank")["mean"]
        lone_source = rows["unseen"] & ~rows["trained_on"].str.contains("+", regex=False)
        if rows.loc[lone_source, "trained_on"].nunique() > _MOST_SOURCES:
            rows = rows[
                ~lone_source
                | (
                    rows["trained_on"]
                    == min(rows.loc[lone_source, "trained_on"], key=analysis.treebanks.index)
                )
            ]
        if rows["training"].str.startswith("trained on the others").any():
            rows = rows[~rows["training"].str.startswith("trained on all but") | rows["unseen"]]
        stage = rows["unseen"].map({True: 0, False: 1}) + (rows["training"] == "")
        rows = rows.assign(stage=stage, pooled=rows["trained_on"].str.count(r"\+"))
        rows = rows.sort_values(["stage", "pooled", "adapted_on"], kind="stable")
        kinds = (
            rows["unseen"]
            .map({True: "zero-shot from", False: "shared by"})
            .mask(rows["adapted_on"] > 0, "adapted from")
        )
        names = rows["training"].str.replace(r"^trained on (.*), adapted on", r"\1, on", regex=True)
        names = (kinds + " " + names.str.removeprefix("trained on ")).mask(
            names == "", "in-language"
        )
        gain = rows["treebank"].map(alone) - rows["baseline"]
        kept = ((rows["mean"] - rows["baseline"]) / gain).where(
            (gain > 0) & (rows["training"] != "")
        )
        baseline = baseline_title(rows["objective"].iloc[0])
        cells = cells_of(rows, names, rows["treebank"]).assign(gain_kept=kept.to_numpy())
        cells = pd.concat([baseline_cells(rows, baseline, rows["treebank"]), cells])
        cells = pd.concat([cells, _means(cells, _draws(analysis, rows, names))], ignore_index=True)
        cells["column"] = pd.Categorical(cells["column"], [*analysis.treebanks, "(mean)"])
        description = (
            f"{METRIC_NAMES[rows['metric'].iloc[0]]} on each treebank's test split, at the layer "
            f"that is best on the dev splits of those trained on. Kept is the share of the "
            f"in-language gain over {baseline}.{analysis.scope(rows)}{left_out}"
        )
        yield Table(f"languages_{number}", f"By treebank: {title}", description, cells)


def _draws(analysis: Analysis, rows: pd.DataFrame, names: pd.Series) -> _DrawsByRow:
    """Return, for each of the table's rows, the resampled score on each treebank that has one."""
    draws = defaultdict(list)
    for name, row in zip(names, rows.to_dict("records"), strict=True):
        if pd.notna(row["ci_low"]) and (scores := analysis.sentences(row)):
            scores = scores.only([(row["objective"], row["metric"])]).distinct()
            draws[name].append((resampled(scores)[0], effective_number(scores.terms()[1][0])))
    return draws


def _means(cells: pd.DataFrame, draws: _DrawsByRow) -> pd.DataFrame:
    """Return the mean of each row that has a score on every treebank, with its interval."""
    means = cells.groupby("row", sort=False).agg(
        mean=("mean", "mean"), count=("mean", "size"), digits=("digits", "first")
    )
    whole = means[means.pop("count") == (treebanks := cells["column"].nunique())]
    ends = {
        row: mean_interval(whole["mean"][row], *averaged(own))
        for row, own in draws.items()
        if len(own) == treebanks and row in whole.index
    }
    whole = whole.join(pd.DataFrame.from_dict(ends, "index", float, ["ci_low", "ci_high"]))
    return whole.reset_index().assign(column="(mean)")


def transfer_maps(analysis: Analysis) -> Iterator[Plot]:
    for number, title, rows, left_out in _studies(analysis):
        if not (rows := rows.query("adapted_on == 0 and rotations == 'one'"))["unseen"].any():
            continue
        scores = rows.pivot(index="trained_on", columns="treebank", values="mean")
        places = {
            own: (
                own.count("+"),
                [(name in own.split("+")) == ("+" in own) for name in analysis.treebanks],
            )
            for own in scores.index
        }
        scores = scores.loc[
            sorted(places, key=places.__getitem__), [t for t in analysis.treebanks if t in scores]
        ]
        unseen = [[target not in source.split("+") for target in scores] for source in scores.index]
        metric = rows["metric"].iloc[0]
        figure = heat_map(
            scores.rename(index=analysis.sources), axis_name(metric), digits_of(metric), unseen
        )
        figure.axes[0].set(xlabel="Tested on", ylabel="Trained on")
        caption = "On test, with one rotation. Bold scores are zero-shot, on an unseen treebank."
        yield Plot(
            f"transfer_{number}",
            f"Transfer: {title}",
            caption + analysis.scope(rows) + left_out,
            figure,
        )


def adaptation_curves(analysis: Analysis) -> Iterator[Plot]:
    for number, title, rows, left_out in _studies(analysis):
        starts = rows.loc[rows["adapted_on"] > 0, ["treebank", "trained_on"]].drop_duplicates()
        if (adapted := rows.merge(starts)).empty:
            continue
        targets, counts = (
            list(starts["treebank"].unique())[:MOST_PANELS],
            sorted(set(adapted["adapted_on"])),
        )
        figure, panels = new_panels(
            targets, "Sentences adapted on", axis_name(rows["metric"].iloc[0]), 1.9
        )
        sources = adapted["training"].str.replace(r", adapted on \d+$", "", regex=True)
        styles = {name: style_of(i) for i, name in enumerate(sources.unique())}
        for target, panel in zip(targets, panels, strict=True):
            for source, line in adapted[adapted["treebank"] == target].groupby(sources, sort=False):
                draw_curve(
                    panel, line["adapted_on"].map(counts.index), line, str(source), styles[source]
                )
            for alone in rows.loc[(rows["treebank"] == target) & (rows["training"] == ""), "mean"]:
                panel.axhline(
                    alone, color="black", linestyle="--", linewidth=1, **in_legend("in-language")
                )
            draw_baseline(panel, adapted[adapted["treebank"] == target])
            panel.set_xticks(range(len(counts)), map(str, counts))
        add_legend(figure)
        caption = (
            f"On test; 0 is zero-shot. {band_caption(adapted)}{analysis.scope(adapted)}{left_out}"
        )
        caption += shortened(MOST_PANELS, starts["treebank"].nunique(), "treebanks")
        yield Plot(f"adapting_{number}", f"Adapting: {title}", caption, figure)


def findings(analysis: Analysis) -> Iterator[str]:
    """Yield what several rotations, and adapting, gain on the mean over treebanks."""
    tests = comparisons(analysis).query("compared in ['rotations', 'adapting']")
    tests = tests.merge(_headline(contenders(analysis))[["objective", "metric"]].drop_duplicates())
    for _, own in list(tests.groupby(["compared", "objective", "a"], sort=False))[:_MOST_STUDIES]:
        test, digits = own.iloc[-1], digits_of(own["metric"].iloc[0])  # The mean comes last.
        verdict = "beats" if test["difference"] > 0 else "falls behind"
        verdict = verdict if test["p"] < SIGNIFICANCE else "cannot be told from"
        other = "one rotation for all" if test["compared"] == "rotations" else "zero-shot"
        where = f"the mean over {len(own) - 1} treebanks" if len(own) > 1 else test["treebank"]
        relation = "" if test["p"] < 0.001 else "= "
        name = test["a"].partition(", ")[2] if len(analysis.models) == 1 else test["a"]
        yield (
            f"For {test['objective']}, “{name}” {verdict} {other}, on {where}: "
            f"{METRIC_NAMES[test['metric']]} {test['difference']:+.{digits}f} "
            f"{interval_text(test, digits)}, p {relation}{p_text(test['p'])}."
            + _CAVEAT
            * ("a rotation each" in test["a"])
        )
