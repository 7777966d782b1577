"""Comparing probes: their labels, their best layers, and whether they differ across seeds."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from orthoray.evaluation.sentence_scores import (
    ACCURACIES,
    LONGEST,
    SHORTEST,
    SHORTEST_OF_ANY,
    SentenceScores,
    counts_every_length,
)
from orthoray.job.presets import PRESETS, in_order, preset_of
from orthoray.results.results import CELL, DATA, MEASURE, Results, baseline_name
from orthoray.results.searches import LAMBDAS, TRIED, SearchRoles, with_no_search
from orthoray.results.shared_sentences import on_shared_sentences, uneven_splits
from orthoray.structures.objective import READOUTS, readout_of

T = TypeVar("T")
Row = dict[Any, Any]
SETTINGS = ["solver", "weights", "norm", "penalty", "lambda_o", "lambda_s", "search"]
METRIC_NAMES = {
    "spearman": "ρ",
    "uuas": "UUAS",
    "uas": "UAS",
    "las": "LAS",
    "root_accuracy": "root accuracy",
    "label_accuracy": "label accuracy",
}
_ORDER = {preset: rank for rank, preset in enumerate([*PRESETS[:4], "C/D", "E"])}
_ONE_PROBE = ["probe", "model", "trained_on", "rotations", "objective"]
"""Scores that agree in these come from the same trials at each layer, so they share a best one."""


def family(kind: str, objectives: str) -> str:
    """Return a column of the paper's Table 1, or else the objectives themselves."""
    preset = preset_of(kind, objectives.split("+"))
    return "C/D" if preset in ("C", "D") else preset or objectives


def qualifier(setting: str, value: Any) -> str:
    if setting.startswith("lambda"):
        return f"λ_{setting[-1].upper()}={value:g}"
    return {"weights": f"{value} weights", "norm": str(value).capitalize()}.get(setting, str(value))


def _are_experiments(variants: pd.DataFrame, summary: pd.DataFrame) -> list[bool]:
    """Return which variants the job also has without λ_S, or under L2, at all of their layers.

    The values that a search has tried count among them.
    """
    layers = summary.groupby(list(variants))["layer"].agg(set).to_dict()

    def is_experiment(own: Row) -> bool:
        usual = ({"lambda_s": 0.0}, {"norm": "l2"}, {"lambda_s": 0.0, "norm": "l2"})
        others = {tuple((own | change).values()) for change in usual} - {tuple(own.values())}
        its_layers = layers[tuple(own.values())]
        return own["search"] == TRIED or any(its_layers <= layers.get(o, set()) for o in others)

    return list(map(is_experiment, variants.to_dict("records")))


