"""Where a probe goes wrong: accuracy by relation and edge length, and labels one by one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from orthoray.evaluation.breakdown import breakdown, confusions
from orthoray.report.models import series_names
from orthoray.report.plotting import MOST_PANELS, Plot, add_legend, in_legend, new_panels, style_of
from orthoray.report.table import Table
from orthoray.results.analysis import Analysis, joined, once, shortened
from orthoray.results.comparisons import contenders

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PROBES, _MOST_LABELLED, _MOST_RELATIONS, _MOST_CONFUSIONS = 14, 4, 20, 10
_WORD_ORDER = "word order"
_INTERVALS = " In brackets, a 95% interval over sentences."


def _shown(analysis: Analysis, metric: str) -> pd.DataFrame:
    rows = analysis.plain(contenders(analysis))
    rows = rows[(rows["metric"] == metric) & (rows["weights"] == "pretrained")]
    alone = rows[rows["training"] == ""]
    return rows if alone.empty else alone


def _share(table: pd.DataFrame, share: str) -> pd.DataFrame:
    """Return a breakdown with its precision or recall under the names that tables have."""
    ends = {f"{share}_{end}": end for end in ("ci_low", "ci_high")}
    return table.rename(columns={share: "mean"} | ends).assign(std=np.nan, digits=1)


@once
def _edges(analysis: Analysis) -> tuple[pd.DataFrame, str]:
    """Return the share of gold edges that each probe and word order find, and what is left out."""
    rows, cells = _shown(analysis, "uuas"), analysis.cells
    names = rows["variant"]
    if analysis.compares:
        names = pd.Series(series_names(analysis, rows), rows.index, str)
    probes, baselines = {}, {}
    usual: dict[tuple[str, str], pd.DataFrame] = {}
    shown = rows.assign(series=names)[names.isin(names.unique()[:_MOST_PROBES])]
    for row in shown.to_dict("records"):
        scores, dataset = analysis.sentences(row), (row["model"], row["treebank"])
        if scores and cells and (baseline := cells.baseline(*dataset, "test")):
            if (key := cells.datasets[dataset]["baseline"]) not in baselines:
                baselines[key] = breakdown(baseline).query("by != 'label'")
            own = breakdown(scores, row["n"]).query("by != 'label'")
            # Relations do not enter a distance's trial, so the treebank's may have changed since.
            if np.array_equal(own[["value", "gold"]], baselines[key][["value", "gold"]]):
                probes[row["treebank"], row["series"]] = own
                usual.setdefault((row["treebank"], _WORD_ORDER), baselines[key])
    if not probes:
        return pd.DataFrame(columns=["by"]), ""
    edges = pd.concat(probes | usual, names=["treebank", "series"]).reset_index()
    edges = _share(edges.query("value != '_'"), "recall")
    counts = edges.groupby(["treebank", "value"])["gold"].transform("max")
    edges = edges.assign(
        place=edges["treebank"].map(analysis.treebanks.index),
        order=-counts.where(edges["by"] == "relation", 0),
    )
    edges = edges.sort_values(["place", "order", "value"], kind="stable", ignore_index=True)
    return edges, shortened(_MOST_PROBES, names.nunique(), "probes")


def _series(rows: pd.DataFrame) -> list[str]:
    return sorted(rows["series"].unique(), key=lambda name: name == _WORD_ORDER)


def edge_figures(analysis: Analysis) -> Iterator[Plot]:
    edges, left_out = _edges(analysis)
    for by, rows in edges.groupby("by"):
        treebanks, subject = list(rows["treebank"].unique()), str(by).replace("_", " ")
        titles = treebanks[:MOST_PANELS] if len(analysis.treebanks) > 1 else [""]
        figure, panels = new_panels(titles, subject.capitalize(), "Gold edges found (%)", 3)
        most = _MOST_RELATIONS if len(panels) == 1 else _MOST_RELATIONS // 2
        if by == "relation":
            figure.set_figwidth(8.6)
        for treebank, panel in zip(treebanks, panels, strict=False):
            _draw_edges(panel, rows[rows["treebank"] == treebank], _series(edges), most)
        add_legend(figure)
        caption = f"{analysis.model}: UUAS on test, at the best dev layer."
        caption += " A bar is a 95% interval over sentences." * bool(rows["ci_low"].notna().any())
        caption += " The commonest relations come first; the table has all." * (by == "relation")
        caption += left_out + shortened(MOST_PANELS, len(treebanks), "treebanks")
        yield Plot(f"by_{by}", f"Accuracy by {subject}", caption, figure)


def _draw_edges(panel: "Axes", rows: pd.DataFrame, series: list[str], most: int) -> None:
    """Draw the series side by side at each value, so that no interval hides another."""
    values, ordered = list(rows["value"].unique()[:most]), rows["by"].iloc[0] == "edge_length"
    step = min(0.15, 0.8 / len(series)) / (2 if ordered else 1)
    for number, name in enumerate(series):
        own, style = rows[rows["value"].isin(values) & (rows["series"] == name)], style_of(number)
        if name == _WORD_ORDER:
            style |= {"color": "0.35", "marker": "x", "linestyle": (0, (1, 1))}
        if not ordered:
            style |= {"linestyle": "", "markersize": 4 if len(series) < 6 else 2.5}
        x = own["value"].map(values.index).astype(float) + step * (number - (len(series) - 1) / 2)
        panel.plot(x, own["mean"], **in_legend(name), **style)
        panel.vlines(x, own["ci_low"], own["ci_high"], color=style["color"], linewidth=1)
    angle, side = (0, "center") if ordered else (45, "right")
    panel.set_xticks(
        range(len(values)),
        values,
        rotation=angle,
        ha=side,
        rotation_mode="anchor",
        parse_math=False,
    )


def relation_tables(analysis: Analysis) -> Iterator[Table]:
    edges, left_out = _edges(analysis)
    for by, rows in edges.groupby("by"):
        counts = rows.groupby(["treebank", "value"])["gold"]
        names = [
            joined(
                treebank * (len(analysis.treebanks) > 1),
                f"{value} ({a:,.0f}{f' to {b:,.0f}' * (a != b)})",
            )
            for treebank, value, a, b in zip(
                rows["treebank"], rows["value"], *map(counts.transform, ("min", "max")), strict=True
            )
        ]
        columns = pd.Categorical(rows["series"], _series(rows))
        data = rows.assign(row=names, column=columns, edges=rows["gold"])
        data = data[["row", "column", "mean", "std", "digits", "edges", "ci_low", "ci_high"]]
        description = (
            "The percentage of the test split's gold edges that is found, with their number."
            + _INTERVALS * bool(rows["ci_low"].notna().any())
            + analysis.scope(rows.assign(metric="uuas", model="", split="test"))
            + left_out
        )
        yield Table(f"by_{by}", f"Edges by {str(by).replace('_', ' ')}", description, data)
    yield from _label_tables(analysis)


def _label_tables(analysis: Analysis) -> Iterator[Table]:
    rows = _shown(analysis, "label_accuracy")
    for number, row in enumerate(rows.head(_MOST_LABELLED).to_dict("records"), 1):
        if not (scores := analysis.sentences(row)):
            continue
        title = f"{row['objective']} ({row['variant']}, layer {row['layer']})"
        labels = breakdown(scores, row["n"])
        labels = labels[(labels["objective"] == row["objective"]) & (labels["by"] == "label")]
        cells = _label_cells(labels.sort_values("gold", ascending=False, kind="stable"))
        description = (
            f"{analysis.model}, on test, without punctuation; in percent."
            + _INTERVALS * bool(cells["ci_low"].notna().any())
            + shortened(_MOST_LABELLED, len(rows), "labelled probes")
        )
        yield Table(f"labels_{number}", f"Labels: {title}", description, cells)
        tallies = [own for own in scores.tallies if own.objective == row["objective"]]
        mixed = confusions(tallies, row["n"]).head(_MOST_CONFUSIONS)
        names = mixed["gold"] + " taken for " + mixed["predicted"]
        data = pd.DataFrame({"row": names, "column": "words", "mean": mixed["number"]})
        yield Table(
            f"confusions_{number}",
            f"Confusions: {title}",
            "The commonest on test, a seed.",
            data.assign(std=np.nan, digits=0),
        )


def _label_cells(labels: pd.DataFrame) -> pd.DataFrame:
    parts = {"words": labels.assign(mean=labels["gold"], digits=0)}
    parts |= {share: _share(labels, share) for share in ("precision", "recall")}
    cells = pd.concat(parts, names=["column"]).reset_index().rename(columns={"value": "row"})
    return cells[["row", "column", "mean", "std", "digits", "ci_low", "ci_high"]].dropna(
        subset="mean"
    )
