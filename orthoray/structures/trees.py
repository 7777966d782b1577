"""Depths and distances in trees and graphs. A tree is each node's head, and -1 for the root."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def _lineage(heads: Sequence[int]) -> NDArray[np.float32]:
    """Return a matrix whose row i marks the nodes from i up to, but without, the root."""
    size = len(heads)
    cells = []
    for node in range(size):
        above = node
        while heads[above] >= 0:
            cells.append(node * size + above)
            above = heads[above]
    lineage = np.zeros(size * size, np.float32)
    lineage[cells] = 1
    return lineage.reshape(size, size)


def tree_depths(heads: Sequence[int]) -> NDArray[np.float32]:
    return np.asarray(_lineage(heads).sum(axis=1))


def tree_distances(heads: Sequence[int]) -> NDArray[np.float32]:
    """Return the edges above either node, less those above both."""
    lineage = _lineage(heads)
    shared = lineage @ lineage.T
    depths = shared.diagonal()
    return np.asarray(depths[:, None] + depths[None, :] - 2 * shared)


def path_lengths(adjacency: NDArray[np.bool_], directed: bool) -> NDArray[np.float32]:
    """Return the number of edges on the shortest path between each two nodes, or NaN for none."""
    from scipy.sparse.csgraph import shortest_path

    lengths = shortest_path(adjacency, directed=directed, unweighted=True)
    return np.where(np.isinf(lengths), np.nan, lengths).astype(np.float32)


def are_tree_distances(distances: NDArray[np.floating]) -> bool:
    """Return whether a matrix counts the edges between each two nodes of a tree."""
    adjacency = distances == 1
    if adjacency.sum() != 2 * (len(distances) - 1):
        return False
    apart = ~np.eye(len(distances), dtype=bool)
    return bool((path_lengths(adjacency, directed=False) == distances)[apart].all())
