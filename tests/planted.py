"""Trees hidden in vectors, so that the right probe is known."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch

from orthoray.probes.data import Split
from orthoray.probes.gold_trees import GoldTrees


def random_tree(size, random):
    """Heads from 0, with -1 for the root."""
    order = random.permutation(size)
    heads = np.full(size, -1)
    for place in range(1, size):
        heads[order[place]] = order[random.integers(place)]
    return heads.tolist()


def breadth_first(heads):
    """The slow twin of tree distances."""
    words = range(len(heads))
    neighbours = [[n for n in words if heads[n] == at or heads[at] == n] for at in words]
    distances = np.full((len(heads), len(heads)), np.nan, np.float32)
    for start in words:
        steps, queue = {start: 0}, deque([start])
        while queue:
            at = queue.popleft()
            for node in neighbours[at]:
                if node not in steps:
                    steps[node] = steps[at] + 1
                    queue.append(node)
        distances[start, list(steps)] = list(steps.values())
    return distances


def embed(heads, rank, random):
    """A unit step along an axis of its own for each edge: squared distance is tree distance."""
    axes = iter(random.permutation(rank))
    steps = [np.eye(rank)[next(axes)] * random.choice([-1, 1]) if h >= 0 else 0 for h in heads]
    points = np.zeros((len(heads), rank))
    for word in range(len(heads)):
        at = word
        while heads[at] >= 0:
            points[word] += steps[at]
            at = heads[at]
    return points


@dataclass
class Planted:
    vectors: list
    trees: list
    """Per hidden structure, each sentence's heads."""
    subspaces: list

    def distances(self, structure=0):
        return [breadth_first(heads) for heads in self.trees[structure]]

    def heads(self):
        return [[head + 1 for head in heads] for heads in self.trees[0]]


def plant(sentences=300, width=32, rank=7, structures=1, seed=0):
    random = np.random.default_rng(seed)
    rotation = np.linalg.qr(random.standard_normal((width, width)))[0]
    lengths = random.integers(5, rank + 2, sentences)
    trees = [[random_tree(n, random) for n in lengths] for _ in range(structures)]
    vectors = []
    for i, length in enumerate(lengths):
        signal = np.hstack([embed(tree[i], rank, random) for tree in trees])
        noise = random.standard_normal((length, width - signal.shape[1]))
        hidden = np.hstack([signal + 0.01 * random.standard_normal(signal.shape), noise])
        vectors.append(torch.tensor(hidden @ rotation.T, dtype=torch.float32))
    subspaces = [torch.tensor(rotation[:, s * rank : (s + 1) * rank]) for s in range(structures)]
    return Planted(vectors, trees, [subspace.float() for subspace in subspaces])


def random_split(lengths, width=6, masked=0.0, seed=0):
    """Noise with trees, and a share of the words without targets."""
    random = np.random.default_rng(seed)
    depths, distances, trees = [], [], []
    for length in lengths:
        heads = random_tree(length, random)
        trees += heads
        matrix, hidden = breadth_first(heads), random.random(length) < masked
        depths.append(np.where(hidden, np.nan, matrix[heads.index(-1)]))
        distances.append(np.where(hidden | hidden[:, None], np.nan, matrix).ravel())
    gold = {"dep_depth": np.concatenate(depths), "dep_distance": np.concatenate(distances)}
    return Split(
        torch.tensor(random.standard_normal((sum(lengths), width)), dtype=torch.float32),
        np.array(lengths),
        {name: torch.tensor(values, dtype=torch.float32) for name, values in gold.items()},
        punctuation=random.random(sum(lengths)) < 0.2,
        trees={"dep": GoldTrees("edges", np.array(trees))},
    )
