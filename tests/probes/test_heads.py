"""The head readout: planted trees with a shuffled control, and its decoder against brute force."""

from itertools import product

import numpy as np
import pytest
import torch

import orthoray
from orthoray.corpus.heads import is_tree
from orthoray.evaluation.arborescence import best_trees
from tests.planted import random_tree

TRAIN = 150


def test_the_decoder_finds_the_best_tree_with_one_root():
    torch.manual_seed(0)
    logits, words = torch.randn(60, 6, 6), torch.arange(6) != 2
    logits[:20] += 3 * torch.eye(6)  # Every word would rather be the root.
    logits[20:40] = (logits[20:40] + logits[20:40].mT).round()  # Mutual choices, and ties.
    trees = torch.tensor([heads for heads in product(range(-1, 5), repeat=5) if is_tree(heads)])
    columns = trees.where(trees >= 0, torch.arange(5))
    best = logits[:, words][:, :, words][:, torch.arange(5), columns].sum(-1).amax(1)

    found = best_trees(logits, words)
    assert (found[:, 2] == -1).all()
    assert all(is_tree((heads - (heads > 2).long())[words].tolist()) for heads in found)
    chosen = logits.gather(2, found.where(found >= 0, torch.arange(6))[..., None])[..., 0]
    torch.testing.assert_close(chosen[:, words].sum(1), best)


@pytest.fixture(scope="module")
def planted():
    """A word lies a step from its head, and steps get longer with depth, so its head is nearest."""
    random = np.random.default_rng(0)
    rotation, vectors, heads, labels = np.linalg.qr(random.normal(size=(16, 16)))[0], [], [], []
    for size in random.integers(5, 9, TRAIN + 40):
        tree = np.array(random_tree(size, random))
        depths, points = np.zeros(size), np.zeros((size, 8))
        axes = np.eye(8)[random.permutation(8)[:size]]
        for _ in range(size):
            depths = np.where(tree >= 0, depths[tree] + 1, 0)
            points = np.where(tree[:, None] >= 0, points[tree] + axes * (1 + depths[:, None]), 0)
        kinds = np.where(tree >= 0, random.integers(1, 3, size), 0)
        vectors.append(
            np.hstack([points, np.eye(3)[kinds], random.normal(size=(size, 5))]) @ rotation
        )
        heads.append(tree + 1)
        labels.append(np.array(["root", "a", "b"])[kinds].tolist())
    return vectors, heads, labels


def scores_of(vectors, heads, labels, objectives):
    def part(chosen):
        return {
            "vectors": vectors[chosen],
            "heads": heads[chosen],
            "labels": {"dep": labels[chosen]},
        }

    probe = orthoray.fit(**part(slice(TRAIN)), objectives=objectives)
    test = part(slice(TRAIN, None))
    return probe, orthoray.score(probe, **test, punctuation=[0 * tree for tree in test["heads"]])


def test_planted_heads_are_found_with_their_labels(planted):
    probe, scores = scores_of(*planted, ("dep_head", "dep_label"))
    assert (
        min(scores["dep_head"]["uas"], scores["dep_head"]["uuas"], scores["dep_label"]["las"]) > 95
    )
    bits = []
    for vectors, heads in zip(planted[0][TRAIN:], planted[1][TRAIN:], strict=True):
        y, root = probe(vectors, "dep_head"), probe.readout_parameters("dep_head")["root"]
        for word, head in enumerate(heads):
            others = torch.cat([root[None], y])
            weights = (-(y[word] - others).square().sum(1)).double().exp()
            weights[word + 1] = 0
            bits.append(-(weights[head] / weights.sum()).log2())
    assert scores["dep_head"]["bits"] == pytest.approx(np.mean(bits), rel=1e-3)


def test_shuffled_heads_are_not(planted):
    vectors, heads, labels = planted
    shuffled = [np.random.default_rng(n).permutation(words) for n, words in enumerate(vectors)]
    scores = scores_of(shuffled, heads, labels, ("dep_head",))[1]["dep_head"]
    assert scores["uas"] < 30 and scores["bits"] > 2.5
