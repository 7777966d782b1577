"""Plant a tree in a hidden subspace: the probe must find it, and must not once it is taken away."""

import numpy as np
import pytest
import torch

import orthoray
from orthoray.probes import recipe
from orthoray.probes.recipe import Recipe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.paper import PaperSolver
from tests.planted import plant, random_split


@pytest.fixture(scope="module")
def planted():
    return plant()


def spearman(probe, vectors, distances):
    """On the sentences that `fit` holds out."""
    scores = orthoray.score(probe, vectors[::10], distances=distances[::10])
    return scores["distance"]["spearman_offdiag"]


def with_huge_coordinates(vectors):
    return torch.cat([vectors, 2000 * vectors[:, :2].sin()], dim=1)


def share_inside(probe, objective, subspace):
    """How much of the probe's weight lies in the subspace."""
    matrix = probe.rotation * probe.scaling[objective]
    return float((subspace.T @ matrix).square().sum() / matrix.square().sum())


@pytest.mark.parametrize("solver", ["fast", "paper"])
@pytest.mark.parametrize("kind", ["orthogonal", "linear"])
def test_the_tree_and_its_subspace_are_found(planted, solver, kind):
    if solver == "paper":  # Its patience is counted in epochs, which must not be too short.
        planted = plant(1000)
    probe = orthoray.fit(planted.vectors, distances=planted.distances(), solver=solver, kind=kind)
    assert spearman(probe, planted.vectors, planted.distances()) > 0.93
    assert share_inside(probe, "distance", planted.subspaces[0]) > 0.98
    assert (probe.scaling["distance"].abs() > 0.3).sum() == 7
    identity = probe.rotation.T @ probe.rotation
    torch.testing.assert_close(
        identity, torch.eye(32), rtol=0, atol=1e-5 if solver == "fast" else 0.02
    )


@pytest.mark.parametrize("solver", ["fast", "paper"])
def test_the_control_fails_with_sentences_shuffled_against_their_trees(planted, solver):
    order = sorted(range(300), key=lambda i: len(planted.vectors[i]))
    vectors, distances = [planted.vectors[i] for i in order], planted.distances()
    wrong = [distances[i] for i in order]
    for length in range(5, 9):
        places = [i for i, v in enumerate(vectors) if len(v) == length]
        for place, gold in zip(places, [wrong[i] for i in places[1:] + places[:1]], strict=True):
            wrong[place] = gold
    assert (
        abs(spearman(orthoray.fit(vectors, distances=wrong, solver=solver), vectors, wrong)) < 0.15
    )


@pytest.mark.parametrize("solver", ["fast", "paper"])
def test_scaling_alone_finds_the_tree_only_if_it_is_not_rotated(planted, solver):
    basis = torch.linalg.qr(planted.subspaces[0], mode="complete").Q
    for vectors, found in ((planted.vectors, False), ([v @ basis for v in planted.vectors], True)):
        probe = orthoray.fit(vectors, distances=planted.distances(), kind="scaling", solver=solver)
        assert (spearman(probe, vectors, planted.distances()) > 0.9) == found


def test_a_joint_probe_separates_two_structures():
    two = plant(structures=2)
    targets = {"a": two.distances(0), "b": [50 * matrix for matrix in two.distances(1)]}
    probe = orthoray.fit(two.vectors, distances=targets, lambda_s=0.01)
    for name, subspace in zip(("a_distance", "b_distance"), two.subspaces, strict=True):
        assert share_inside(probe, name, subspace) > 0.98
        weights = probe.scaling[name].abs()
        assert (weights > 0.3 * weights.max()).sum() == 7
    assert probe.selected("a_distance").sum() == 7


def test_sparsity_leaves_just_the_planted_dimensions_and_too_much_leaves_none(planted):
    for strength, dimensions in ((0.02, 7), (1000, 0)):
        probe = orthoray.fit(planted.vectors, distances=planted.distances(), lambda_s=strength)
        assert probe.selected().sum() == dimensions


def test_paper_goes_on_when_no_scaling_weight_is_left():
    split = random_split([5, 7])
    solver = PaperSolver(Settings(objectives=("dep_distance",), solver="paper"), split, split)
    solver.scales[0].zero_()
    loss = solver.step(0, np.arange(2))
    assert float(loss) == pytest.approx(
        np.mean([part.mean() for part in split.gold["dep_distance"].split([25, 49])])
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v * 1e5,
        lambda v: v * 1e-5,
        lambda v: v + 300,
        with_huge_coordinates,
    ],
    ids=["large", "small", "offset", "huge coordinates"],
)
def test_fast_does_not_depend_on_scale_or_offset(planted, change):
    vectors = [change(v) for v in planted.vectors]
    probe = orthoray.fit(vectors, distances=planted.distances(), lambda_s=0.02)
    assert spearman(probe, vectors, planted.distances()) > 0.93
    assert probe.selected().sum() == 7


@pytest.mark.parametrize("seed", [7, 11, 12, 13, 16, 18])
def test_fast_finds_every_direction_of_a_small_treebank_whatever_the_seed(planted, seed):
    vectors = [with_huge_coordinates(v) for v in planted.vectors]
    probe = orthoray.fit(vectors, distances=planted.distances(), lambda_s=0.02, seed=seed)
    assert probe.selected().sum() == 7


@pytest.mark.parametrize("kind", ["orthogonal", "linear"])
def test_a_rank_cap_that_binds_grows(planted, monkeypatch, kind):
    monkeypatch.setattr(recipe, "recipe_for", lambda _: Recipe(rank=3))
    monkeypatch.setattr(recipe, "_PLENTY", 1)  # Columns run short where words are plenty.
    probe = orthoray.fit(planted.vectors, distances=planted.distances(), kind=kind)
    assert probe.selected().sum() >= 7
    assert spearman(probe, planted.vectors, planted.distances()) > 0.93


@pytest.mark.parametrize("solver", ["fast", "paper"])
def test_a_seed_repeats_and_seeds_differ(planted, solver):
    a, b, other = (
        orthoray.fit(
            planted.vectors[:30],
            depths=[d[0] for d in planted.distances()[:30]],
            solver=solver,
            seed=seed,
        )
        for seed in (0, 0, 1)
    )
    assert torch.equal(a.basis, b.basis)
    assert not torch.equal(a.rotation, other.rotation)
