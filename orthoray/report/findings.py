"""The report's opening: what was found, and what to bear in mind."""

from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.output.records import MANY_UNKNOWN
from orthoray.report import languages
from orthoray.report.analysis import METRIC_NAMES, Analysis, Row
from orthoray.report.comparisons import comparisons, contenders
from orthoray.report.examples import shown_joint_cells
from orthoray.report.table import digits_of, interval_text, mean_and_std
from orthoray.structures.objective import Objective


def findings(analysis: Analysis) -> Iterator[str]:
    """Yield what the paired tests carry, for the variants and layers that are best on dev."""
    if analysis.best.empty:
        return
    yield from languages.findings(analysis)
    best = analysis.plain(analysis.best[analysis.best["main"]])
    rows = analysis.plain(contenders(analysis).query("main"))
    rows = pd.concat([rows, best[best["objective"].isin(analysis.controls)]])
    # A mean over several treebanks' dev splits does not compare with one treebank's.
    rows = rows.assign(shared=rows["training"] != "").sort_values(
        ["shared", "dev"], ascending=[True, False], kind="stable"
    )
    leaders = rows.drop_duplicates(["treebank", "objective", "weights"]).to_dict("records")
    order = analysis.treebanks.index, analysis.objectives.index
    for row in sorted(
        leaders, key=lambda r: (order[0](r["treebank"]), order[1](r["objective"]), r["weights"])
    ):
        score = _score(analysis, row)
        if row["objective"] in analysis.controls:
            yield f"The control {row['objective']} is memorised up to {score}."
        elif row["weights"] == "random":
            yield f"As a control, untrained weights give {row['objective']} {score}."
        else:
            leader = f"{analysis.models[row['model']]} leads on dev. Its " * (
                len(analysis.models) > 1
            )
            yield " ".join([f"{leader}{row['objective']} has {score}.", *_verdicts(analysis, row)])
    yield from _shared_dimensions(analysis)


def _score(analysis: Analysis, row: Row) -> str:
    digits = digits_of(row["metric"])
    text = f"{METRIC_NAMES[row['metric']]} {mean_and_std(row, digits)} on {row['split']} "
    is_model = row["variant"] == analysis.models[row["model"]]  # Which the sentence has named.
    text += f"({'' if is_model else row['variant'] + '; '}n={row['n']}"
    if pd.notna(row["ci_low"]):
        text += f"; 95% interval {interval_text(row, digits)} over {row['sentences']:,} sentences"
    text += f"), at layer {row['layer']}"
    text += f", the best of {row['layers']} on {'dev' if row['split'] == 'test' else 'train'}" * (
        row["layers"] > 1
    )
    best = analysis.best
    dims = best[
        (best["variant"] == row["variant"])
        & (best["objective"] == row["objective"])
        & (best["metric"] == "dims")
    ]
    model = analysis.results.job["models"][row["model"]]
    width = widths[row["layer"]] if (widths := model.get("widths")) else model["width"]
    return text + "".join(f", in {mean:.0f} of {width} dimensions" for mean in dims["mean"][:1])


def _verdicts(analysis: Analysis, row: Row) -> Iterator[str]:
    """Yield whom this score is above, below, or not to be told from, by the paired tests."""
    tests = comparisons(analysis)
    tests = tests[
        (
            tests[["treebank", "objective", "metric"]]
            == [row["treebank"], row["objective"], row["metric"]]
        ).all(axis=1)
    ]
    others: dict[str, list[str]] = {"is above": [], "cannot be told from": [], "is below": []}
    for test in tests.to_dict("records"):
        if row["name"] in (test["a"], test["b"]) and test["compared"] in (
            "models",
            "twin",
            "baseline",
        ):
            sign, other = (1, test["b"]) if test["a"] == row["name"] else (-1, test["a"])
            baseline = f"{other.replace('_', ' ')} ({row['baseline']:.{digits_of(row['metric'])}f})"
            named = {"baseline": baseline, "twin": "its random twin"}.get(
                test["compared"], analysis.models.get(other, other)
            )
            side = "is above" if sign * test["difference"] > 0 else "is below"
            others[side if test["p"] < SIGNIFICANCE else "cannot be told from"].append(named)
    return (f"That {verdict} {_listed(names)}." for verdict, names in others.items() if names)


