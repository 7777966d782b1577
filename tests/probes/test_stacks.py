"""A trial in a stack is the trial alone: execution leaves results alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import orthoray
from orthoray.probes import recipe
from orthoray.probes.packing import PASSES, ROW, pack
from orthoray.probes.settings import Settings
from orthoray.probes.solvers import stack
from orthoray.probes.solvers.fitting import Training, fit_one
from tests import literal
from tests.planted import plant, random_split
from tests.stacks import CASES, maps, relative_error, stack_of, two_structures, varied


@given(st.lists(st.integers(1, 150), min_size=1, max_size=12), st.booleans())
def test_packing_holds_every_word_of_every_copy_once(lengths, favour_short):
    packing = pack(np.array(lengths), favour_short)
    real = packing.segments >= 0
    for number, length in enumerate(lengths):
        counts = np.bincount(packing.positions[real & (packing.sentences == number)])
        assert counts.tolist() == [packing.copies[number]] * length
    for sentences, segments, sizes in zip(
        packing.sentences, packing.segments, packing.sizes, strict=True
    ):
        for start in set(segments) - {-1}:
            own = segments == start
            assert (len(set(sentences[own])), set(sizes[own])) == (1, {own.sum()})


def test_packing_wastes_little_and_favours_short_sentences():
    lengths = np.random.default_rng(0).geometric(1 / 16, 2000)
    plain, favouring = pack(lengths, False), pack(lengths, True)
    assert (plain.copies == PASSES).all()
    assert PASSES * lengths.sum() / (plain.pass_ends[-1] * ROW) > 0.97
    assert np.average(lengths, weights=favouring.copies) < 0.85 * lengths.mean()


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
@pytest.mark.parametrize("rank", [20, 40], ids=["thin", "wide"])
def test_a_trial_in_a_stack_of_many_follows_the_same_trial_alone(options, rank):
    def trained(trials):
        found = stack_of(trials, rank=rank)
        for _ in range(12):
            found.step()
        return maps(found)

    trials = varied(options)
    together, alone = trained(trials), torch.cat([trained([trial]) for trial in trials])
    assert relative_error(together, alone) < 1e-3
    assert relative_error(together[:1], alone[2:]) > 0.1


@pytest.mark.parametrize("rank", [20, 40], ids=["thin", "wide"])
def test_removing_dead_columns_and_other_trials_changes_no_result(rank):
    whole, pruned = (stack_of(varied(CASES["joint"]), rank=rank) for _ in range(2))
    for found in (whole, pruned):
        for _ in range(15):
            found.step()
        for trial, dead in enumerate([slice(0, 9), slice(3, 5), slice(8, 20)]):
            found.d.values[trial, :, dead] = found.d.mean[trial, :, dead] = 0
        found.step()
    pruned.keep_trials([0, 2])
    pruned.prune(multiple_of=4)
    assert pruned.v.values.shape == (2, 48, rank - 8)
    for _ in range(4):
        whole.step()
        pruned.step()
    assert relative_error(maps(pruned), maps(whole)[::2]) < 1e-3


def test_trials_of_different_shapes_are_refused():
    split, trials = (
        two_structures(),
        [Settings(objectives=[o]) for o in ("dep_depth", "dep_distance")],
    )
    with pytest.raises(ValueError, match="one shape"):
        list(Training(trials, split, split))


@pytest.mark.parametrize("name", ["joint", "linear", "scaling", "linf"])
def test_the_last_dev_loss_is_the_saved_probes_on_whole_sentences(name):
    train, dev = two_structures([5, 9, 7], 8), two_structures([4, 70, 9, 130], 8, masked=0.2)
    probe = fit_one(Settings(**CASES[name]), train, dev)
    basis = torch.eye(8) if probe.basis is None else probe.basis
    expected = sum(
        literal.data_loss(basis, d, dev, range(4), objective, probe.settings.p)
        for objective, d in zip(probe.objectives, probe.scales, strict=True)
    )
    assert probe.curves["dev_loss"][-1] == pytest.approx(float(expected), rel=1e-3)


def test_only_the_trial_that_needs_more_columns_starts_again(monkeypatch):
    monkeypatch.setattr(recipe, "recipe_for", lambda _: recipe.Recipe(rank=3))
    planted = plant(60)
    gold = np.concatenate([matrix.ravel() for matrix in planted.distances()])
    split = replace(
        random_split(list(map(len, planted.vectors))),
        vectors=torch.cat(planted.vectors),
        gold={"distance": torch.from_numpy(gold)},
    )
    trials = [Settings(objectives=("distance",), lambda_s=strength) for strength in (0, 1000)]
    ended = {
        number: epoch.probe()
        for news in Training(trials, split, split)
        for number, epoch in news.items()
        if epoch.last
    }
    assert (len(ended[1].curves["step"]), int(ended[1].selected().sum())) == (6, 0)
    assert ended[0].selected().sum() >= 7
    assert (np.diff(ended[0].curves["step"]) > 0).all()
    assert ended[0].curves["step"] == fit_one(trials[0], split, split).curves["step"]


@pytest.mark.parametrize("kind", ["orthogonal", "linear"])
def test_a_probe_without_a_live_column_saves_and_predicts(kind, tmp_path):
    split = random_split([5, 9, 7] * 5)
    split.gold["dep_depth"].zero_()[0] = 1
    strong = {"lambda_s": 1000} if kind == "orthogonal" else {}
    fit_one(Settings(objectives=("dep_depth",), kind=kind, **strong), split, split).save(tmp_path)
    probe = orthoray.Probe.load(tmp_path)
    torch.testing.assert_close(probe.rotation.T @ probe.rotation, torch.eye(6))
    assert probe.depths(split.vectors).max() < 0.1


@pytest.mark.parametrize(("offset", "rounded"), [(0, True), (300, False)])
def test_bfloat16_products_find_the_tree_and_leave_the_rotation_exact(monkeypatch, offset, rounded):
    """As on a GPU. Far from the origin, 8 bits would not tell words apart, so they are not used."""
    types, product = set(), stack.product
    monkeypatch.setattr(stack, "has_quick_bfloat16", lambda _: True)
    monkeypatch.setattr(stack, "product", lambda a, b: types.add(a.dtype) or product(a, b))
    planted = plant()
    vectors, gold = [matrix + offset for matrix in planted.vectors], planted.distances()
    probe = orthoray.fit(vectors, distances=gold, lambda_s=0.02)
    assert (torch.bfloat16 in types) == rounded
    assert orthoray.score(probe, vectors, distances=gold)["distance"]["spearman_offdiag"] > 0.93
    torch.testing.assert_close(probe.basis.T @ probe.basis, torch.eye(7), rtol=0, atol=1e-5)
