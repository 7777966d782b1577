"""Made-up sentences whose vectors hold their trees, so that a probe has something to find."""

import numpy as np
import torch

from orthoray.probes.data import Split
from orthoray.probes.gold_trees import GoldTrees
from orthoray.structures.objective import ROOT_LABEL, TREE_DEPTH, TREE_DISTANCE, TREE_LABEL

_LABELS = [ROOT_LABEL, "near", "far"]
_LONGEST = 20
LEAST_WIDTH = _LONGEST + len(_LABELS)


def planted_split(sentences: int, width: int, device: torch.device, seed: int = 0) -> Split:
    """Return a split whose first coordinates hold each word's path from the root, and its label.

    Every edge is a step along an axis of its own, so squared distances there are tree distances.
    """
    random = np.random.default_rng(seed)
    lengths = random.integers(5, _LONGEST + 1, sentences)
    trees = [[-1, *(int(random.integers(word)) for word in range(1, n))] for n in lengths]
    paths = [_paths(heads) for heads in trees]
    heads = np.concatenate(trees)
    edge_lengths = np.concatenate([np.arange(length) for length in lengths]) - heads
    labels = np.where(heads < 0, 0, 1 + (edge_lengths > 2))

    vectors = 0.3 * random.standard_normal((len(heads), width), np.float32)
    vectors[:, :LEAST_WIDTH] *= 0.1
    vectors[:, :_LONGEST] += np.concatenate(paths)
    vectors[np.arange(len(heads)), _LONGEST + labels] += 1
    gold = {
        TREE_DEPTH: np.concatenate(paths).sum(1),
        TREE_DISTANCE: np.concatenate([abs(p[:, None] - p).sum(2).ravel() for p in paths]),
        TREE_LABEL: labels,
        "dep_head": heads,
    }
    return Split(
        torch.from_numpy(vectors).half().to(device),
        lengths,
        {name: torch.from_numpy(values).float().to(device) for name, values in gold.items()},
        labels={TREE_LABEL: _LABELS},
        trees={"dep": GoldTrees("edges", heads, np.array(_LABELS)[labels])},
        is_tallied=True,
    )


def _paths(heads: list[int]) -> np.ndarray:
    """Return, for each word, a 1 for each edge above it. A head comes before its dependents."""
    paths = np.zeros((len(heads), _LONGEST), np.float32)
    for word, head in enumerate(heads[1:], 1):
        paths[word] = paths[head]
        paths[word, word] = 1
    return paths
