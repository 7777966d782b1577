"""The likeliest directed tree with one root, by the algorithm of Chu, Liu and Edmonds."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from orthoray.support.arrays import Indices


def best_trees(
    logits: Float[Tensor, "*tree word word"], words: Bool[Tensor, "*#tree word"]
) -> Int[Tensor, "*tree word"]:
    """Return each word's head in the tree over `words` whose logits have the highest sum.

    A row holds a word's logit for each head, with that for being the root on the diagonal. The root
    gets -1, and so do the words that are left out.
    """
    size = logits.shape[-1]
    matrices = logits.reshape(-1, size, size).float().nan_to_num().cpu().numpy()
    masks = words.expand(logits.shape[:-1]).reshape(-1, size).cpu().numpy()
    heads = np.full(masks.shape, -1)
    for tree, matrix, mask in zip(heads, matrices, masks, strict=True):
        kept = np.flatnonzero(mask)
        if len(kept) > 1:
            tree[kept] = np.append(kept, -1)[_best_tree(matrix[np.ix_(kept, kept)])]
    return torch.from_numpy(heads).view(logits.shape[:-1]).to(logits.device)


def _best_tree(logits: NDArray[np.float32]) -> Indices:
    """Return each word's head, where the root's is the number of words.

    Each node takes its best head, and each cycle that forms is merged into one node. No node may
    choose to be the root until it is the only one left, so the tree has a single root.
    """
    size = len(logits)
    scores = np.column_stack([logits, logits.diagonal()]).astype(float)
    np.fill_diagonal(scores, -np.inf)
    edges = np.arange(scores.size).reshape(scores.shape)  # The words' edge behind each score.
    members = [{word} for word in range(size)]
    cycles = []
    path = [0]
    while len(members[path[0]]) < size:
        head = int(scores[path[-1], :size].argmax())
        scores[path[-1]] -= scores[path[-1], head]  # What another head would cost this node.
        if head not in path:
            path.append(head)
            continue
        cycle = path[path.index(head) :]
        del path[path.index(head) + 1 :]
        following = [*cycle[1:], head]
        cycles.append([(members[a], edges[a, b]) for a, b in zip(cycle, following, strict=True)])
        members[head] = set().union(*(members[node] for node in cycle))
        _merge(scores, edges, cycle)
        _merge(scores.T, edges.T, cycle)
        scores[:, cycle[1:]] = -np.inf
        scores[head, head] = -np.inf

    heads = dict([divmod(edges[path[0], size], size + 1)])
    for steps in reversed(cycles):  # A cycle keeps all its edges but the one that was replaced.
        heads.update([divmod(edge, size + 1) for node, edge in steps if node.isdisjoint(heads)])
    return np.array([heads[word] for word in range(size)])


def _merge(scores: NDArray[np.float64], edges: Indices, rows: list[int]) -> None:
    """Put the best of these rows' entries in the first of them."""
    best = np.take(rows, scores[rows].argmax(0)), np.arange(scores.shape[1])
    scores[rows[0]] = scores[best]
    edges[rows[0]] = edges[best]
