"""The papers' tables. Each function gives as many as the results allow, which may be none."""

from collections.abc import Iterator

import pandas as pd

from orthoray.job.presets import in_order
from orthoray.probes.settings import is_penalised
from orthoray.report import languages, models, relations, selectivity
from orthoray.report.examples import examples, joint_cells_left_out, shown_joint_cells
from orthoray.report.table import Table, baseline_cells, cells_of
from orthoray.results.analysis import (
    METRIC_NAMES,
    Analysis,
    baseline_title,
    joined,
    p_value,
    qualifier,
)
from orthoray.structures.objective import TREE_DEPTH, TREE_DISTANCE, TREE_LABEL

_ON_DEV = "at the layer that is best on dev"


def _metric_columns(rows: pd.DataFrame, titles: dict[str, str], row: pd.Series) -> pd.DataFrame:
    column = rows["metric"].map(titles).astype(pd.CategoricalDtype(list(titles.values())))
    return cells_of(rows, row, column).dropna(subset="column")


def _named(rows: pd.DataFrame, labels: object) -> pd.Series:
    return rows["objective"] + " (" + pd.Series(labels, rows.index, "str") + ")"


def _with_baselines(
    rows: pd.DataFrame, titles: dict[str, str], row: pd.Series, of: pd.Series
) -> pd.DataFrame:
    """Return a row for each probe, and then one for each baseline, named after what it is `of`."""
    columns = rows["metric"].map(titles).astype(pd.CategoricalDtype(list(titles.values())))
    where = rows["treebank"] * int(rows["treebank"].nunique() > 1)
    names = [
        joined(*parts)
        for parts in zip(of, where, map(baseline_title, rows["objective"]), strict=True)
    ]
    baselines = baseline_cells(rows, names, columns).dropna(subset="column")
    return pd.concat([_metric_columns(rows, titles, row), baselines], ignore_index=True)


def _beside_word_order(rows: pd.DataFrame, titles: dict[str, str], row: pd.Series) -> pd.DataFrame:
    """Return a column for each metric, and a last one with the ρ of word order."""
    cells = _metric_columns(rows, titles, row)
    shown = (rows["metric"] == "spearman") & row.isin(cells["row"])
    cells = pd.concat([cells, baseline_cells(rows[shown], row[shown], "ρ, word order")])
    return cells.astype({"column": pd.CategoricalDtype([*titles.values(), "ρ, word order"])})


