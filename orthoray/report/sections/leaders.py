"""The findings on each objective: which variant is best on dev, and how it compares on test."""

from collections.abc import Iterator

import pandas as pd

from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.report.rendering.numbers import gap_text, interval_text, mean_and_std
from orthoray.report.sections.wording import counted, listed, paragraph, scope, subject_of
from orthoray.results.analysis import Analysis
from orthoray.results.columns import Row
from orthoray.results.controls import free_score, paired_selectivities
from orthoray.results.metrics import digits_of
from orthoray.results.paired_tests import FAMILY, contenders, paired_tests


def leader_findings(analysis: Analysis) -> Iterator[str]:
    """Yield a finding for each treebank and objective, and another for its random twins."""
    best = analysis.plain(analysis.best[analysis.best["main"]])
    tested = analysis.plain(contenders(analysis).query("main"))
    rows = pd.concat([tested, best[best["split"] == "train"]])
    # A mean over several treebanks' dev splits does not compare with one treebank's.
    rows = rows.sort_values(["in_language", "dev"], ascending=False, kind="stable")
    leaders = rows.drop_duplicates(["treebank", "objective", "weights"]).to_dict("records")

    def order(row: Row) -> tuple[int, int, str]:
        treebank = analysis.treebanks.index(row["treebank"])
        return treebank, analysis.objectives.index(row["objective"]), row["weights"]

    selectivities = {
        (found.row["variant"], found.row["objective"]): found
        for found in paired_selectivities(analysis)
    }
    for row in sorted(leaders, key=order):
        if row["objective"] in analysis.controls:
            yield _control_finding(analysis, row)
            continue
        finding = _finding(analysis, row)
        if found := selectivities.get((row["variant"], row["objective"])):
            digits = digits_of(row["metric"])
            finding += (
                f" At that layer the control {found.control['objective']} has "
                f"{found.control['mean']:.{digits}f}, so the selectivity is "
                f"{found.lead.difference:.{digits}f} {interval_text(found.lead._asdict(), digits)}."
            )
        yield finding
    if unusual := scope(analysis, rows):
        yield unusual


def _finding(analysis: Analysis, row: Row) -> str:
    subject = subject_of(analysis, row["objective"], row["treebank"])
    model = analysis.models[row["model"]]
    if row["weights"] == "random":
        opening = f"For {subject}, {model} with random weights has {_score(analysis, row)}."
        return paragraph(opening, _circumstances(analysis, row))
    if len(analysis.models) > 1:
        opening = (
            f"For {subject}, {model} is the best model on dev. It has {_score(analysis, row)}."
        )
    else:
        opening = f"For {subject}, {model} has {_score(analysis, row)}."
    return paragraph(opening, _circumstances(analysis, row), *_verdicts(analysis, row))


def _control_finding(analysis: Analysis, row: Row) -> str:
    subject = subject_of(analysis, row["objective"], row["treebank"])
    if row["split"] == "train":
        opening = f"The control {subject} is memorised up to {_score(analysis, row)}."
    else:
        opening = f"The control {subject} reaches {_score(analysis, row)}."
    sentences = [opening, _circumstances(analysis, row, name_model=True)]
    digits = digits_of(row["metric"])
    if pd.notna(row["baseline"]):
        baseline = _baseline_phrase(row["baseline_title"]).capitalize()
        sentences.append(f"{baseline} gets {row['baseline']:.{digits}f} there.")
    if (free := free_score(analysis, row)) is None:
        return paragraph(*sentences)
    if row["metric"] == "spearman":
        sentences.append(
            f"Pure noise gets about {free.value:.2f}, because a word's distance to itself is "
            "always right."
        )
    else:
        sentences.append(f"Giving every word the most frequent label gets {free.value:.{digits}f}.")
    return paragraph(*sentences)


def _score(analysis: Analysis, row: Row) -> str:
    digits = digits_of(row["metric"])
    text = f"{analysis.metric_titles[row['metric']]} {mean_and_std(row, digits)} on {row['split']}"
    if pd.isna(row["ci_low"]):
        return f"{text} (n={row['n']})"
    sentences = counted(row["sentences"], "sentence")
    return f"{text} (n={row['n']}; 95% interval {interval_text(row, digits)} over {sentences})"


def _circumstances(analysis: Analysis, row: Row, name_model: bool = False) -> str:
    """Return the sentence that says which probe has the score, and where."""
    details = filter(None, [row["probe"], row["training"]])
    text = f"That is with probe {', '.join(details)}, at layer {row['layer']}"
    if name_model and len(analysis.models) > 1:
        text += f" of {analysis.models[row['model']]}"
    if row["layers"] > 1:
        split = "train" if row["split"] == "train" else "dev"
        text += f", the best of {row['layers']} layers on {split}"
    best = analysis.best
    same = best[(best["variant"] == row["variant"]) & (best["objective"] == row["objective"])]
    for dims in same.loc[same["metric"] == "dims", "mean"].head(1):
        model = analysis.job["models"][row["model"]]
        width = model["widths"][row["layer"]] if model["widths"] else model["width"]
        text += f", and in {dims:.0f} of {width} dimensions"
    return f"{text}."


def _verdicts(analysis: Analysis, row: Row) -> Iterator[str]:
    """Yield what this score is above, below, or not to be told from, by the paired tests."""
    tests = paired_tests(analysis).query("compared in ['models', 'twin', 'baseline']")
    tests = tests[(tests[FAMILY] == [row[column] for column in FAMILY]).all(axis=1)]
    digits = digits_of(row["metric"])
    gaps = []
    level = []
    for test in tests.to_dict("records"):
        if test["a"] == row["name"]:
            lead = test["difference"]
            rival = test["label_b"]
        elif test["b"] == row["name"] and test["compared"] != "baseline":
            lead = -test["difference"]
            rival = test["label_a"]
        else:
            continue
        if test["compared"] == "twin":
            rival = "its random twin"
        elif test["compared"] == "baseline":
            rival = f"{_baseline_phrase(rival)} ({row['mean'] - lead:.{digits}f})"
        if test["p"] < SIGNIFICANCE:
            gaps.append(f"{gap_text(test, digits)} {'above' if lead > 0 else 'below'} {rival}")
        else:
            level.append(rival)
    if gaps:
        yield f"It is {listed(gaps)}."
    if level:
        yield f"It cannot be told from {listed(level)}."


def _baseline_phrase(title: str) -> str:
    return f"the {title.replace(' ', '-')} baseline"
