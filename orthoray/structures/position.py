"""Word position: the index from 0, and the difference of two indices."""

import numpy as np

from orthoray.structures.registry import Structure

STRUCTURE = Structure(
    "pos",
    depths=lambda sentence, _: np.arange(len(sentence)),
    distances=lambda sentence, _: abs(np.arange(len(sentence))[:, None] - np.arange(len(sentence))),
)
