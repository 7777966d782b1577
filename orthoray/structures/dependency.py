"""Dependency syntax: edges from the root, and edges between two words."""

from orthoray.structures.registry import Structure
from orthoray.structures.trees import tree_depths, tree_distances

STRUCTURE = Structure(
    "dep",
    depths=lambda sentence, _: tree_depths(sentence.heads),
    distances=lambda sentence, _: tree_distances(sentence.heads),
)
