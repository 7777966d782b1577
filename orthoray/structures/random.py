"""The control task: a uniformly random tree over each sentence's words."""

import heapq
from random import Random

from orthoray.structures.structure import Context, Structure
from orthoray.structures.trees import tree_depths, tree_distances


def random_heads(size: int, context: Context) -> list[int]:
    """Return a uniform rooted tree: there is one for each Prüfer sequence of `size - 1` nodes.

    The last node of the sequence is the root. The sentence's number seeds the draw, not its words:
    a repeated sentence with a repeated tree could be learnt, and would not be a control.
    """
    seed = context.seed or f"{context.split} {context.index}"
    draw = Random(seed).random  # Stable across Python versions.
    sequence = [int(draw() * size) for _ in range(size - 1)]
    children = [0] * size
    for node in sequence:
        children[node] += 1
    leaves = [node for node in range(size) if not children[node]]
    heads = [-1] * size
    for node in sequence:
        heads[heapq.heappop(leaves)] = node
        children[node] -= 1
        if not children[node]:
            heapq.heappush(leaves, node)
    return heads


STRUCTURE = Structure(
    "rnd",
    depths=lambda sentence, context: tree_depths(random_heads(len(sentence), context)),
    distances=lambda sentence, context: tree_distances(random_heads(len(sentence), context)),
    control=True,
    tree=None,  # As in the paper, the control is scored by its correlations alone.
)
