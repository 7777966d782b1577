"""What needs no model: word order, and each form's commonest label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import one_hot

from orthoray.evaluation.decoding import Predicted
from orthoray.evaluation.parsing import add_attachments
from orthoray.evaluation.scoreboard import Scoreboard
from orthoray.evaluation.scores import add_correlations, scoring_blocks
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.probes.data import Split
from orthoray.structures.objective import LABEL, readout_of
from orthoray.support.arrays import Indices


def commonest_labels(
    train_forms: Sequence[str], train_labels: NDArray[np.float32], forms: Sequence[str]
) -> Indices:
    """Return each form's commonest label in training; for a new form, the commonest of all."""
    seen: dict[str | None, Counter[int]] = defaultdict(Counter)
    for form, number in zip(train_forms, train_labels.tolist(), strict=True):
        if number == number:
            seen[form][int(number)] += 1
            seen[None][int(number)] += 1
    commonest = {form: counts.most_common(1)[0][0] for form, counts in seen.items()}
    return np.array([commonest.get(form, commonest[None]) for form in forms])


@torch.inference_mode()
def baseline_scores(
    split: Split, objectives: Sequence[str], guesses: Mapping[str, Indices]
) -> SentenceScores:
    """Score |i - j| as the distance, i as the depth, and each word's guess as its label."""
    board = Scoreboard(split, 1)
    for block, correlate in scoring_blocks(split) if objectives else ():
        places = torch.arange(block.real.shape[1]).float().expand(1, *block.real.shape)
        gaps = (places[..., None] - places[..., None, :]).abs()
        values = {
            name: gaps if readout_of(name).pairwise else places
            for name in objectives
            if readout_of(name) != LABEL
        }
        for name, own in values.items() if correlate else ():
            add_correlations(
                board, block, name, own, torch.zeros(places.shape[:2], dtype=torch.bool)
            )
        add_attachments(board, block, Predicted(values))
        logits = {
            name: one_hot(torch.from_numpy(own[block.words]))[None] for name, own in guesses.items()
        }
        add_attachments(board, block, Predicted(logits, split.labels))
    return board.result()[0]
