"""Keeping the sentences that a probe is scored on out of its training.

A treebank's dev and test sentences are left out for every probe on it. Those of other treebanks are
left out for the probes that are scored on them, so no probe depends on the job's other probes.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.held_out import Texts, are_among, texts_of
from orthoray.corpus.treebank import Treebank
from orthoray.job.expansion import Request, Requests
from orthoray.job.loading import JobFile

SplitName = tuple[str, str]
"""A treebank's name, and one of its splits."""


class HeldOut:
    """Which training sentences of a job's treebanks each of its probes must not see."""

    def __init__(
        self, file: JobFile, treebanks: Mapping[str, Treebank], requests: Requests
    ) -> None:
        self._file = file
        self._treebanks = treebanks
        self._texts = cache(self._read_texts)
        self._shared = cache(self._find_shared)
        self._unseen: dict[Request, frozenset[str]] = defaultdict(frozenset)
        for request, reach in requests.reach.items():
            self._unseen[_probe_of(request)] |= reach.test_on

    def unseen(self, request: Request) -> frozenset[str]:
        """Return the treebanks that the probe is only tested on, with any seed or λ."""
        return self._unseen[_probe_of(request)]

    def left_out(
        self, treebank: str, trained_on: frozenset[str], unseen: frozenset[str] = frozenset()
    ) -> NDArray[np.bool_]:
        """Return which of a treebank's training sentences a probe is scored on.

        Raise InputError if most of them are, or if most of a test split is in its dev split.
        """
        if "train" not in self._treebanks[treebank].splits:
            return np.zeros(0, bool)
        tests = [(name, "test") for name in sorted(trained_on | unseen)]
        scored = [*((name, "dev") for name in sorted(trained_on)), *tests]
        shared = {split: self._shared((treebank, "train"), split) for split in scored}
        left_out = np.asarray(np.any(list(shared.values()), axis=0))
        if 2 * left_out.sum() > len(left_out):
            splits = " or ".join(self._spelt(s) for s, found in shared.items() if found.any())
            raise self._file.error(
                self._file.treebank_key(treebank),
                f"{left_out.sum():,} of its {len(left_out):,} training sentences are also in "
                f"{splits}, on which a probe is scored; give splits that hold different "
                "sentences, or name one file to be split",
            )
        for test in tests:
            self._check_not_chosen_on(test, treebank)
        return left_out

    def _check_not_chosen_on(self, test: SplitName, treebank: str) -> None:
        in_dev = self._shared(test, (treebank, "dev"))
        if 2 * in_dev.sum() > len(in_dev):
            raise self._file.error(
                self._file.treebank_key(treebank),
                f"its dev split, on which layers and settings are chosen, holds {in_dev.sum():,} "
                f"of the {len(in_dev):,} sentences of {self._spelt(test)}; give another dev "
                "file, or none, so that a tenth of train is used",
            )

    def _spelt(self, split: SplitName) -> str:
        treebank, name = split
        return f"the {name} split" + (f" of {treebank}" if len(self._treebanks) > 1 else "")

    def _read_texts(self, split: SplitName) -> Texts:
        treebank, name = split
        return texts_of(self._treebanks[treebank].splits[name])

    def _find_shared(self, split: SplitName, other: SplitName) -> NDArray[np.bool_]:
        treebank, name = split
        sentences = self._treebanks[treebank].splits[name]
        if self._texts(split).isdisjoint(self._texts(other)):
            return np.zeros(len(sentences), bool)
        return are_among(sentences, self._texts(other))


def _probe_of(request: Request) -> Request:
    """Return a request without its seed and λ. Trials that differ only in those are compared."""
    usual = {"seed": 0, "lambda_s": 0.0, "lambda_o": 0.0}
    return request._replace(settings=request.settings.model_copy(update=usual))
