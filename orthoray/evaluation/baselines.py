"""Scoring guesses that need no model, such as word order and each form's commonest label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import one_hot

from orthoray.evaluation.parsing import add_edge_scores, add_head_scores, add_tree_scores
from orthoray.evaluation.predicted import Predicted
from orthoray.evaluation.scoreboard import Scoreboard
from orthoray.evaluation.scores import add_correlations, scoring_blocks
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.evaluation.trees import rerooted, shallowest, spanning_tree
from orthoray.probes.blocks import Block
from orthoray.probes.data import Split
from orthoray.support.arrays import Indices


class Guesses(NamedTuple):
    """What a baseline predicts for a split, by objective, and packed as the gold is."""

    numbers: Mapping[str, NDArray[np.float32]]
    """Depths or distances."""
    labels: Mapping[str, Indices]
    """Each word's label, as an index into the split's labels."""
    chains: Mapping[str, NDArray[np.float32]]
    """For an objective that chooses heads, a rank for each word. Its head is the word of the next
    lower rank."""


def commonest_labels(
    train_forms: Sequence[str], train_labels: NDArray[np.float32], forms: Sequence[str]
) -> Indices:
    """Return each form's commonest label in training. A new form gets the commonest of all."""
    seen: dict[str | None, Counter[int]] = defaultdict(Counter)
    for form, number in zip(train_forms, train_labels.tolist(), strict=True):
        if not np.isnan(number):
            seen[form][int(number)] += 1
            seen[None][int(number)] += 1
    commonest = {form: counts.most_common(1)[0][0] for form, counts in seen.items()}
    return np.array([commonest.get(form, commonest[None]) for form in forms])


@torch.inference_mode()
def baseline_scores(split: Split, guesses: Guesses) -> SentenceScores:
    """Score the guesses as a probe's predictions are scored."""
    board = Scoreboard(split, 1)
    packed = {**guesses.numbers, **guesses.chains}
    guessed = replace(split, gold={name: torch.from_numpy(packed[name]) for name in packed})
    for block, correlate in scoring_blocks(split) if any(guesses) else ():
        of_block = Block(guessed, block.sentences)
        values = {name: of_block.gold(name).nan_to_num()[None] for name in guesses.numbers}
        nothing_undefined = torch.zeros(1, len(block.sentences), dtype=torch.bool)
        for name in values if correlate else ():
            add_correlations(board, block, name, values[name], nothing_undefined)
        add_tree_scores(board, block, Predicted(values))
        logits = {
            name: one_hot(torch.from_numpy(numbers[block.words]))[None]
            for name, numbers in guesses.labels.items()
        }
        add_tree_scores(board, block, Predicted(logits, split.labels))
        for name in guesses.chains:
            _add_chain(board, block, name, of_block.gold(name).nan_to_num()[None])
    return board.result()[0]


def _add_chain(board: Scoreboard, block: Block, objective: str, ranks: torch.Tensor) -> None:
    words = block.not_punctuation
    chain = spanning_tree((ranks[..., :, None] - ranks[..., None, :]).abs(), words)
    add_edge_scores(board, block, objective, chain)
    add_head_scores(board, block, objective, rerooted(chain, shallowest(ranks, words)))
