"""The resolved job, as job.json holds it."""

from importlib.metadata import PackageNotFoundError, version
from typing import cast

import numpy as np

from orthoray import __version__
from orthoray.corpus.sentence import Sentence
from orthoray.datasets.dataset import Dataset
from orthoray.embeddings.source import VectorSource
from orthoray.evaluation.sentence_scores import first_copies
from orthoray.job.series import SeriesPoint
from orthoray.output.records import (
    DatasetRecord,
    JobRecord,
    ModelRecord,
    SearchRecord,
    TrialRecord,
)
from orthoray.plan.baselines import baseline_key
from orthoray.plan.state import JobState
from orthoray.plan.trials import Search, Trial
from orthoray.structures.lexical import coverage

_LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scipy", "nltk", "ray", "mlflow")


def job_record(state: JobState) -> JobRecord:
    plan, job = state.plan, state.plan.file.job
    points = job.series_points
    models = {name: _model(own, points.get(name)) for name, own in plan.inputs.sources.items()}
    for name, first in plan.same_as.items():
        models[name]["same_as"] = first
    datasets = list(map(_dataset, {(own.model, own.name): own for own in plan.datasets}.values()))
    chosen, listed = set(state.chosen()), set(plan.trials)
    return JobRecord(
        name=plan.file.path.stem,
        job=job.model_dump(exclude_unset=True),
        lexical_pairs=job.lexical_pairs,
        versions={"orthoray": __version__} | {name: _version(name) for name in _LIBRARIES},
        model=next(iter(models.values())),
        treebank=datasets[0],
        models=models,
        datasets=datasets,
        controls=sorted({name for own in plan.datasets for name in own.targets.controls}),
        searches=[_search(state, search, listed) for search in plan.searches],
        pairs={distance.name: depth.name for distance, depth in plan.pairs},
        trials={trial.name: _trial(state, trial, trial in chosen) for trial in state.trials()},
    )


def _model(source: VectorSource, point: SeriesPoint | None) -> ModelRecord:
    shape = source.shape
    record = ModelRecord(
        name=source.name,
        revision=source.revision,
        layers=shape.layers,
        width=shape.width,
        max_pieces=shape.max_pieces,
        widths=shape.widths,
    )
    if point is not None:
        record["series"], record["step"] = point
    return record


def _trial(state: JobState, trial: Trial, chosen: bool) -> TrialRecord:
    record = trial.settings.model_dump() | {
        "layer": trial.layer,
        "weights": trial.data.source.options.weights,
        "solver_version": trial.solver_version,
        "model": trial.data.model,
        "trained_on": trial.data.names,
    }
    if left_out := trial.data.left_out_for_others():
        record["left_out"] = left_out
    if trial.adaptation:
        record |= {
            "adapted_to": trial.adaptation.target.name,
            "adapted_on": trial.adaptation.sentences,
        }
    elif chosen and (transfers := state.transfers(trial)):
        record["transfers"] = {transfer.target.name: transfer.name for transfer in transfers}
    return cast(TrialRecord, record)


def _dataset(dataset: Dataset) -> DatasetRecord:
    targets = dataset.targets
    examples = (dataset.sentences["test"][number] for number in targets.examples)
    record = DatasetRecord(
        model=dataset.model,
        treebank=dataset.name,
        made_of=dataset.treebank.made_of,
        files=dataset.treebank.files,
        digest=dataset.digest,
        gold_digests=targets.digests,
        max_pieces=dataset.max_pieces,
        splits={split: dataset.counts(split) for split in dataset.sentences},
        examples=[{"words": s.forms, "upos": s.upos, "heads": s.heads} for s in examples],
        baseline=baseline_key(targets),
        skipped={split: np.flatnonzero(dataset.skipped(split)).tolist() for split in dataset.kept},
        repeats={split: _repeats(own) for split, own in dataset.sentences.items()},
    )
    if targets.wordnet:
        known, words = coverage(
            [s for own in targets.sentences.values() for s in own], targets.wordnet
        )
        record["wordnet"] = (
            f"{targets.wordnet.path.name}, which knows {known / words:.0%} of the nouns and verbs"
        )
    return record


def _repeats(sentences: list[Sentence]) -> list[tuple[int, int]]:
    firsts = first_copies(sentence.forms for sentence in sentences).tolist()
    return [(number, first) for number, first in enumerate(firsts) if number != first]


def _search(state: JobState, search: Search, listed: set[Trial]) -> SearchRecord:
    return SearchRecord(
        name=search.name,
        goal=search.rule.goal,
        tolerance=search.rule.tolerance,
        candidates=[trial.name for trial in search.candidates],
        winner=best.name if (best := state.winner(search)) else None,
        also_listed=[trial.name for trial in search.candidates if trial in listed],
    )


def _version(library: str) -> str | None:
    try:
        return version(library)
    except PackageNotFoundError:
        return None