def best_layers(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.plain(analysis.best[analysis.best["main"]])
    if rows.empty:
        return
    names = list(map(joined, rows["objective"], rows["place"]))
    cells = cells_of(rows, names, rows["probe"]).assign(
        best=False, tied=False, p_against_best=float("nan")
    )
    # A control is scored on train, and the less a probe memorises the better.
    merits = (rows["dev"] * (1 - 2 * rows["objective"].isin(analysis.controls))).to_numpy()
    for _, rivals in cells[(rows["family"] != "I").to_numpy()].groupby("row"):
        if len(rivals) > 1:
            top = rivals.index[merits[rivals.index].argmax()]
            p = [p_value(rival, rivals.loc[top]) for _, rival in rivals.iterrows()]
            cells.loc[top, "best"] = True
            cells.loc[rivals.index, "p_against_best"] = p
            cells.loc[rivals.index, "tied"] = [value >= 0.05 for value in p]
    baselines = baseline_cells(rows, names, rows["objective"].map(baseline_title))
    derived = selectivity.derived_cells(analysis)
    data = pd.concat([cells, baselines, derived], ignore_index=True)
    data["column"] = pd.Categorical(
        data["column"], [*analysis.summary["probe"].unique(), *baselines["column"].unique()]
    )
    description = f"Spearman's ρ on test, {_ON_DEV}."
    if (rows["metric"] != "spearman").any():
        description += " For labels, accuracy in percent."
    if analysis.controls:
        description += " Controls are scored on train, where they peak; lower is better."
    description += selectivity.caption(derived)
    if cells["best"].any():
        description += (
            " Underlined: the row's best on dev, I aside. Bold: level with it across seeds "
            "(t-test, p ≥ .05), which says nothing of other sentences."
        )
    yield Table("best_layers", "Best layers", description + analysis.scope(rows), data)


def dimensions(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.plain(analysis.best)
    titles = {"dims": "dimensions", "spearman_selected": "ρ, only these"}
    titles |= {f"spearman_drop{share}": f"ρ, {share}% dropped" for share in (25, 33, 50)}
    description = (
        f"Dimensions with a scaling weight above 1e-4, {_ON_DEV}, and ρ with only those or with a "
        "random share of them dropped."
    )
    cells = _beside_word_order(rows, titles, _named(rows, rows["variant"]))
    yield Table("dimensions", "Dimensions", description + analysis.scope(rows), cells)


def sparsity(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.by_lambda_s.query("kind not in ['linear', 'polar']")
    if (rows["lambda_s"] > 0).any():
        names = _named(rows, rows["series"])
        swept = names.isin(names[rows["lambda_s"] > 0])
        rows, names = rows[swept], names[swept]
        rows = rows.assign(name=names, order=pd.factorize(names)[0]).sort_values(
            ["order", "lambda_s"]
        )
        names = (
            rows["name"] + ", " + rows["lambda_s"].map(lambda value: qualifier("lambda_s", value))
        )
        cells = _beside_word_order(rows, {"dims": "dimensions", "spearman": "ρ"}, names)
        description = f"Under an L1 penalty on the scaling, {_ON_DEV}.{analysis.scope(rows)}"
        yield Table("sparsity", "Sparsity", description, cells)


def overlaps(analysis: Analysis) -> Iterator[Table]:
    for number, cell in enumerate(shown_joint_cells(analysis), 1):
        first = cell.iloc[0]
        order = {name: rank for rank, name in enumerate(in_order(first["objectives"].split("+")))}
        upper = cell[cell["objective"].map(order) <= cell["other"].map(order)]
        data = upper.groupby(["objective", "other", "solver"], sort=False).agg(
            mean=("shared_dims", "mean"),
            std=("shared_dims", "std"),
            n=("shared_dims", "count"),
            share=("share", "mean"),
        )
        data = data.reset_index().rename(columns={"objective": "row", "other": "column"})
        data.loc[data["row"] == data["column"], "share"] = float("nan")
        controls = ", ".join(name for name in order if name in analysis.controls)
        reading = (
            f"Read it beside what each objective shares with a control ({controls})."
            if controls
            else "To see what unrelated objectives share, add a control such as rnd_distance to "
            "this probe."
        )
        yield Table(
            f"overlap_{number}_layer_{first['layer']}",
            f"Shared dimensions: {first['variant']}, layer {first['layer']}",
            "Dimensions that both objectives select; on the diagonal, all that one selects. The "
            f"percentage is the share of the smaller set. {reading}"
            + joint_cells_left_out(analysis),
            data.assign(digits=int(data["n"].max() > 1)),
        )


def parsing(analysis: Analysis) -> Iterator[Table]:
    titles = {name: title for name, title in METRIC_NAMES.items() if name != "spearman"}
    summary = analysis.plain(analysis.summary)
    summary = summary[summary["objective"].isin([TREE_DEPTH, TREE_DISTANCE, TREE_LABEL])]
    rows = pd.concat(
        [analysis.at_best_layer(summary[summary["metric"] == m], m) for m in titles],
        ignore_index=True,
    )
    description = "Percent on test, without punctuation, each at the layer where it is best on dev."
    if analysis.results.job["pairs"]:
        description += " For I, II and A, UAS joins two probes that were trained apart."
    cells = _with_baselines(rows, titles, rows["variant"], pd.Series("", rows.index))
    yield Table("parsing", "Parsing", description + analysis.scope(rows), cells)


def norms(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.untried(analysis.best[analysis.best["metric"] == "spearman"])
    if (rows["norm"] != "l2").any():
        names = _named(rows, analysis.labels(rows, but=["norm"]))
        cells = cells_of(rows, names, rows["norm"].str.capitalize().astype("category"))
        baselines = baseline_cells(rows, names, "word order")
        columns = [*cells["column"].cat.categories, "word order"]
        cells = pd.concat([cells, baselines]).astype({"column": pd.CategoricalDtype(columns)})
        description = f"Spearman's ρ by the probe's norm, {_ON_DEV}.{analysis.scope(rows)}"
        yield Table("norms", "Norms", description, cells)


def correlations(analysis: Analysis) -> Iterator[Table]:
    rows = analysis.plain(analysis.best)
    titles = {
        "pearson": "Pearson",
        "spearman": "Spearman",
        "kendall": "Kendall τ-b",
        "spearman_offdiag": "Spearman, no diagonal",
        "spearman_rowwise": "Spearman, by row",
    }
    description = (
        f"Other measures, {_ON_DEV}. A distance matrix's diagonal is always right, so it lifts ρ."
    )
    cells = _with_baselines(rows, titles, _named(rows, rows["variant"]), rows["objective"])
    yield Table("correlations", "Correlations", description + analysis.scope(rows), cells)


def sizes(analysis: Analysis) -> Iterator[Table]:
    titles = {name: name.replace("_", " ") for name in ("parameters", "degrees_of_freedom")}
    titles["train_seconds"] = "seconds to train"
    rows = analysis.plain(analysis.seeds[analysis.seeds["metric"].isin(titles)])
    data = rows.groupby(["variant", "metric", "solver"], sort=False)["value"]
    cells = data.agg(mean="mean", std="std", n="count").reset_index()
    timed = cells["metric"] == "train_seconds"
    cells = cells.assign(std=cells["std"].where(timed), n=cells["n"].where(timed), digits=timed * 1)
    cells = cells.assign(row=cells.pop("variant"), column=cells.pop("metric").map(titles))
    yield Table("sizes", "Size and time", "Per probe, over all layers and objectives.", cells)


def searches(analysis: Analysis) -> Iterator[Table]:
    job, stopped = analysis.results.job, set(analysis.results.stopped)
    lines = []
    for number, search in enumerate(job["searches"], 1):
        trial = job["trials"][search["winner"] or search["candidates"][0]]
        penalised = is_penalised(trial["kind"], trial["solver"])
        chosen = [
            qualifier(key, dict(trial)[key]) for key in ("lambda_s", "lambda_o")[: 1 + penalised]
        ]
        texts = {
            "goal on dev": search["goal"],
            "tolerance": f"{search['tolerance']:g}" if search["goal"] == "fewest_dims" else "",
            "values tried": str(len(search["candidates"])),
            "stopped early": str(len(stopped.intersection(search["candidates"]))),
            "chosen": ", ".join(chosen) if search["winner"] else "not yet",
        }
        place = analysis.place(trial["model"], "+".join(trial["trained_on"]))
        row = joined(f"{number}. {'+'.join(trial['objectives'])}", place, f"layer {trial['layer']}")
        lines += [(row, column, text, trial["solver"]) for column, text in texts.items()]
    data = pd.DataFrame(lines, columns=["row", "column", "text", "solver"])
    yield Table("searches", "λ searches", "Trials that were stopped early enter no mean.", data)


def trees(analysis: Analysis) -> Iterator[Table]:
    for number, example in enumerate(examples(analysis), 1):
        predicted = "predicted head" if example.directed else "predicted neighbour"
        columns = {"word": example.words, "gold head": [str(head + 1) for head in example.gold]}
        columns[predicted] = [str(head + 1) if head >= 0 else "" for head in example.predicted]
        words = range(len(example.words))
        lines = [(str(i + 1), name, texts[i]) for i in words for name, texts in columns.items()]
        data = pd.DataFrame(lines, columns=["row", "column", "text"]).assign(solver=example.solver)
        yield Table(f"tree_{number}", f"Example tree {number}", f"By {example.probe}.", data)


def treebank(analysis: Analysis) -> Iterator[Table]:
    datasets, lines = analysis.results.job["datasets"], []
    for dataset in datasets:
        place = analysis.place(dataset["model"], dataset["treebank"])
        lines += [
            (joined(place, split), key.replace("_", " "), f"{count:,}")
            for split, counts in dataset["splits"].items()
            for key, count in counts.items()
        ]
    limits = " or ".join(map(str, sorted({dataset["max_pieces"] for dataset in datasets})))
    description = (
        f"Sentences of over {limits} pieces are skipped. "
        "An erased word is one that the tokenizer drops; it gets the unknown piece. "
        "An unknown word has no other piece."
    )
    data = pd.DataFrame(lines, columns=["row", "column", "text"])
    yield Table("treebank", "Data", description, data)


_OF_RESULTS = [
    models.comparison_table,
    languages.language_tables,
    best_layers,
    parsing,
    models.paired_tests_table,
    relations.relation_tables,
    dimensions,
    sparsity,
    searches,
    overlaps,
    norms,
    correlations,
    sizes,
    trees,
]
"""The report's tables, in order. One that is listed here is in the page, the files and MLflow."""


def all_tables(analysis: Analysis) -> list[Table]:
    makers = [*(_OF_RESULTS if analysis.results.finished else ()), treebank]
    return [table for make in makers for table in make(analysis) if not table.data.empty]
