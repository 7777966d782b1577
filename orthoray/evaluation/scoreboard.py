"""Gathering many probes' values block by block, on the device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from numpy.typing import NDArray
from torch import Tensor

from orthoray.evaluation.sentence_scores import Measure, SentenceScores, Tally
from orthoray.probes.blocks import Block
from orthoray.probes.data import Split
from orthoray.support.arrays import Indices


class Answers(NamedTuple):
    """Edges or words of a block, and what each probe says of them, as a number among `names`."""

    sentences: Indices
    gold: NDArray[np.str_]
    predicted: Int[Tensor, "probe item"]
    names: Sequence[str]


class Scoreboard:
    """Values have a row a probe and a column a sentence. Any axes after those are pooled."""

    def __init__(self, split: Split, probes: int) -> None:
        self._split = split
        self._probes = probes
        self._parts: dict[Measure, list[tuple[Indices, Tensor]]] = defaultdict(list)
        self._answers: dict[tuple[str, str], list[Answers]] = defaultdict(list)

    def add(self, objective: str, metric: str, block: Block, values: Tensor) -> None:
        """Add values, of which NaN is undefined."""
        values = values.reshape(self._probes, len(block.sentences), -1)
        self.add_totals(objective, metric, block, values.nansum(2), (~values.isnan()).sum(2))

    def add_totals(
        self, objective: str, metric: str, block: Block, sums: Tensor, counts: Tensor
    ) -> None:
        """Add each sentence's sum of values, and the number of values in it."""
        totals = torch.stack([sums, counts.expand_as(sums)]).float()
        self._parts[objective, metric].append((block.sentences, totals))

    def repeat(self, objective: str, metric: str, as_metric: str) -> None:
        """Give another metric the values that were added last."""
        self._parts[objective, as_metric].append(self._parts[objective, metric][-1])

    def count(
        self, objective: str, metric: str, block: Block, right: Tensor, asked: Tensor
    ) -> None:
        """Add the values, or the right answers as ones, at the positions that are `asked`."""
        self.add(objective, metric, block, right.float().where(asked, torch.nan))

    def tally(self, objective: str, by: str, answers: Answers) -> None:
        self._answers[objective, by].append(answers)

    def result(self) -> list[SentenceScores]:
        totals = np.zeros((2, self._probes, len(self._parts), len(self._split)), np.float32)
        for row, parts in enumerate(self._parts.values()):
            sentences, values = zip(*parts, strict=True)
            totals[:, :, row][..., np.concatenate(sentences)] = torch.cat(values, 2).cpu().numpy()
        counted = [_tallies(*key, parts) for key, parts in sorted(self._answers.items())]
        count_type = np.uint16 if totals[1].max(initial=0) < 2**16 else np.uint32
        return [
            SentenceScores(
                list(self._parts),
                sums.copy(),
                counts.astype(count_type),
                self._split.lengths,
                [tally for tallies, _ in found for tally in tallies],
                np.concatenate([np.zeros(0, np.int32), *(sentences for _, sentences in found)]),
            )
            for sums, counts, *found in zip(*totals, *counted, strict=True)
        ]


def _tallies(
    objective: str, by: str, parts: list[Answers]
) -> Iterator[tuple[list[Tally], NDArray[np.int32]]]:
    """Yield each probe's counts by gold value and answer, with the sentences that they are from."""
    sentences = np.concatenate([part.sentences for part in parts]).astype(np.int32)
    values, rows = np.unique(np.concatenate([part.gold for part in parts]), return_inverse=True)
    names = parts[0].names
    for answers in torch.cat([part.predicted for part in parts], 1).cpu().numpy():
        cells = rows * len(names) + answers
        found, numbers = np.unique(cells, return_counts=True)
        tallies = [
            Tally(objective, by, str(values[cell // len(names)]), names[cell % len(names)], number)
            for cell, number in zip(found.tolist(), numbers.tolist(), strict=True)
        ]
        yield tallies, sentences[np.argsort(cells, kind="stable")]
