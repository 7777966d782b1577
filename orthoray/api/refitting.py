"""Training new probes on erased vectors, to see whether an erasure has removed the structure."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orthoray.api.file_targets import ScoredFile
from orthoray.api.file_vectors import file_vectors
from orthoray.api.probed_model import ModelChoice, model_of
from orthoray.api.saved_probes import check_registered
from orthoray.corpus.held_out import are_among, texts_of
from orthoray.datasets.baselines import further_baselines, score_baselines
from orthoray.evaluation.erasure import Eraser
from orthoray.evaluation.intervals import intervals
from orthoray.evaluation.scores import score_all
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.fitting import fit_one
from orthoray.structures.objective import readout_of
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.progress import bar, say

_TREE_METRICS = "uuas", "bracket_f1"
_DEV_EVERY = 10


class Refit:
    """The sentences and targets of a refit. Making one checks them, and runs no model.

    New probes are trained on `train_path`, less every tenth sentence, which is their dev split.
    They are scored on the sentences of `test_path` that have these `numbers`.
    """

    def __init__(
        self,
        probe: Probe,
        choice: ModelChoice,
        train_path: AnyPath,
        test_path: AnyPath,
        numbers: Sequence[int],
        allow_unknown: bool,
    ) -> None:
        check_registered(probe)
        self._probe = probe
        test_file = ScoredFile(probe, Path(test_path), choice.treebank)
        train_file = test_file._replace(path=Path(train_path))
        whole_test = test_file.read()
        test = [whole_test[number] for number in numbers]
        train = train_file.read()
        in_train = train_file.objectives(train)
        self._objectives = [name for name in test_file.objectives(test) if name in in_train]
        if not self._objectives:
            raise InputError(f"{train_path}: has other trees than {test_path}; name another")
        self._vectors = {
            "train": file_vectors(probe, choice, train, train_path, None, allow_unknown),
            "test": file_vectors(probe, choice, test, test_path, None, allow_unknown),
        }
        train = list(compress(train, self._vectors["train"].kept))
        is_scored = are_among(train, texts_of(test))
        if (~is_scored).sum() < 2:
            raise InputError(
                f"{train_path}: has fewer than two sentences that are not in {test_path}; give "
                "--refit a training split"
            )
        if is_scored.any():
            say(f"{train_path}: {is_scored.sum()} sentences are scored too, and are left out.")
        self._is_trained_on = np.repeat(~is_scored, list(map(len, train)))
        train = list(compress(train, ~is_scored))
        self._targets = test_file.targets(test, self._objectives, (train_file.path, train))
        self._corpus = self._targets.corpus
        aligner = model_of(probe, choice, test).source.aligner
        self._is_first = {
            name: torch.tensor([first == 0 for s in aligner.align(split) for first, _ in s.words])
            for name, split in self._targets.sentences.items()
        }

    def scores(
        self, erasers: Mapping[str, Mapping[str, Sequence[Eraser]]], device: torch.device
    ) -> Iterator[dict[str, Any]]:
        """Yield rows of erasure.csv. Of a control, the first draw is refitted."""
        vectors = {name: torch.from_numpy(v.read(device)) for name, v in self._vectors.items()}
        vectors["train"] = vectors["train"][torch.from_numpy(self._is_trained_on)]
        baselines = score_baselines(self._targets, "test").values()
        for further in further_baselines(self._objectives):
            baselines = score_baselines(self._targets, "test", further).values() | baselines
        fits = sum(1 + len(erasers[name]) for name in self._objectives)
        with bar("Refitting", fits, fits) as advance:
            for name in self._objectives:
                conditions = {erased: draws[0] for erased, draws in erasers[name].items()}
                for erased, eraser in (*conditions.items(), ("none", None)):
                    train, test = (
                        self._split(split, vectors[split].to(device), eraser) for split in vectors
                    )
                    for metric, value, low, high in self._refitted(name, train, test):
                        row = {"objective": name, "erased": erased, "metric": f"refit_{metric}"}
                        scores = {"value": value, "ci_low": low, "ci_high": high}
                        yield row | scores | {"baseline": baselines.get((name, metric))}
                    advance(1)

    def _settings(self, objective: str) -> Settings:
        """Return a new probe's settings. A weak probe would show a structure as gone too soon."""
        trained = self._probe.settings
        kind = "orthogonal" if trained.map == "scaling" else trained.kind
        return Settings(objectives=(objective,), kind=kind, norm=trained.norm, seed=trained.seed)

    def _split(self, name: str, words: Tensor, eraser: Eraser | None) -> Split:
        """Return a split as the running model has it, which keeps its first position's state."""
        words = words.float()
        if eraser is not None:
            words = words.where(self._is_first[name].to(words.device)[:, None], eraser(words))
        return self._corpus.split(name, words)

    def _refitted(
        self, objective: str, train: Split, test: Split
    ) -> Iterator[tuple[str, float, float, float]]:
        """Train a probe, and yield its main metrics on the test split with their intervals."""
        numbers = np.arange(len(train.lengths))
        is_dev = numbers % _DEV_EVERY == 0
        parts = train.of_sentences(numbers[~is_dev]), train.of_sentences(numbers[is_dev])
        probe = fit_one(self._settings(objective), *parts)
        with torch.no_grad():
            [(_, by_sentence)] = score_all([probe], test)
        values = by_sentence.values()
        wanted = (readout_of(objective).metric, *_TREE_METRICS)
        for measure, (low, high) in zip(by_sentence.measures, intervals(by_sentence), strict=True):
            if measure[0] == objective and measure[1] in wanted:
                yield measure[1], values.get(measure, np.nan), low, high
