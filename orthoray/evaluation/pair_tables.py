"""From the log-probabilities of minimal pairs to accuracies, intervals and tests."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from orthoray.evaluation.erasure import Eraser
from orthoray.evaluation.intervals import Difference, holm
from orthoray.evaluation.proportions import Outcomes, association, mcnemar_test, wilson_interval
from orthoray.support.arrays import Indices

ALL_GROUPS = "all groups"
"""The group of a test over all pairs, where they have several groups."""
_ACCURACY = ["pairs", "accuracy", "ci_low", "ci_high"]
COLUMNS = {
    "pairs": ["group", "item", "erased", "good", "bad", "file"],
    "accuracy": ["group", "erased", *_ACCURACY],
    "overall": ["erased", *_ACCURACY, "ties", "dims", "variance"],
    "tests": ["group", "against", *Difference._fields],
    "attachments": ["group", "item", "to_head", "to_distractor", "right", "file"],
    "association": "group pairs nearer_head accuracy_nearer accuracy_farther difference p".split(),
}


class PairTables(NamedTuple):
    pairs: pd.DataFrame
    accuracy: pd.DataFrame
    overall: pd.DataFrame
    tests: pd.DataFrame
    attachments: pd.DataFrame
    association: pd.DataFrame


class PairScores:
    """Collects a few numbers for each pair, and none of its text.

    A pair that is repeated counts each time in an accuracy. It is no new evidence, so it narrows no
    interval, and a test takes it once.
    """

    def __init__(self, erasers: Mapping[str, Sequence[Eraser]]) -> None:
        self._erasers = erasers
        self._conditions = ["none", *erasers]
        self._groups: dict[str, int] = {}
        self._files: dict[str, int] = {}
        self._labels: list[Indices] = []
        self._scores: list[Float[np.ndarray, "condition pair 2"]] = []
        self._distances: list[Float[np.ndarray, "pair 2"]] = []

    def add(
        self,
        labels: Sequence[tuple[str, int, str]],
        identities: Sequence[int],
        scores: Float[np.ndarray, "condition pair 2"],
        distances: Float[np.ndarray, "pair 2"],
    ) -> None:
        """Add pairs, each labelled by its group, item and file. Missing distances are NaN."""
        rows = []
        for (group, item, file), identity in zip(labels, identities, strict=True):
            group_number = self._groups.setdefault(group, len(self._groups))
            file_number = self._files.setdefault(file, len(self._files))
            rows.append((group_number, item, file_number, identity))
        self._labels.append(np.array(rows, np.int64))
        self._scores.append(scores)
        self._distances.append(distances)

    def tables(self) -> PairTables:
        groups, items, files, identities = np.concatenate(self._labels).T
        scores = np.concatenate(self._scores, axis=1)
        distances = np.concatenate(self._distances)
        right = dict(zip(self._conditions, scores[..., 0] > scores[..., 1], strict=True))
        labels = pd.DataFrame({"group": pd.Categorical.from_codes(groups, list(self._groups))})
        labels["item"] = items
        labels["file"] = pd.Categorical.from_codes(files, list(self._files))
        members = dict(labels.groupby("group", observed=True).indices)
        distinct = {name: _distinct(pairs, identities) for name, pairs in members.items()}

        accuracy = [
            (name, erased, *_accuracy(answers[pairs], identities[pairs]))
            for name, pairs in members.items()
            for erased, answers in right.items()
        ]
        ties = (scores[..., 0] == scores[..., 1]).sum(1)
        overall = [
            (erased, *_accuracy(right[erased], identities), count, *self._size(erased))
            for erased, count in zip(self._conditions, ties, strict=True)
        ]
        has_words = ~np.isnan(distances[:, 0])
        attachments = labels[has_words].reset_index(drop=True)
        attachments[["to_head", "to_distractor"]] = distances[has_words]
        attachments["right"] = right["none"][has_words]
        named = {name: _distinct(p[has_words[p]], identities) for name, p in members.items()}
        is_nearer = distances[:, 0] < distances[:, 1]
        return PairTables(
            self._pair_table(labels, scores),
            pd.DataFrame(accuracy, columns=COLUMNS["accuracy"]),
            pd.DataFrame(overall, columns=COLUMNS["overall"]),
            _tests(right, distinct, _distinct(np.arange(len(items)), identities)),
            attachments[COLUMNS["attachments"]],
            _associations(right["none"], is_nearer, {k: v for k, v in named.items() if len(v)}),
        )

    def _size(self, erased: str) -> tuple[int, float]:
        """Return the dimensions and the share of the variance that a condition erases."""
        if erased not in self._erasers:
            return 0, 0.0
        draws = self._erasers[erased]
        return draws[0].dims, float(np.mean([eraser.variance_share for eraser in draws]))

    def _pair_table(self, labels: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
        table = pd.concat([labels] * len(scores), ignore_index=True)
        conditions = np.repeat(np.arange(len(scores)), len(labels))
        table["erased"] = pd.Categorical.from_codes(conditions, self._conditions)
        table[["good", "bad"]] = scores.reshape(-1, 2)
        return table[COLUMNS["pairs"]]


def _distinct(pairs: Indices, identities: Indices) -> Indices:
    return pairs[np.unique(identities[pairs], return_index=True)[1]]


def _accuracy(answers: Outcomes, identities: Indices) -> tuple[int, float, float, float]:
    copies = np.unique(identities, return_counts=True)[1].astype(float)
    independent = copies.sum() ** 2 / np.square(copies).sum()  # Kish's effective number.
    low, high = wilson_interval(float(answers.mean()), independent)
    return len(answers), 100 * int(answers.sum()) / len(answers), 100 * low, 100 * high


def _tests(
    right: Mapping[str, Outcomes], groups: Mapping[str, Indices], everything: Indices
) -> pd.DataFrame:
    """Compare the probe's erasure with each other condition, in points of accuracy."""

    def corrected(family: Mapping[str, Indices]) -> Iterator[tuple[object, ...]]:
        tests = {
            (name, other): mcnemar_test(right["probe"][pairs], right[other][pairs])
            for name, pairs in family.items()
            for other in right
            if other != "probe"
        }
        for (key, test), p in zip(tests.items(), holm([t.p for t in tests.values()]), strict=True):
            yield *key, 100 * test.difference, 100 * test.ci_low, 100 * test.ci_high, p

    rows = []
    if "probe" in right:
        rows = list(corrected(groups))
        if len(groups) > 1:
            rows += corrected({ALL_GROUPS: everything})
    return pd.DataFrame(rows, columns=COLUMNS["tests"])


def _associations(
    right: Outcomes, is_nearer: Outcomes, groups: Mapping[str, Indices]
) -> pd.DataFrame:
    def row(name: str, parts: Sequence[Indices]) -> tuple[object, ...]:
        pairs = np.concatenate(parts)
        nearer = is_nearer[pairs]
        accuracies = (
            100 * answers.mean() if len(answers) else np.nan
            for answers in (right[pairs][nearer], right[pairs][~nearer])
        )
        difference, p = association([(is_nearer[part], right[part]) for part in parts])
        return name, len(pairs), int(nearer.sum()), *accuracies, 100 * difference, p

    rows = [row(name, [pairs]) for name, pairs in groups.items()]
    if len(groups) > 1:
        rows.append(row(ALL_GROUPS, list(groups.values())))
    table = pd.DataFrame(rows, columns=COLUMNS["association"])
    by_group = table["p"].notna() & (table.index < len(groups))
    if by_group.any():
        table.loc[by_group, "p"] = holm(table.loc[by_group, "p"].tolist())
    return table
