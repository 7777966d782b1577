"""Attachment scores, over the words that are not punctuation and pooled over all sentences."""

from collections import Counter

import numpy as np
from numpy.typing import ArrayLike

from orthoray.evaluation.blocks import Block, Values, blocks, predict
from orthoray.evaluation.trees import directed_tree, shallowest, shared_edges, spanning_tree
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe

DEPTH, DISTANCE = "dep_depth", "dep_distance"
OBJECTIVE_OF = {"uuas": DISTANCE, "uas": DISTANCE, "root_accuracy": DEPTH}


class Attachments:
    def __init__(self) -> None:
        self._right: Counter[str] = Counter()
        self._all: Counter[str] = Counter()

    def add(self, block: Block, depths: Values | None, distances: Values | None) -> None:
        words = block.not_punctuation
        if distances is not None:
            gold = spanning_tree(block.gold(DISTANCE), words)
            self._count("uuas", shared_edges(gold, spanning_tree(distances, words)), gold >= 0)
        if depths is not None:
            right = shallowest(depths, words) == shallowest(block.gold(DEPTH), words)
            self._count("root_accuracy", (right & words.any(1)).sum(), words.any(1))
        if depths is not None and distances is not None:
            gold = directed_tree(block.gold(DISTANCE), block.gold(DEPTH), np.ones_like(words))
            right = directed_tree(distances, depths, words) == gold
            self._count("uas", (right & words).sum(), words)

    def _count(self, metric: str, right: int, asked: ArrayLike) -> None:
        self._right[metric] += int(right)
        self._all[metric] += int(np.count_nonzero(asked))

    def scores(self) -> dict[str, float]:
        """In percent."""
        return {metric: 100 * self._right[metric] / n for metric, n in self._all.items() if n}


def separate_uas(depth_probe: Probe, distance_probe: Probe, split: Split) -> float | None:
    """UAS from two probes that were trained apart."""
    attachments = Attachments()
    for block in blocks(split):
        depths = predict(depth_probe, DEPTH, block.rotated(depth_probe))
        attachments.add(
            block, depths, predict(distance_probe, DISTANCE, block.rotated(distance_probe))
        )
    return attachments.scores().get("uas")
