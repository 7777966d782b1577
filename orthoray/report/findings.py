"""The report's opening: what was found, and what to bear in mind."""

from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.output.records import MANY_UNKNOWN
from orthoray.report import languages
from orthoray.report.examples import shown_joint_cells
from orthoray.report.models import equal_steps
from orthoray.report.table import digits_of, interval_text, mean_and_std
from orthoray.results.analysis import METRIC_NAMES, Analysis, Row, baseline_title
from orthoray.results.comparisons import comparisons, contenders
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
    if scope := analysis.scope(rows):
        yield scope.strip()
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
    rivals = contenders(analysis)
    labels = dict(zip(rivals["name"], rivals["label"], strict=True))
    for test in tests.query("compared in ['models', 'twin', 'baseline']").to_dict("records"):
        is_baseline = test["compared"] == "baseline"
        if row["name"] == test["a"] or (row["name"] == test["b"] and not is_baseline):
            sign, other = (1, test["b"]) if test["a"] == row["name"] else (-1, test["a"])
            if is_baseline:
                value = f"{row['baseline']:.{digits_of(row['metric'])}f}"
                named = f"{baseline_title(row['objective'])} ({value})"
            else:
                named = "its random twin" if test["compared"] == "twin" else labels[other]
            side = "is above" if sign * test["difference"] > 0 else "is below"
            others[side if test["p"] < SIGNIFICANCE else "cannot be told from"].append(named)
    return (f"That {verdict} {_listed(names)}." for verdict, names in others.items() if names)


def _listed(names: list[str]) -> str:
    return ("; " if any(", " in name for name in names) else ", ").join(names)


def _shared_dimensions(analysis: Analysis) -> Iterator[str]:
    for cell in shown_joint_cells(analysis):
        structures = cell[["objective", "other"]].map(lambda name: Objective.named(name).structure)
        across = cell[(structures == ["dep", "lex"]).all(axis=1)]
        means = cell.groupby(["objective", "other"])[["shared_dims", "share"]].mean()
        pairs = means.loc[across.set_index(["objective", "other"]).index.unique()].dropna()
        if pairs.empty:
            continue
        (objective, other), most = next(pairs.sort_values("share", ascending=False).iterrows())
        text = (
            f"At layer {cell['layer'].iloc[0]} ({cell['variant'].iloc[0]}), the syntactic and the "
            f"lexical objective that overlap most are {objective} and {other}. They share "
            f"{most['shared_dims']:.1f} dimensions, or {most['share']:.0%} of the smaller set."
        )
        shares = means.loc[objective, "share"].filter(analysis.controls).dropna()
        controls = " and ".join(f"{share:.0%} with {name}" for name, share in shares.items())
        yield text + f" For comparison, {objective} shares {controls}." * bool(controls)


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
    if results.remnants:
        yield (
            f"The correlations of {len(results.remnants)} of {results.finished} trials are left "
            "out: an earlier release took them over the few sentences of 5 to 50 words. Run the "
            "job again to have them over every length."
        )
    versions = {(t["solver"], t.get("solver_version", 1)) for t in results.job["trials"].values()}
    if len(versions) > len(dict(versions)):
        yield (
            "Some cells are from an older version of their solver; job.json says which. "
            "No mean mixes two versions. Use a new output folder to have one version throughout."
        )
    yield from equal_steps(analysis)
    yield from dict.fromkeys(_of_the_data(analysis))
    lacks_intervals = analysis.summary.loc[analysis.summary["main"], "ci_low"].isna().any()
    if lacks_intervals and not results.without_sentences:
        yield (
            "Some trials were stored without scores by sentence, so they have no intervals or "
            "paired tests. A new output folder has them throughout."
        )
    summary = analysis.summary
    if results.finished and not results.remnants and not summary["main"].any():
        yield "No correlation is defined: it takes sentences of over two words, whose vectors vary."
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
            if left_out := counts.get("left_out"):
                yield f"Left out of training, being in dev or test too: {left_out} sentences{of}."
            if skipped := counts["skipped_sentences"]:
                yield f"Skipped as too long{for_model}: {skipped} of the {split} sentences{of}."
            if (share := counts.get("unknown_words", 0) / counts["words"]) >= MANY_UNKNOWN:
                yield f"{share:.0%} of the {split} words{of} are only the unknown piece to {who}."
        if repeated := dataset["splits"]["test"]["also_in_train"]:
            yield (
                f"An earlier release trained these probes on {repeated} of the test sentences{of}. "
                "Run the job again to train without them."
            )
    for trial in analysis.results.job["trials"].values():
        for treebank, count in trial.get("left_out", {}).items():
            yield (
                "Left out of training, where a probe is scored on them in another treebank: "
                f"{count} more sentences of {treebank}."
            )