def _by_treebank(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with those of no treebank, such as `dims`, under each that was trained on."""
    if not (of_none := rows["treebank"] == "").any():
        return rows
    treebanks = rows["treebank"].mask(of_none, rows["trained_on"]).str.split("+")
    return rows.assign(treebank=treebanks).explode("treebank", ignore_index=True)


def _shown_names(models: Collection[str]) -> dict[str, str]:
    """Return each model's name without its owner where that is unique, and never a baseline's."""
    short = Counter(Path(name).name for name in models)
    names = {name: Path(name).name if short[Path(name).name] == 1 else name for name in models}
    taken = {baseline_title(readout.name) for readout in READOUTS}
    for name, shown in names.items():
        while shown in taken or (shown != names[name] and shown in names.values()):
            shown += " (model)"
        names[name] = shown
    return names


class Analysis:
    """A job's results by variant, with each one's best layer.

    A *probe* is a family with its settings. A *place* is a model, a treebank and how the probe came
    to it, as far as the job has several. A *variant* is a probe in a place, at any layer and seed.

    Its rows are made for comparing: all models are scored on the same sentences, and a search's
    winners are one probe. With `as_stored`, they are those of the CSV files.
    """

    def __init__(self, results: Results, as_stored: bool = False) -> None:
        self.results, job = results, results.job
        compared = results if as_stored else on_shared_sentences(results)
        marked = with_no_search if as_stored else SearchRoles(results).marked
        self.cells = compared.by_sentence
        self._uneven = set() if as_stored else uneven_splits(results)
        self.controls: list[str] = job["controls"]
        self.models = _shown_names(job["models"])
        """From each model's name in the CSV files to that in tables and legends."""
        self.treebanks = list(dict.fromkeys(own["treebank"] for own in job["datasets"]))
        self._trainable = {own["treebank"] for own in job["datasets"] if "train" in own["splits"]}
        keys = ["kind", "objectives", *SETTINGS, *DATA]
        summary = _by_treebank(marked(compared.summary))
        self._variants = variants = self._ordered(summary[keys].drop_duplicates())
        self._name(variants)
        variants["experiment"] = _are_experiments(variants[keys], summary)
        self.summary = self._with_baselines(variants.merge(summary, on=keys))
        self.seeds = variants.merge(_by_treebank(marked(compared.results)), on=keys)
        self.overlap = variants.merge(_by_treebank(marked(compared.overlap)), on=keys)
        self.objectives = in_order([name for name in self.summary["objective"].unique() if name])
        main = {name: readout_of(name).metric for name in self.objectives}
        for rows in (self.summary, self.seeds):
            rows["main"] = rows["metric"] == rows["objective"].map(main)

    def as_stored(self) -> "Analysis":
        """Return the analysis whose rows are those of the CSV files."""
        differs = self._uneven or self.results.job["searches"]
        return Analysis(self.results, as_stored=True) if differs else self

    @property
    def model(self) -> str:
        """What the report is about: the model, or how many there are."""
        names = list(self.models.values())
        return " and ".join(names) if len(names) < 3 else f"{len(names)} models"

    @property
    def compares(self) -> bool:
        return len(self.results.job["datasets"]) > 1

    def _ordered(self, variants: pd.DataFrame) -> pd.DataFrame:
        variants["family"] = list(map(family, variants["kind"], variants["objectives"]))
        ranks = {
            "model": {name: rank for rank, name in enumerate(self.models)},
            "treebank": {name: rank for rank, name in enumerate(self.treebanks)},
            "rank": _ORDER,
            "trained_on": {name: len(name.split("+")) for name in variants["trained_on"].unique()},
        }
        ordered = variants.assign(rank=variants["family"]).sort_values(
            ["model", "treebank", "rank", "family", *SETTINGS, "trained_on", "adapted_on"],
            key=lambda column: column.map(ranks[column.name]) if column.name in ranks else column,
        )
        return ordered.drop(columns="rank")

    def _name(self, variants: pd.DataFrame) -> None:
        rows = variants.to_dict("records")
        variants["unseen"] = [row["treebank"] not in row["trained_on"].split("+") for row in rows]
        variants["training"] = list(map(self._training, rows))
        variants["place"] = [
            joined(self.place(row["model"], row["treebank"]), training)
            for row, training in zip(rows, variants["training"], strict=True)
        ]
        variants["probe"] = self.labels(variants.assign(place=""))
        variants["variant"] = self.labels(variants)

    def place(self, model: str, treebank: str) -> str:
        """Return the names of a model and a treebank, as far as the job has several."""
        several = len(self.models) > 1, len(self.treebanks) > 1
        return joined(self.models[model] * several[0], treebank * several[1])

    def _training(self, row: Row) -> str:
        """Return how the probe came to its treebank; nothing if it was trained on that alone."""
        if row["trained_on"] == row["treebank"]:
            return ""
        trained = set(row["trained_on"].split("+"))
        source, left_out = self.sources(row["trained_on"]), self._trainable - trained
        if len(trained) > 1 and left_out == {row["treebank"]}:
            source = "the others"
        rotations = {"one": "one rotation", "each": "a rotation each"}
        sharing = rotations.get(row["rotations"], f"rotations {row['rotations']}")
        adapted = f"adapted on {row['adapted_on']}" if row["adapted_on"] else ""
        return joined(f"trained on {source}", sharing * (row["treebank"] in trained), adapted)

    def sources(self, trained_on: str) -> str:
        """Return a short name for the treebanks that a probe was trained on."""
        left_out = self._trainable - set(trained_on.split("+"))
        if "+" not in trained_on or len(left_out) > 1:
            return trained_on
        return f"all but {min(left_out)}" if left_out else "all"

    def _with_baselines(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with the baseline's score on the same sentences, where there is one."""

        @cache
        def values(model: str, treebank: str, split: str) -> dict[tuple[str, str], float]:
            scores = self.cells.baseline(model, treebank, split) if self.cells else None
            return scores.values() if scores else {}

        rows = zip(*(summary[key].tolist() for key in ("model", "treebank", *MEASURE)), strict=True)
        found = [values(m, t, split).get((name, metric)) for m, t, name, split, metric in rows]
        return summary.assign(baseline=pd.Series(found, summary.index, float))

    def sentences(self, row: Any) -> SentenceScores | None:
        """Return the values by sentence of the cell and split that a row of `summary` is from."""
        cell = tuple(row[f"trained_{key}" if key in LAMBDAS else key] for key in CELL)
        return self.cells.of(cell, row["split"]) if self.cells else None

    def scope(self, rows: pd.DataFrame) -> str:
        """Return a caption's sentences on what these scores are taken over, if that is unusual."""
        text, treebanks = "", set(rows["treebank"])
        if any(treebank in treebanks for _, treebank, _ in self._uneven):
            text += " On dev and test, all models are scored on the sentences that none skips."
        correlations = rows[~rows["metric"].isin([*ACCURACIES, "dims"])]
        places = correlations[["model", "treebank", "split"]].drop_duplicates().to_numpy()
        unusual = dict.fromkeys(
            f"the {split} split" + f" of {treebank}" * (len(self.treebanks) > 1)
            for model, treebank, split in places
            if self.cells
            and (scores := self.cells.baseline(model, treebank, split))
            and counts_every_length(scores.lengths)
        )
        return text + (f" {every_length_note(' and '.join(unusual))}" if unusual else "")

    def labels(self, rows: pd.DataFrame, but: Collection[str] = ()) -> list[str]:
        """Return the place, the family, and each setting in which probes differ, `but` some."""
        penalised = self._variants[self._variants["penalty"] != "none"]
        of_penalty = ("penalty", "lambda_o")
        varying = [
            setting
            for setting in SETTINGS
            if setting not in but
            and (penalised if setting in of_penalty else self._variants)[setting].nunique() > 1
        ]
        families_differ = self._variants["family"].nunique() > 1

        def label(row: Row) -> str:
            shown = [s for s in varying if s not in of_penalty or row["penalty"] != "none"]
            usual = {"weights": "pretrained", "lambda_s": 0, "search": ""}
            searched = [key for key, symbol in LAMBDAS.items() if symbol in row["search"]]
            named = [s for s in shown if row[s] != usual.get(s) and s not in searched]
            if row["weights"] == "random" and "weights" not in named:
                named.append("weights")
            needs_family = not row["place"] or families_differ
            return joined(
                row["place"], row["family"] * needs_family, *(qualifier(s, row[s]) for s in named)
            )

        return [label(row) for row in rows[["place", "family", *SETTINGS]].to_dict("records")]

    def reported(self, rows: pd.DataFrame, usual_split: str = "test") -> pd.DataFrame:
        """Return scores on test; a control's on train, since it measures memorisation."""
        is_control = rows["objective"].isin(self.controls)
        wanted = is_control.map({True: "train", False: usual_split})
        return rows[(rows["split"] == wanted) | (rows["split"] == "")]

    def dev_scores(self, metric: str | None = None) -> pd.DataFrame:
        """Return each probe's score by layer, averaged over the treebanks it was trained on."""
        rows = self.summary[self.summary["metric"] == metric if metric else self.summary["main"]]
        rows = self.reported(rows[~rows["unseen"].astype(bool)], "dev")
        return (
            rows.groupby([*_ONE_PROBE, "layer"], sort=False)["mean"].mean().reset_index(name="dev")
        )

    def at_best_layer(self, rows: pd.DataFrame, metric: str | None = None) -> pd.DataFrame:
        """Return the reported rows at the layer where `metric`, or the main one, is highest on dev.

        Never picks on test, nor on an unseen treebank. `layers` counts those to pick from.
        """
        scores = self.dev_scores(metric).sort_values("dev", ascending=False, kind="stable")
        scores["layers"] = scores.groupby(_ONE_PROBE)["layer"].transform("size")
        return self.reported(rows.merge(scores.drop_duplicates(_ONE_PROBE)))

    @cached_property
    def best(self) -> pd.DataFrame:
        """Every metric of every variant and objective, at its best layer."""
        best = self.at_best_layer(self.summary)
        order = {name: rank for rank, name in enumerate(self.objectives)}
        return best.sort_values("objective", key=lambda names: names.map(order), kind="stable")

    @staticmethod
    def plain(rows: pd.DataFrame, unseen: bool = False) -> pd.DataFrame:
        """Return the rows but those of sparsity and norm experiments, which have their tables.

        So have the scores on treebanks that a probe was not trained on, unless `unseen`.
        """
        return rows[~rows["experiment"].astype(bool) & (~rows["unseen"].astype(bool) | unseen)]

    @staticmethod
    def untried(rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows but those of the values that a search has tried. Its winners stay."""
        return rows[rows["search"] != TRIED]

    @cached_property
    def by_lambda_s(self) -> pd.DataFrame:
        """The rows of `best` at each λ_S that was listed or tried, with their `series` without it.

        If a λ_S was listed at some layers and tried at others, it is at the best of all.
        """
        rows = self.best[self.best["search"].isin(["", TRIED])]
        rows = rows.assign(series=self.labels(rows, but=["lambda_s", "search"]))
        point = ["series", "objective", "lambda_s"]
        return rows[rows["dev"] == rows.groupby(point)["dev"].transform("max")].drop_duplicates(
            [*point, "metric"]
        )


def every_length_note(where: str) -> str:
    return (
        f"In {where}, at most half of the sentences have {SHORTEST} to {LONGEST} words, so "
        f"correlations there are averaged over every length from {SHORTEST_OF_ANY} up."
    )


def once(derive: Callable[[Analysis], T]) -> Callable[[Analysis], T]:
    """Keep what is derived from an analysis for as long as that lives. Callers share it."""
    found: WeakKeyDictionary[Analysis, T] = WeakKeyDictionary()

    @wraps(derive)
    def kept(analysis: Analysis) -> T:
        if analysis not in found:
            found[analysis] = derive(analysis)
        return found[analysis]

    return kept


def shortened(most: int, total: int, things: str) -> str:
    """Return a caption's last sentence, if the report shows only `most` of some things."""
    return f" The report shows the first {most} of {total} {things}." * (total > most)


def baseline_title(objective: str) -> str:
    return baseline_name(objective).replace("_", " ")


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def p_value(a: pd.Series, b: pd.Series) -> float:
    """Return p of Student's two-sided t-test, from each sample's mean, std and n. NaN if n is 1."""
    from scipy.stats import ttest_ind_from_stats

    if min(a["n"], b["n"]) < 2:
        return float("nan")
    if a["std"] == b["std"] == 0:
        return float(a["mean"] == b["mean"])
    return float(ttest_ind_from_stats(*a[["mean", "std", "n"]], *b[["mean", "std", "n"]]).pvalue)
