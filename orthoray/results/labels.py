"""The labels by which tables, legends and findings name a job's models and probes.

A label mentions only what varies within the job. Code never reads a label: `variants` gives it
typed columns instead.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from orthoray.output.records import JobRecord
from orthoray.results.collecting import treebanks_of
from orthoray.results.columns import Row, plus_joined
from orthoray.results.searches import LAMBDAS

SETTINGS = "solver weights norm penalty lambda_o lambda_s search train_sentences".split()
"""What the probes of one family may differ in."""
_UNSAID = {"weights": "pretrained", "lambda_s": 0, "search": "", "train_sentences": 0}
"""The values that a label never mentions."""
_OF_THE_PENALTY = "penalty", "lambda_o"


def joined(*parts: str) -> str:
    """Return those parts of a label that are not empty, with commas between them."""
    return ", ".join(filter(None, parts))


def qualifier(setting: str, value: Any) -> str:
    """Return the part of a label that gives one setting's value."""
    if setting in LAMBDAS:
        return f"{LAMBDAS[setting]}={value:g}"
    if setting == "weights":
        return f"{value} weights"
    if setting == "train_sentences":
        return f"{value:,} sentences"
    return str(value).capitalize() if setting == "norm" else str(value)


def baseline_title(name: str) -> str:
    """Return what tables call a baseline, such as `word order` for `word_order`."""
    return name.replace("_", " ")


class Labeller:
    def __init__(self, job: JobRecord, variants: pd.DataFrame) -> None:
        """`variants` has the typed columns of `variants.variant_table`."""
        self.models = _shown_model_names(job)
        """For each model's name in the CSV files, its name in tables and legends."""
        self._treebanks = treebanks_of(job)
        self._trainable = trainable_treebanks(job)
        penalised = variants[variants["penalty"] != "none"]
        self._varying = [
            setting
            for setting in SETTINGS
            if (penalised if setting in _OF_THE_PENALTY else variants)[setting].nunique() > 1
        ]
        self._families_differ = variants["family"].nunique() > 1

    def model(self, name: str) -> str:
        """Return a model's label, or nothing if the job has only one."""
        return self.models[name] if len(self.models) > 1 else ""

    def treebank(self, name: str) -> str:
        """Return a treebank's label, or nothing if the job has only one."""
        return name if len(self._treebanks) > 1 else ""

    def dataset(self, model: str, treebank: str) -> str:
        return joined(self.model(model), self.treebank(treebank))

    def sources(self, treebanks: Collection[str]) -> str:
        """Return a short label for the treebanks that a probe was trained on."""
        left_out = self._trainable - set(treebanks)
        if len(treebanks) == 1 or len(left_out) > 1:
            return plus_joined(treebanks)
        return f"all but {min(left_out)}" if left_out else "all"

    def origin(self, row: Row) -> str:
        """Return what a probe was trained on as seen from its treebank, and how it is shared."""
        if row["tests_the_left_out"]:
            return "the others"
        if row["unseen"]:
            return self.sources(row["sources"])
        sharing = {"one": "one rotation", "each": "a rotation each"}
        rotations = sharing.get(row["rotations"], f"rotations {row['rotations']}")
        return joined(self.sources(row["sources"]), rotations)

    def training(self, row: Row) -> str:
        """Return how a probe came to its treebank, or nothing if it was trained on that alone."""
        if row["in_language"]:
            return ""
        adapted = f"adapted on {row['adapted_on']}" if row["adapted_on"] else ""
        return joined(f"trained on {self.origin(row)}", adapted)

    def probes(
        self, rows: pd.DataFrame, contexts: Iterable[str] | None = None, but: Collection[str] = ()
    ) -> list[str]:
        """Return each row's family and the settings in which the job's probes differ, `but` some.

        Each label starts with one of `contexts`, if those are given.
        """
        probes = rows[["family", "searched", *SETTINGS]].to_dict("records")
        starts = [""] * len(probes) if contexts is None else contexts
        return [self._probe(probe, start, but) for probe, start in zip(probes, starts, strict=True)]

    def series(self, rows: pd.DataFrame, but: Collection[str] = ()) -> list[str]:
        """Return each row's name in a legend, where panels or columns tell the treebanks apart."""
        contexts = map(joined, rows["model"].map(self.models), rows["training"])
        return self.probes(rows, contexts, but)

    def _probe(self, probe: Row, context: str, but: Collection[str]) -> str:
        unsaid = {*but, *probe["searched"]}
        if probe["penalty"] == "none":
            unsaid.update(_OF_THE_PENALTY)
        said = [setting for setting in self._varying if setting not in unsaid]
        # A reader must learn of these even if all of the job's probes have the same.
        said += [key for key in ("weights", "train_sentences") if key not in (*said, *but)]
        qualifiers = [qualifier(key, probe[key]) for key in said if probe[key] != _UNSAID.get(key)]
        family = probe["family"] if self._families_differ or not context else ""
        return joined(context, family, *qualifiers)


def trainable_treebanks(job: JobRecord) -> set[str]:
    return {dataset["treebank"] for dataset in job["datasets"] if "train" in dataset["splits"]}


def _shown_model_names(job: JobRecord) -> dict[str, str]:
    """Return each model's name without its owner where that is unique, and never a baseline's."""
    short_names = Counter(Path(name).name for name in job["models"])
    names = {
        name: Path(name).name if short_names[Path(name).name] == 1 else name
        for name in job["models"]
    }
    baselines = (name for about in job["objectives"].values() for name in about["baselines"])
    taken = set(map(baseline_title, baselines))
    for name, shown in names.items():
        while shown in taken or (shown != names[name] and shown in names.values()):
            shown += " (model)"
        names[name] = shown
    return names
