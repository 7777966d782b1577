"""Telling repeated sentences by their scores, in a folder that does not record their words."""

import numpy as np

from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.support.arrays import Indices

_ROUNDING = 1e-4
"""How far two copies' correlations may differ, because they were computed in different batches."""


def copies_by_scores(scores: SentenceScores) -> Indices | None:
    """Return each sentence's first copy, or None if these scores cannot tell.

    Two sentences are taken for copies if they have the same length and the same value of every
    measure. Pearson's r must be among those, because counts are often equal by chance.
    """
    is_pearson = np.array([metric == "pearson" for _, metric in scores.measures], bool)
    values = scores.sums / np.maximum(scores.counts, 1)
    # A perfect probe gives every sentence the same r.
    telling = (scores.counts[is_pearson] > 0) & (np.abs(values[is_pearson]) < 1 - 10 * _ROUNDING)
    numbers = np.flatnonzero(telling.any(0))
    if not len(numbers):
        return None
    copies, correlations = np.arange(len(scores.lengths)), values[is_pearson].sum(0)
    # In this order, a sentence's copies are its neighbours.
    numbers = numbers[np.lexsort([correlations[numbers], scores.lengths[numbers]])]
    is_new = np.diff(scores.lengths[numbers]) != 0
    is_new |= (np.abs(np.diff(values[:, numbers])) > _ROUNDING).any(0)
    for group in np.split(numbers, np.flatnonzero(is_new) + 1):
        copies[group] = group.min()
    return copies
