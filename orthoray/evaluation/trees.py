"""Trees from distances and depths, for many sentences of one length at once.

A tree is each word's head; the root has -1, and so have the words that are left out.
"""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating]
Mask = NDArray[np.bool_]
Heads = NDArray[np.int64]


def spanning_tree(distances: Values, words: Mask) -> Heads:
    """The minimum spanning tree over `words`, by Prim's algorithm from the first of them.

    scipy's takes a distance of zero for no edge.
    """
    rows = np.arange(len(words))
    heads = np.full(words.shape, -1)
    outside = words.copy()
    nearest = np.full(words.shape, np.inf)
    joined = words.argmax(1)
    for _ in range(words.shape[1] - 1):
        outside[rows, joined] = False
        offer = distances[rows, joined]
        closer = outside & (offer < nearest)
        nearest, heads = np.where(closer, offer, nearest), np.where(closer, joined[:, None], heads)
        joined = np.where(outside, nearest, np.inf).argmin(1)
    return heads


def directed_tree(distances: Values, depths: Values, words: Mask) -> Heads:
    """The lightest tree in which each head is shallower than its dependent.

    Such edges form no cycle, so Chu-Liu-Edmonds ends after its first step: each word takes the
    nearest shallower one. Of two words at one depth, the earlier counts as shallower.
    """
    rank = np.argsort(np.argsort(depths, axis=1, kind="stable"), axis=1)
    allowed = (rank[:, None, :] < rank[:, :, None]) & words[:, None, :] & words[:, :, None]
    return np.where(allowed.any(2), np.where(allowed, distances, np.inf).argmin(2), -1)


def shallowest(depths: Values, words: Mask) -> Heads:
    return np.asarray(np.where(words, depths, np.inf).argmin(1))


def shared_edges(a: Heads, b: Heads) -> int:
    """Edges that both trees have, in either direction."""
    reversed_in_b = np.take_along_axis(b, a, 1) == np.arange(a.shape[1])
    return int(((a >= 0) & ((a == b) | reversed_in_b)).sum())
