"""The `fast` solver's constants. They were chosen on dev splits; docs/method.md says which."""

import math
from dataclasses import dataclass

from orthoray.probes.settings import Settings, is_distance


@dataclass(frozen=True)
class Recipe:
    rank: int
    """Columns of V to start with."""
    epochs: int = 4
    batch: int = 64
    least_steps: int = 400
    rate: float = 0.004
    scale_rate: float = 0.13
    """As a share of the scaling weights' starting size."""
    knee: float = 2.0
    """Along axes that spread by more units than this, V moves more slowly in proportion."""
    start: float = 1.0
    b1: float = 0.9
    b2: float = 0.99
    hold: float = 0.0
    floor: float = 1.0
    tangent: bool = True
    l1: float = 0.0

    def batches(self, sentences: int) -> int:
        """Per pass over the data. A small treebank gets smaller batches, down to the paper's."""
        size = min(self.batch, max(12, sentences * self.epochs // self.least_steps))
        return math.ceil(sentences / size)

    def schedule(self, sentences: int) -> tuple[int, float]:
        """Steps in all, and sentences in each."""
        batches = self.batches(sentences)
        return max(self.epochs * batches, min(self.least_steps, 20 * batches)), sentences / batches


def recipe_for(settings: Settings) -> Recipe:
    if len(settings.objectives) > 2:
        return Recipe(rank=384, epochs=6)
    return Recipe(rank=192 if any(map(is_distance, settings.objectives)) else 128)
