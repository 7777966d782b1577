"""Unlabelled bracket scores, pooled over all sentences.

They leave out punctuation, phrases of a single word, and the phrase of the whole sentence.
"""

import numpy as np
from numpy.typing import NDArray

from orthoray.evaluation.bracketing import (
    Bracketing,
    gold_phrases,
    joined_phrases,
    kept_first,
    without_the_whole,
)
from orthoray.evaluation.scoreboard import Answers, Scoreboard
from orthoray.evaluation.trees import Distances
from orthoray.probes.blocks import Block
from orthoray.structures.objective import Objective
from orthoray.support.arrays import Indices

PHRASE_LENGTHS = {"2": 2, "3-4": 3, "5-7": 5, "8-15": 8, "16+": 16}
"""The name of each band of lengths, with the least length in it."""
FOUND_OR_MISSED = ("missed", "found")


def band_of(lengths: Indices, bands: dict[str, int]) -> NDArray[np.str_]:
    return np.array(list(bands))[np.searchsorted(list(bands.values()), lengths, "right") - 1]


def add_bracket_scores(
    board: Scoreboard, block: Block, objective: str, distances: Distances
) -> None:
    """Add precision, recall and F1. A sentence that has no gold tree counts in none of them."""
    heights = block.gold(objective)
    words = block.not_punctuation & ~heights.isnan().all(-1)
    gold = without_the_whole(gold_phrases(heights, words), words)
    predicted = without_the_whole(joined_phrases(distances, words), words)
    found = (predicted & gold).sum((-2, -1))
    in_gold = gold.sum((-2, -1))
    in_predicted = predicted.sum((-2, -1))
    board.add_totals(objective, "bracket_precision", block, found, in_predicted)
    board.add_totals(objective, "bracket_recall", block, found, in_gold)
    board.add_totals(objective, "bracket_f1", block, 2 * found, in_predicted + in_gold)
    if block.split.is_tallied:
        _tally_phrases(board, block, objective, gold, predicted)


def _tally_phrases(
    board: Scoreboard, block: Block, objective: str, gold: Bracketing, predicted: Bracketing
) -> None:
    """Count the gold phrases that were found, by their length and by their label."""
    rows, firsts, lasts = np.nonzero(gold.cpu().numpy())
    kinds = {"phrase_length": band_of(lasts - firsts + 1, PHRASE_LENGTHS)}
    names = block.split.trees[Objective.named(objective).structure].names
    if names is not None:
        order = kept_first(block.not_punctuation).cpu().numpy()
        words = _before_highest_gap(block, objective, rows, order[rows, firsts], order[rows, lasts])
        kinds["phrase_label"] = names[block.words[rows, words]]
    for by, values in kinds.items():
        answers = Answers(block.sentences[rows], values, predicted[:, gold], FOUND_OR_MISSED)
        board.tally(objective, by, answers)


def _before_highest_gap(
    block: Block, objective: str, rows: Indices, firsts: Indices, lasts: Indices
) -> Indices:
    """Return a word of each phrase that this very phrase joins to the next word."""
    to_next = block.gold(objective).diagonal(1, -2, -1).cpu().numpy()[rows]
    index = np.arange(to_next.shape[1])
    inside = (index >= firsts[:, None]) & (index < lasts[:, None])
    return np.where(inside, to_next, -1).argmax(1) if len(rows) else rows
