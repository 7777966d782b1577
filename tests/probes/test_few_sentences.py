"""On few sentences the default solver must not fit the noise, and on wide vectors stay thin."""

import numpy as np
import pytest
import torch

import orthoray
from orthoray.probes import recipe
from orthoray.probes.recipe import Recipe, fitted_recipe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers import axes, fast
from orthoray.readouts.distance import DISTANCE
from tests.planted import plant


@pytest.fixture(scope="module")
def scarce():
    """Sixty sentences to train on, and more to score. The tree is in 7 of 96 dimensions."""
    planted = plant(240, width=96)
    inside = planted.subspaces[0] @ planted.subspaces[0].T
    return [v + 3 * v @ inside for v in planted.vectors], planted.distances()


def fitted(scarce, scale=1):
    vectors, distances = scarce
    probe = orthoray.fit(vectors[:60], distances=[scale * own for own in distances[:60]])
    scores = orthoray.score(probe, vectors[60:], distances=distances[60:])["distance"]
    return int(probe.selected().sum()), scores["spearman_offdiag"]


def test_the_default_finds_the_few_planted_dimensions_and_without_its_guard_does_not(
    scarce, monkeypatch
):
    dimensions, spearman = fitted(scarce)
    monkeypatch.setattr(recipe, "_PLENTY", 1)
    unguarded = fitted(scarce)
    assert 7 <= dimensions <= 14 < unguarded[0]
    assert spearman > unguarded[1] + 0.05


@pytest.mark.parametrize("scale", [2**-10, 2**10])
def test_the_guard_does_not_depend_on_the_unit_of_the_targets(scarce, scale):
    assert fitted(scarce, scale) == pytest.approx(fitted(scarce), abs=0.01)


def test_the_guard_fades_with_the_words_and_is_gone_at_the_size_of_ewt():
    def guard(sentences):
        used, lengths = np.ones(16 * sentences, bool), np.full(sentences, 16)
        found = fitted_recipe(Settings(objectives=("dep_distance",)), used, lengths, 1024)
        return found.shrinkage(DISTANCE, len(used)), found.noise

    guards = np.array([guard(sentences) for sentences in (30, 300, 3000, 6000, 12_543)])
    assert (np.diff(guards, axis=0) < 0).all()
    assert not guards[-1].any()


@pytest.mark.parametrize(("shuffled", "attempts"), [(False, [2, 4, 8]), (True, [2, 4])])
def test_the_rank_grows_only_while_the_dev_loss_gains(monkeypatch, shuffled, attempts):
    """With vectors that are not the trees', all columns live, and more of them are no better."""
    ranks, attempt, planted = [], fast.FastSolver._attempt, plant(200)
    monkeypatch.setattr(recipe, "recipe_for", lambda _: Recipe(rank=2))
    monkeypatch.setattr(recipe, "_PLENTY", 1)
    monkeypatch.setattr(fast, "_LEAST_GAIN", 0.1)
    monkeypatch.setattr(
        fast.FastSolver, "_attempt", lambda *args: ranks.append(args[2]) or attempt(*args)
    )
    torch.manual_seed(0)
    vectors = [torch.randn_like(v) if shuffled else v for v in planted.vectors]
    probe = orthoray.fit(vectors, distances=planted.distances())
    assert ranks[: len(attempts)] == attempts
    assert (len(ranks) == 2) == shuffled
    assert (probe.scales.shape[1] == 2) == shuffled
    assert (probe.curves["rank"] == [2] * 6) == shuffled, "a dropped attempt leaves no curve"


@pytest.mark.parametrize("words", [5, 2000])
def test_a_wide_layer_gets_its_leading_axes_and_an_orthonormal_rest(monkeypatch, words):
    generator = torch.Generator().manual_seed(0)
    sizes = torch.cat([torch.tensor([2000, 60, 20, 8]), torch.ones(60)])
    turn = torch.linalg.qr(torch.randn(64, 64, generator=generator)).Q
    vectors = (torch.randn(words, 64, generator=generator) * sizes) @ turn + 3000
    exact = axes.principal_axes(vectors)
    monkeypatch.setattr(axes, "WIDEST_EXACT", 32)
    monkeypatch.setattr(axes, "LEADING_AXES", 16)
    found = axes.principal_axes(vectors)
    torch.testing.assert_close(
        found.directions.T @ found.directions, torch.eye(64), atol=1e-5, rtol=0
    )
    torch.testing.assert_close(
        found.train, vectors @ found.directions / found.unit, atol=1e-3, rtol=0
    )
    torch.testing.assert_close(found.spreads[:4], exact.spreads[:4], atol=0, rtol=0.01)
    torch.testing.assert_close(
        found.deviations, found.train.std(0, correction=0), atol=1e-3, rtol=1e-3
    )


def test_the_tree_is_found_along_leading_axes_too(monkeypatch):
    monkeypatch.setattr(axes, "WIDEST_EXACT", 16)
    monkeypatch.setattr(axes, "LEADING_AXES", 8)
    planted = plant()
    vectors, gold = [matrix + 300 for matrix in planted.vectors], planted.distances()
    probe = orthoray.fit(vectors, distances=gold, lambda_s=0.02)
    assert orthoray.score(probe, vectors, distances=gold)["distance"]["spearman_offdiag"] > 0.93
    assert probe.selected().sum() == 7
