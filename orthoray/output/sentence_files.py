"""Scores by sentence, as the safetensors files beside the records of scores hold them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from orthoray.evaluation.sentence_scores import SentenceScores, Tally
from orthoray.storage.sentence_tables import SentenceTable, encode_tables, read_tables

BySplit = Mapping[str, SentenceScores]
"""Scores under a split's name, or under its `part_name` for a probe with several treebanks."""


def part_name(split: str, treebank_index: int) -> str:
    """Return the name of a split's scores on one of the treebanks that a probe was trained on."""
    return f"{split}.{treebank_index}" if treebank_index else split


def encode(parts: BySplit) -> bytes:
    return encode_tables({name: _compact(scores) for name, scores in parts.items()})


def _compact(scores: SentenceScores) -> SentenceTable:
    return SentenceTable(
        measures=scores.measures,
        sums=scores.sums,
        counts=scores.counts,
        lengths=scores.lengths.astype(np.uint16),
        tallies=scores.tallies,
        tallied=scores.tallied.astype(np.min_scalar_type(len(scores.lengths))),
    )


def read(path: Path) -> BySplit:
    return {
        name: SentenceScores(
            measures=table.measures,
            sums=table.sums,
            counts=table.counts,
            lengths=table.lengths.astype(np.int64),
            tallies=[Tally(*tally) for tally in table.tallies],
            tallied=table.tallied,
        )
        for name, table in read_tables(path).items()
    }
