"""Samples of the training sentences, for learning curves."""

from collections.abc import Iterable
from random import Random

import numpy as np
from numpy.typing import NDArray

from orthoray.datasets.dataset import Dataset, TrainingSet


class TrainingSample(TrainingSet):
    """A training set of which each treebank has only `size` sentences.

    It reads the same cached vectors as the training set that it is `drawn_from`. Nothing else of
    that set reaches the probe, not even the vectors' mean or their principal axes.
    """

    def __init__(self, members: Iterable[Dataset], size: int, drawn_from: TrainingSet) -> None:
        super().__init__(members)
        self.size = size
        self.drawn_from = drawn_from

    def left_out_for_others(self) -> dict[str, int]:
        return self.drawn_from.left_out_for_others()


def outside_sample(usable: NDArray[np.bool_], size: int, seed: int) -> NDArray[np.bool_]:
    """Return which sentences are not among `size` of the usable ones, drawn with this seed.

    The seed puts all of the split's sentences in an order, and the sample is the first usable ones.
    So a smaller sample is part of a larger one, and two models' samples differ only by the
    sentences that one of them skips.
    """
    draw = Random(f"sentences {seed}").random  # Python keeps this sequence in every release.
    order = np.argsort([draw() for _ in usable], kind="stable")
    outside = np.ones(len(usable), bool)
    outside[order[usable[order]][:size]] = False
    return outside
