"""Dependency syntax: edges from the root, edges between two words, and the relation to the head."""

from orthoray.corpus.sentence import Sentence
from orthoray.structures.structure import Context, Structure
from orthoray.structures.trees import tree_depths, tree_distances


def _relations(sentence: Sentence, _: Context) -> list[str | None]:
    return sentence.universal_relations


STRUCTURE = Structure(
    "dep",
    depths=lambda sentence, _: tree_depths(sentence.heads),
    distances=lambda sentence, _: tree_distances(sentence.heads),
    labels=_relations,
    heads=lambda sentence, _: sentence.heads,
    needs=["heads"],
    tree="edges",
    recall_by=_relations,
)
