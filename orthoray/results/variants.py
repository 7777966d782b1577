"""What a job's probes differ in, as typed columns.

A *probe* is a family, such as the paper's A or E, with its settings. Its *context* is a model, a
treebank, and the way in which it came to that treebank. A *variant* is a probe in a context, at any
layer and with any seed.
"""

from itertools import product

import pandas as pd

from orthoray.output.records import JobRecord
from orthoray.results.collecting import treebanks_of
from orthoray.results.columns import DATA, Row, plus_joined, training_treebanks
from orthoray.results.labels import SETTINGS, Labeller, joined, trainable_treebanks

VARIANT = ["kind", "objectives", *SETTINGS, "only_tried", "searched", *DATA]
"""Scores that agree in these columns belong to one variant."""
_FAMILY_ORDER = {family: rank for rank, family in enumerate(["I", "II", "A", "B", "C/D", "E"])}
_WITHOUT_EXPERIMENT = {"lambda_s": 0.0, "norm": "l2", "train_sentences": 0}
"""The settings that have tables of their own, each with its ordinary value."""


def by_treebank(job: JobRecord, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows, with those of no treebank, such as `dims`, under each one trained on."""
    if not (rows["treebank"] == "").any():
        return rows
    sources = _sources(job)
    treebanks = [
        (treebank,) if treebank else sources[trained_on]
        for treebank, trained_on in zip(rows["treebank"], rows["trained_on"], strict=True)
    ]
    return rows.assign(treebank=treebanks).explode("treebank", ignore_index=True)


def variant_table(job: JobRecord, summary: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each variant, in the report's order, with the columns `VARIANT` and these:

    family              a column of the paper's Table 1, or else the probe's objectives
    objective_names     the probe's objectives, as a tuple
    sources             the treebanks that it was trained on, as a tuple
    in_language         whether it was trained on the scored treebank alone
    unseen              whether the scored treebank is none of its sources
    leaves_one_out      whether its sources are several, and lack just one of the job's
    tests_the_left_out  whether that one is the scored treebank
    experiment          whether it only varies another variant's sparsity, norm or sample
    """
    variants = summary[VARIANT].drop_duplicates(ignore_index=True)
    trials = {(t["kind"], plus_joined(t["objectives"])): t for t in job["trials"].values()}
    sources = _sources(job)
    trainable = trainable_treebanks(job)

    def described(variant: Row) -> Row:
        trial = trials[variant["kind"], variant["objectives"]]
        trained_on = sources[variant["trained_on"]]
        left_out = trainable - set(trained_on)
        leaves_one_out = len(trained_on) > 1 and len(left_out) == 1
        preset = "C/D" if trial["preset"] in ("C", "D") else trial["preset"]
        return {
            "family": preset or variant["objectives"],
            "objective_names": tuple(trial["objectives"]),
            "sources": trained_on,
            "in_language": trained_on == (variant["treebank"],),
            "unseen": variant["treebank"] not in trained_on,
            "leaves_one_out": leaves_one_out,
            "tests_the_left_out": leaves_one_out and variant["treebank"] in left_out,
        }

    flags = dict.fromkeys(["in_language", "unseen", "leaves_one_out", "tests_the_left_out"], bool)
    descriptions = pd.DataFrame(
        map(described, variants.to_dict("records")),
        variants.index,
        ["family", "objective_names", "sources", *flags],
    ).astype(flags)
    descriptions["experiment"] = _are_experiments(variants, summary)
    return _in_report_order(job, variants.join(descriptions))


def with_labels(variants: pd.DataFrame, labels: Labeller) -> pd.DataFrame:
    """Return the variants with the labels `training`, `context`, `probe` and `variant`."""
    rows = variants.to_dict("records")
    training = [labels.training(row) for row in rows]
    datasets = [labels.dataset(row["model"], row["treebank"]) for row in rows]
    contexts = list(map(joined, datasets, training))
    columns = {
        "training": training,
        "context": contexts,
        "probe": labels.probes(variants),
        "variant": labels.probes(variants, contexts),
    }
    return variants.assign(**columns).astype(dict.fromkeys(columns, str))


def _sources(job: JobRecord) -> dict[str, tuple[str, ...]]:
    """Return the treebanks that each value of the column `trained_on` stands for."""
    treebanks = treebanks_of(job)
    found = {training_treebanks(trial, treebanks) for trial in job["trials"].values()}
    return {plus_joined(sources): sources for sources in found}


def _are_experiments(variants: pd.DataFrame, summary: pd.DataFrame) -> pd.Series:
    """Return which variants the job also has with ordinary settings, at all of their layers.

    The values that a search has only tried count among them.
    """
    layers: dict[tuple[object, ...], set[int]] = {}
    for *variant, layer in summary[[*VARIANT, "layer"]].drop_duplicates().itertuples(index=False):
        layers.setdefault(tuple(variant), set()).add(layer)

    def is_experiment(variant: Row) -> bool:
        key = tuple(variant.values())
        choices = [
            (value, _WITHOUT_EXPERIMENT[column]) if column in _WITHOUT_EXPERIMENT else (value,)
            for column, value in variant.items()
        ]
        plainer = set(product(*choices)) - {key}
        return any(layers[key] <= layers.get(other, set()) for other in plainer)

    found = pd.Series(map(is_experiment, variants.to_dict("records")), variants.index, bool)
    return found | variants["only_tried"].astype(bool)


def _in_report_order(job: JobRecord, variants: pd.DataFrame) -> pd.DataFrame:
    ranks = {
        "model_rank": variants["model"].map(list(job["models"]).index),
        "treebank_rank": variants["treebank"].map(treebanks_of(job).index),
        "family_rank": variants["family"].map(_FAMILY_ORDER),
        "source_count": variants["sources"].map(len),
    }
    order = ["model_rank", "treebank_rank", "family_rank", "family", *SETTINGS]
    order += ["source_count", "adapted_on"]
    return variants.assign(**ranks).sort_values(order).drop(columns=list(ranks))