def _listed(names: list[str]) -> str:
    return ("; " if any(", " in name for name in names) else ", ").join(names)


def _shared_dimensions(analysis: Analysis) -> Iterator[str]:
    for cell in shown_joint_cells(analysis):
        structures = cell[["objective", "other"]].map(lambda name: Objective.named(name).structure)
        across = cell[(structures == ["dep", "lex"]).all(axis=1)]
        if not across.empty:
            means = across.groupby(["objective", "other"])[["shared_dims", "chance_dims"]].mean()
            shared, chance = means.iloc[means["shared_dims"].argmax()]
            yield (
                f"At layer {cell['layer'].iloc[0]} ({cell['variant'].iloc[0]}), a syntactic and a "
                f"lexical objective share at most {shared:.1f} dimensions (chance: {chance:.1f})."
            )


def cautions(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    if results.pending:
        yield (
            f"Part-finished: {results.pending} of {len(results.job['trials'])} trials have not "
            "run. Run the job again to finish it."
        )
    for trial, cause in list(results.failed.items())[:10]:
        yield f"{trial} failed: {cause}"
    if results.failed:
        yield f"{len(results.failed)} failed; causes are in unfinished/. A rerun tries only those."
    if results.without_weights:
        yield (
            f"The weights of {len(results.without_weights)} of {results.finished} trials are "
            "missing or damaged. Their scores are shown. Figures and similarities that need the "
            "weights are left out, or stay as they were. Run the job again to remake the weights."
        )
    if results.without_sentences:
        yield (
            f"Scores by sentence are missing or damaged, as in {results.without_sentences[0]}. "
            "The intervals, tests and tables that need them are left out. Run the job again to "
            "remake them."
        )
    versions = {(t["solver"], t.get("solver_version", 1)) for t in results.job["trials"].values()}
    if len(versions) > len(dict(versions)):
        yield (
            "Some cells are from an older version of their solver; job.json says which. "
            "No mean mixes two versions. Use a new output folder to have one version throughout."
        )
    yield from dict.fromkeys(_of_the_data(analysis))
    lacks_intervals = analysis.summary.loc[analysis.summary["main"], "ci_low"].isna().any()
    if lacks_intervals and not results.without_sentences:
        yield (
            "Some trials were stored without scores by sentence, so they have no intervals or "
            "paired tests. A new output folder has them throughout."
        )
    summary = analysis.summary
    if results.finished and not summary["main"].any():
        yield "No correlation is defined: it takes sentences of 5 to 50 words, with varied vectors."
    if idle := len(results.results.query("metric == 'sparsity_applied' and value == 0")):
        yield f"In {idle} trials DSO never fell below 1.5, so λ_S never applied; raise lambda_o."


def _of_the_data(analysis: Analysis) -> Iterator[str]:
    for dataset in analysis.results.job["datasets"]:
        model, of = (
            analysis.models[dataset["model"]],
            f" of {dataset['treebank']}" * (len(analysis.treebanks) > 1),
        )
        for_model, who = (
            (f" for {model}", model) if len(analysis.models) > 1 else ("", "this model")
        )
        for split, counts in dataset["splits"].items():
            if skipped := counts["skipped_sentences"]:
                yield f"Skipped as too long{for_model}: {skipped} of the {split} sentences{of}."
            if (share := counts.get("unknown_words", 0) / counts["words"]) >= MANY_UNKNOWN:
                yield f"{share:.0%} of the {split} words{of} are only the unknown piece to {who}."
        if repeated := dataset["splits"]["test"]["also_in_train"]:
            yield f"Also in train, word for word: {repeated} of the test sentences{of}."
