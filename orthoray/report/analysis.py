"""Comparing probes: their labels, their best layers, and whether they differ across seeds."""

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.job.presets import PRESETS, in_order, preset_of
from orthoray.output.results import CELL, DATA, MEASURE, Results, baseline_name
from orthoray.structures.objective import readout_of

T = TypeVar("T")
Row = dict[Any, Any]
SETTINGS = ["solver", "weights", "norm", "penalty", "lambda_o", "lambda_s"]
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
    """Return which variants the job also has without λ_S, or under L2, at all of their layers."""
    layers = summary.groupby(list(variants))["layer"].agg(set).to_dict()

    def is_experiment(own: Row) -> bool:
        usual = ({"lambda_s": 0.0}, {"norm": "l2"}, {"lambda_s": 0.0, "norm": "l2"})
        others = {tuple((own | change).values()) for change in usual} - {tuple(own.values())}
        return any(layers[tuple(own.values())] <= layers.get(other, set()) for other in others)

    return list(map(is_experiment, variants.to_dict("records")))


def _by_treebank(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with those of no treebank, such as `dims`, under each that was trained on."""
    if not (of_none := rows["treebank"] == "").any():
        return rows
    treebanks = rows["treebank"].mask(of_none, rows["trained_on"]).str.split("+")
    return rows.assign(treebank=treebanks).explode("treebank", ignore_index=True)


class Analysis:
    """A job's results by variant, with each one's best layer.

    A *probe* is a family with its settings. A *place* is a model, a treebank and how the probe came
    to it, as far as the job has several. A *variant* is a probe in a place, at any layer and seed.
    """

    def __init__(self, results: Results) -> None:
        self.results, job = results, results.job
        self.controls: list[str] = job["controls"]
        short = Counter(Path(name).name for name in job["models"])
        self.models = {n: Path(n).name if short[Path(n).name] == 1 else n for n in job["models"]}
        """From each model's name in the CSV files to that in tables and legends."""
        self.treebanks = list(dict.fromkeys(own["treebank"] for own in job["datasets"]))
        self._trainable = {own["treebank"] for own in job["datasets"] if "train" in own["splits"]}
        keys, summary = ["kind", "objectives", *SETTINGS, *DATA], _by_treebank(results.summary)
        self._variants = variants = self._ordered(summary[keys].drop_duplicates())
        self._name(variants)
        variants["experiment"] = _are_experiments(variants[keys], summary)
        self.summary = self._with_baselines(variants.merge(summary, on=keys))
        self.seeds = variants.merge(_by_treebank(results.results), on=keys)
        self.overlap = variants.merge(_by_treebank(results.overlap), on=keys)
        self.objectives = in_order([name for name in self.summary["objective"].unique() if name])
        main = {name: readout_of(name).metric for name in self.objectives}
        for rows in (self.summary, self.seeds):
            rows["main"] = rows["metric"] == rows["objective"].map(main)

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
            cells = self.results.by_sentence
            scores = cells.baseline(model, treebank, split) if cells else None
            return scores.values() if scores else {}

        rows = zip(*(summary[key].tolist() for key in ("model", "treebank", *MEASURE)), strict=True)
        found = [values(m, t, split).get((name, metric)) for m, t, name, split, metric in rows]
        return summary.assign(baseline=pd.Series(found, summary.index, float))

    def sentences(self, row: Any) -> SentenceScores | None:
        """Return the values by sentence of the cell and split that a row of `summary` is from."""
        cells = self.results.by_sentence
        return cells.of(tuple(row[key] for key in CELL), row["split"]) if cells else None

    def labels(self, rows: pd.DataFrame, but: str = "") -> list[str]:
        """Return the place, the family, and each setting in which probes differ, `but` one."""
        penalised = self._variants[self._variants["penalty"] != "none"]
        of_penalty = ("penalty", "lambda_o")
        varying = [
            setting
            for setting in SETTINGS
            if setting != but
            and (penalised if setting in of_penalty else self._variants)[setting].nunique() > 1
        ]
        families_differ = self._variants["family"].nunique() > 1

        def label(row: Row) -> str:
            shown = [s for s in varying if s not in of_penalty or row["penalty"] != "none"]
            usual = {"weights": "pretrained", "lambda_s": 0}
            named = [s for s in shown if row[s] != usual.get(s)]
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

    def selectivity(self) -> pd.DataFrame:
        """Return the real structures' mean ρ, and that less the controls', per variant and seed."""
        scores = self.at_best_layer(self.plain(self.seeds[self.seeds["metric"] == "spearman"]))
        wide = scores.pivot(index=["place", "probe", "seed"], columns="objective", values="value")
        # Means over different objectives do not compare: take the fullest set with a control.
        has = wide.notna()
        fullness = has.sum(axis=1) + has.shape[1] * has.filter(self.controls).any(axis=1)
        wide = wide.loc[:, has.loc[fullness.idxmax()]].dropna()
        controls = [name for name in wide if name in self.controls]
        real = wide.drop(columns=controls).mean(axis=1)
        return pd.DataFrame({"mean": real, "selectivity": real - wide[controls].mean(axis=1)})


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
