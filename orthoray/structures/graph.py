"""Graphs over marked text: edges between two nodes, edges from the root, and an edge's label."""

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Edge, Sentence
from orthoray.structures.objective import ROOT_LABEL
from orthoray.structures.structure import Context, Structure
from orthoray.structures.trees import path_lengths


def _edges(graph: Sentence) -> list[Edge]:
    """Return the edges between two nodes. One from a node to itself bears on no target."""
    return [edge for edge in graph.edges or () if edge.parent != edge.child]


def _adjacency(graph: Sentence) -> NDArray[np.bool_]:
    """Return a matrix whose row i marks the children of node i."""
    adjacency = np.zeros((len(graph), len(graph)), bool)
    for edge in _edges(graph):
        adjacency[edge.parent, edge.child] = True
    return adjacency


def _distances(graph: Sentence, _: Context) -> NDArray[np.float32]:
    """Return the edges on the shortest path, in either direction. Without a path there is none."""
    adjacency = _adjacency(graph)
    distances = path_lengths(adjacency, directed=False)
    alone = ~(adjacency.any(0) | adjacency.any(1))
    distances[alone, alone] = np.nan
    return distances


def _depths(graph: Sentence, _: Context) -> NDArray[np.float32]:
    """Return the edges down from the root: the one node without a parent, if it leads to all."""
    adjacency = _adjacency(graph)
    roots = np.flatnonzero(~adjacency.any(0))
    if len(roots) == 1:
        depths = path_lengths(adjacency, directed=True)[roots[0]]
        if not np.isnan(depths).any():
            return np.asarray(depths)
    return np.full(len(graph), np.nan, np.float32)


def _heads(graph: Sentence, context: Context) -> NDArray[np.float64]:
    adjacency = _adjacency(graph)
    heads = np.where(adjacency.sum(0) == 1, adjacency.argmax(0), np.nan)
    return np.where(_depths(graph, context) == 0, -1, heads)


def _labels(graph: Sentence, context: Context) -> list[str | None]:
    """Return the label of the edges into each node, where they agree. The root is `root`."""
    incoming: list[set[str | None]] = [set() for _ in graph.forms]
    for edge in _edges(graph):
        incoming[edge.child].add(edge.label)
    labels = [found.pop() if len(found) == 1 else None for found in incoming]
    if any(labels):
        for root in np.flatnonzero(_depths(graph, context) == 0):
            labels[root] = ROOT_LABEL
    return labels


STRUCTURE = Structure(
    "graph",
    depths=_depths,
    distances=_distances,
    labels=_labels,
    heads=_heads,
    needs=["edges"],
    tree="edges",
    recall_by=_labels,
)
