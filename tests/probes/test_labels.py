"""Planted labels and directions, with shuffled ones as the control, and the gradients' twins."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

import orthoray
from orthoray.probes.packing import ROW
from orthoray.probes.readouts import polar, stack_gradients
from orthoray.probes.recipe import Recipe
from orthoray.probes.rows import Rows
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.probes.solvers.start import trained_weights
from tests.planted import embed, random_tree
from tests.stacks import as_wanted_by, two_structures

NAMES, TRAIN = np.array(["nsubj", "obj", "det", "amod", "case", "obl", "mark", "root"]), 900


def planted(in_directions):
    """Trees whose relations are in a word's own vector, or else in the direction of its edge."""
    random = np.random.default_rng(0)
    rotation, vectors, heads, labels = np.linalg.qr(random.normal(size=(32, 32)))[0], [], [], []
    for size in random.integers(5, 9, TRAIN + 40):
        tree = np.array(random_tree(size, random))
        own = np.insert(random.permutation(7)[: size - 1], tree.argmin(), 7)
        if in_directions:
            points = np.zeros((size, 8))
            for _ in range(size):
                points = np.where(tree[:, None] >= 0, points[tree] - np.eye(8)[own], 0)
            points += random.normal(size=8)
        else:
            points = np.hstack([embed(tree, 7, random), 2 * np.eye(8)[own]])
        noise = random.normal(size=(size, 32 - points.shape[1]))
        vectors.append(np.hstack([points + random.normal(0, 0.01, points.shape), noise]) @ rotation)
        heads.append(tree + 1)
        labels.append(NAMES[own].tolist())
    return vectors, heads, labels


def fitted(vectors, heads, labels, **settings):
    def part(own):
        return {"vectors": vectors[own], "heads": heads[own], "labels": {"dep": labels[own]}}

    probe = orthoray.fit(**part(slice(TRAIN)), **settings)
    test = part(slice(TRAIN, None))
    test["punctuation"] = [np.zeros(len(own), bool) for own in test["heads"]]
    return probe, orthoray.score(probe, **test), test


def shuffled(labels):
    return [np.random.default_rng(n).permutation(own).tolist() for n, own in enumerate(labels)]


def test_labels_are_found_in_dimensions_of_their_own(tmp_path):
    vectors, heads, labels = planted(in_directions=False)
    objectives = ("dep_distance", "dep_label")
    probe, scores, test = fitted(vectors, heads, labels, objectives=objectives)
    assert min(scores["dep_label"]["las"], scores["dep_label"]["label_accuracy"]) > 97
    assert scores["dep_distance"]["uas"] >= scores["dep_label"]["las"]
    assert 6 <= probe.selected("dep_label").sum() <= 9
    for_distances, for_labels = probe.scales > 0.3
    assert (for_distances.sum(), (for_distances & for_labels).sum()) == (7, 0)

    probe.save(tmp_path)
    loaded = orthoray.Probe.load(tmp_path)
    assert orthoray.score(loaded, **test) == scores
    assert [loaded.labels["dep_label"][n] for n in loaded.logits(vectors[0]).argmax(1)] == labels[0]

    renamed = [[name.replace("det", "new") for name in own] for own in test["labels"]["dep"]]
    unseen = 100 * np.mean([name == "new" for own in renamed for name in own])
    found = orthoray.score(probe, **test | {"labels": {"dep": renamed}})["dep_label"]
    assert found["label_accuracy"] == pytest.approx(100 - unseen, abs=2)
    control = fitted(vectors, heads, shuffled(labels), objectives=objectives)[1]
    assert control["dep_label"]["label_accuracy"] < 25


@pytest.mark.parametrize("kind", ["orthogonal", "linear"])
def test_labels_alone(kind):
    scores = fitted(*planted(in_directions=False), objectives=("dep_label",), kind=kind)[1]
    assert scores["dep_label"]["label_accuracy"] > 97


def test_a_polar_probe_finds_directions():
    vectors, heads, labels = planted(in_directions=True)
    scores = fitted(vectors, heads, labels, kind="polar")[1]["dep_distance"]
    assert min(scores[metric] for metric in ("uuas", "uas", "las", "label_accuracy")) > 95
    assert fitted(vectors, heads, shuffled(labels), kind="polar")[1]["dep_distance"]["las"] < 25


def batch_and_parameters(edges):
    split = as_wanted_by(
        Settings(objectives=("dep_label",)), two_structures([3, 9, 20, 70, 1, 12], 6)
    )
    split.gold["dep_label"][::11] = torch.nan
    names = ["dep_label", "dep_distance"][: 1 + edges]
    rows = Rows(split, names, Recipe(6), edges=edges)
    batch = rows.batch(torch.tensor([[0, 1, 2]]), torch.tensor([rows.numbers(names)]), depths=0)
    torch.manual_seed(0)
    return (
        split,
        batch,
        split.vectors[batch.words].requires_grad_(),
        torch.rand(1, 1, 6).requires_grad_(),
    )


def test_the_polar_loss_equals_its_literal_twin():
    split, batch, z, d = batch_and_parameters(edges=True)
    words, slots = batch.words[0], torch.arange(3 * ROW)
    heads = (batch.heads[0] + ROW * torch.arange(3)[:, None]).flatten()
    edges = (heads != slots) & ~split.gold["dep_label"][words].isnan()
    gold_heads = torch.from_numpy(np.repeat(split.word_starts, split.lengths) + split.heads)
    assert edges.sum() > 60
    assert torch.equal(words[heads][edges], gold_heads[words][edges])

    y, labels = (z * d)[0], split.gold["dep_label"][words][edges]
    u = normalize(y[heads] - y, dim=1)[edges]
    literal = 10 * (u @ u.T - (labels[:, None] == labels).float()).square().mean()
    with torch.no_grad():
        found, sums = polar.stack_gradients(z, d, batch, labels=5)
    expected = literal[None], *torch.autograd.grad(literal, (z, d))
    torch.testing.assert_close(found[:3], expected, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(sums[0, 1], u[labels == 1].sum(0))


def test_the_label_gradients_equal_autograds():
    _, batch, z, d = batch_and_parameters(edges=False)
    w, bias = torch.randn(1, 5, 6, requires_grad=True), torch.randn(1, 5, 1, requires_grad=True)
    [targets] = batch.labels
    losses = cross_entropy(w @ (z * d).mT + bias, targets.gold.long(), reduction="none")
    literal = (losses * targets.weights).sum()
    with torch.no_grad():
        found = stack_gradients(z, d, batch, classifiers=[(w, bias)])
    expected = literal[None], *torch.autograd.grad(literal, (z, d, w, bias))
    torch.testing.assert_close((*found[:3], *found.classifiers), expected)


@pytest.mark.parametrize(
    "options", [{"objectives": ("dep_label",)}, {"objectives": ("dep_distance",), "kind": "polar"}]
)
def test_labelled_probes_of_different_ranks_start_one_stack_with_their_own_weights(options):
    torch.manual_seed(0)
    settings, axes = Settings(**options), principal_axes(two_structures().vectors)
    probes = [
        orthoray.Probe(
            settings,
            torch.eye(48, rank),
            torch.ones(1, rank),
            classifiers=[torch.randn(5, rank + 1)],
        )
        for rank in (6, 9)
    ]
    *_, [stacked] = trained_weights(probes, [settings.objectives] * 2, axes)
    assert stacked.shape == (2, 5, 10)
    for probe, found, rank in zip(probes, stacked, (6, 9), strict=True):
        assert torch.equal(found[:, [*range(rank), -1]], probe.classifiers[0])
