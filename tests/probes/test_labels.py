"""Planted labels and directions, with shuffled ones as the control, and the gradients' twins."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

import orthoray
from orthoray.probes.packing import ROW
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.probes.solvers.gradients import gradients
from orthoray.probes.solvers.start import trained_weights
from orthoray.readouts import polar
from orthoray.readouts.readout import Internals
from tests.planted import embed, random_tree
from tests.stacks import as_wanted_by, batch_inputs, two_structures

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


def three_rows(settings, parameters):
    """A batch whose z and d autograd follows."""
    split = as_wanted_by(settings, two_structures([3, 9, 20, 70, 1, 12], 6))
    split.gold["dep_label"][::11] = torch.nan
    torch.manual_seed(0)
    d = torch.rand(1, 1, 6).requires_grad_()
    _, batch, [(readout, inputs)] = batch_inputs(
        split, settings, torch.clone, d, [0, 1, 2], [parameters]
    )
    z = inputs.z.flatten(1, 2).requires_grad_()
    return split, batch, readout, inputs, z, d


def test_the_polar_loss_equals_its_literal_twin():
    settings = Settings(objectives=("dep_distance",), kind="polar")
    split, batch, _, inputs, z, d = three_rows(settings, {"directions": torch.zeros(1, 5, 6)})
    words, slots = batch.words[0], torch.arange(3 * ROW)
    heads = (batch.edges.heads[0] + ROW * torch.arange(3)[:, None]).flatten()
    edges = (heads != slots) & ~split.gold["dep_label"][words].isnan()
    gold_heads = torch.from_numpy(
        np.repeat(split.word_starts, split.lengths) + split.trees["dep"].heads
    )
    assert edges.sum() > 60
    assert torch.equal(words[heads][edges], gold_heads[words][edges])

    y, labels = (z * d)[0], split.gold["dep_label"][words][edges]
    u = normalize(y[heads] - y, dim=1)[edges]
    literal = 10 * (u @ u.T - (labels[:, None] == labels).float()).square().mean()
    with torch.no_grad():
        found = polar.angular_gradients(inputs)
    expected = literal[None], *torch.autograd.grad(literal, (z, d))
    torch.testing.assert_close(found[:3], expected, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(found.parameters[0]["directions"][0, 1], u[labels == 1].sum(0))


def test_the_label_gradients_equal_autograds():
    w, bias = torch.randn(1, 5, 6, requires_grad=True), torch.randn(1, 5, requires_grad=True)
    settings = Settings(objectives=("dep_label",))
    *_, readout, inputs, z, d = three_rows(settings, {"weights": w, "biases": bias})
    gold, weights = inputs.targets.viewed(lambda tensor: tensor.flatten(1))
    losses = cross_entropy(w @ (z * d).mT + bias[..., None], gold.long(), reduction="none")
    literal = (losses * weights).sum()
    expected = literal[None], *torch.autograd.grad(literal, (z, d, w, bias))
    by_autograd = replace(readout, internals=Internals())
    for way in (readout, by_autograd):
        with torch.no_grad():
            [found] = gradients(way, inputs)
        torch.testing.assert_close((*found[:3], *found.parameters[0].values()), expected)


@pytest.mark.parametrize(
    "options", [{"objectives": ("dep_label",)}, {"objectives": ("dep_distance",), "kind": "polar"}]
)
def test_labelled_probes_of_different_ranks_start_one_stack_with_their_own_weights(options):
    torch.manual_seed(0)
    settings, axes = Settings(**options), principal_axes(two_structures().vectors)
    [(objective, readout)] = settings.readouts.items()
    drawn = {
        rank: {
            name: torch.randn(parameter.sized({"labels": 5, "rank": rank}))
            for name, parameter in readout.parameters.items()
        }
        for rank in (6, 9)
    }
    probes = [
        orthoray.Probe(
            settings, torch.eye(48, rank), torch.ones(1, rank), parameters={objective: values}
        )
        for rank, values in drawn.items()
    ]
    *_, [stacked] = trained_weights(probes, axes)
    for number, values in enumerate(drawn.values()):
        for name, tensor in values.items():
            assert torch.equal(stacked[name][number][..., : tensor.shape[-1]], tensor)
