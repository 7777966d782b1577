"""Which gold phrases a probe finds, by their length and by their label."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from orthoray.evaluation.breakdown import breakdown
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.report.rendering.table import Table
from orthoray.report.sections.wording import paragraph, shared_sentences_note, shortened
from orthoray.results.analysis import Analysis
from orthoray.results.labels import baseline_title, joined

_MOST_PROBES = 14
_GROUPINGS = {"phrase_length": "length", "phrase_label": "label"}


def phrase_tables(analysis: Analysis) -> Iterator[Table]:
    probes = _shown_probes(analysis)
    series = probes["series"].unique()
    recalls = _recalls(analysis, probes[probes["series"].isin(series[:_MOST_PROBES])])
    if recalls is None:
        return
    for by, subject in _GROUPINGS.items():
        rows = recalls[recalls["by"] == by]
        description = paragraph(
            "Each cell is the percentage of the test split's gold phrases that is found. The "
            "number of those phrases is beside the row's name.",
            "A length counts words, without punctuation." if subject == "length" else "",
            "Each probe is taken at the layer where its bracket F1 is best on dev.",
            "Brackets hold a 95% interval over sentences.",
            shared_sentences_note(analysis, rows["treebank"]),
            shortened(_MOST_PROBES, len(series), "probes"),
        )
        yield Table(f"by_{by}", f"Phrases by {subject}", description, _cells(analysis, rows, by))


def _shown_probes(analysis: Analysis) -> pd.DataFrame:
    """Return each probe's bracket F1 on test, with the heading of its column as `series`."""
    rows = analysis.plain(analysis.summary).query("metric == 'bracket_f1'")
    if rows.empty:
        return rows.assign(series="")
    rows = analysis.at_best_layer(rows, "bracket_f1").query("split == 'test'")
    if rows["in_language"].any():
        rows = rows[rows["in_language"]]
    probes = analysis.labels.series(rows) if analysis.compares else rows["variant"]
    objectives = rows["objective"] if rows["objective"].nunique() > 1 else [""] * len(rows)
    return rows.assign(series=list(map(joined, objectives, probes)))


def _recalls(analysis: Analysis, probes: pd.DataFrame) -> pd.DataFrame | None:
    """Return the recall of each probe and then of each baseline, or None if there is no probe."""
    of_probes = {}
    of_baselines = {}
    for row in probes.to_dict("records"):
        if (scores := analysis.sentences(row)) is None:
            continue
        objective = row["objective"]
        of_probes[row["treebank"], objective, row["series"]] = _recall(scores, objective, row["n"])
        for baseline in analysis.cells.baselines((row["model"], row["treebank"]), "test"):
            if (objective, "bracket_f1") in baseline.scores.measures:
                key = row["treebank"], objective, baseline_title(baseline.names[objective])
                if key not in of_baselines:
                    of_baselines[key] = _recall(baseline.scores, objective)
    if not of_probes:
        return None
    names = ["treebank", "objective", "series"]
    return pd.concat(of_probes | of_baselines, names=names).reset_index(names)


def _recall(scores: SentenceScores, objective: str, seeds: int = 1) -> pd.DataFrame:
    table = breakdown(scores, seeds)
    table = table[(table["objective"] == objective) & table["by"].isin(_GROUPINGS)]
    return table.drop(columns="objective")


def _cells(analysis: Analysis, rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return the lengths from the shortest up, or the labels from the most frequent down."""
    columns = pd.CategoricalDtype(rows["series"].unique())
    # A band's name starts with its least length.
    lengths = pd.to_numeric(rows["value"].str.extract(r"^(\d+)", expand=False))
    counts = rows.groupby(["treebank", "objective", "value"])["gold"].transform("max")
    rows = rows.assign(
        treebank_rank=rows["treebank"].map(analysis.treebanks.index),
        rank=lengths if by == "phrase_length" else -counts,
        phrases=counts,
    ).sort_values(["treebank_rank", "objective", "rank", "value"], kind="stable", ignore_index=True)
    has_several = rows["objective"].nunique() > 1
    headings = [
        joined(
            analysis.labels.treebank(row["treebank"]),
            row["objective"] if has_several else "",
            f"{row['value']} ({row['phrases']:,.0f})",
        )
        for row in rows.to_dict("records")
    ]
    return pd.DataFrame(
        {
            "row": pd.Series(headings, rows.index, "str"),
            "column": rows["series"].astype(columns),
            "mean": rows["recall"],
            "std": np.nan,
            "digits": 1,
            "phrases": rows["gold"],
            "ci_low": rows["recall_ci_low"],
            "ci_high": rows["recall_ci_high"],
        }
    )
