"""One tree geometry in three languages, each under a rotation of its own or all under one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import orthoray
from orthoray.evaluation.scores import score
from orthoray.probes.data import Split
from orthoray.probes.gold_trees import GoldTrees
from orthoray.probes.layout import readout_groups
from orthoray.probes.probe import with_rotation_of
from orthoray.probes.recipe import Recipe
from orthoray.probes.rows import PackedRows
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.probes.solvers.fitting import Training, fit_one
from tests.planted import plant, random_split

SETTINGS = Settings(objectives=("dep_distance",))


def joined(parts):
    """A split of treebanks, each given as a planted corpus and its sentences' numbers."""
    vectors = [planted.vectors[n] for planted, numbers in parts for n in numbers]
    gold = [
        d.ravel()
        for planted, numbers in parts
        for d in map(planted.distances().__getitem__, numbers)
    ]
    return Split(
        torch.cat(vectors),
        np.array(list(map(len, vectors))),
        {"dep_distance": torch.from_numpy(np.concatenate(gold))},
        sizes=[len(numbers) for _, numbers in parts],
        trees={"dep": GoldTrees("edges")},
    )


def uuas(probe, split):
    parts = enumerate(split.treebanks())
    return [score(with_rotation_of(probe, n), own)["dep_distance"]["uuas"] for n, own in parts]


@pytest.fixture(scope="module")
def languages():
    planted = [plant(940, seed=seed) for seed in range(3)]
    return [
        joined([(own, numbers) for own in planted]) for numbers in (range(900), range(900, 940))
    ]


@pytest.fixture(scope="module")
def each(languages):
    return fit_one(SETTINGS.model_copy(update={"rotations": (0, 1, 2)}), *languages)


def test_a_rotation_each_recovers_the_geometry_and_one_rotation_cannot(languages, each):
    assert min(uuas(each, languages[1])) > 97
    weights = each.scales[0].sort(descending=True).values
    assert weights[:7].tolist() == pytest.approx([0.98] * 7, abs=0.02), "1, less the shrinkage"
    assert weights[7:].square().sum() < 0.005 * weights.square().sum()
    assert max(uuas(fit_one(SETTINGS, *languages), languages[1])) < 65


def test_under_one_planted_rotation_zero_shot_is_near_in_language_and_else_adapting_helps(
    languages,
):
    planted = plant(680)
    source, dev, target, test = (
        joined([(planted, range(*ends))]) for ends in ((0, 300), (300, 340), (340, 640), (640, 680))
    )
    probe = fit_one(SETTINGS, source, dev)
    assert uuas(probe, test)[0] > uuas(fit_one(SETTINGS, target, dev), test)[0] - 2 > 95

    turn = torch.linalg.matrix_exp(
        0.06 * (lambda a: a - a.T)(torch.randn(32, 32, generator=torch.manual_seed(0)))
    )
    target, test = (replace(own, vectors=own.vectors @ turn) for own in (target, test))
    axes = principal_axes(source.vectors).with_words(target.vectors)
    *_, last = Training([SETTINGS], target, target, axes, [probe])
    adapted = last[0].probe()
    assert uuas(adapted, test)[0] > uuas(probe, test)[0] + 8
    torch.testing.assert_close(adapted.scales, probe.scales)


@pytest.mark.parametrize("rotations", [(), (0, 1, 2), (0, 1, 0)])
def test_treebanks_weigh_alike_whatever_their_size(rotations):
    split = replace(random_split([5] * 40 + [30] * 200 + [9] * 15), sizes=[40, 200, 15])
    rows = PackedRows(split, ["dep_depth"], Recipe(8), rotations)
    order = torch.from_numpy(rows.order(1200, np.random.default_rng(0)))
    batch = rows.batch(
        order, torch.zeros(1200, 1, dtype=int), readout_groups(Settings(objectives=("dep_depth",)))
    )
    treebank = torch.bucketize(batch.words.flatten(), torch.tensor([200, 6200]), right=True)
    shares = torch.bincount(treebank, batch.targets[0].weights.flatten()) / 1200
    assert shares.tolist() == pytest.approx([1 / 3] * 3, abs=0.01)


def test_a_saved_probe_says_which_rotations_it_has(each, tmp_path):
    each.origin = {"treebanks": ["es", "en", "fi"]}
    each.save(tmp_path)
    probe, words = orthoray.Probe.load(tmp_path), torch.randn(4, 32)
    assert torch.equal(
        probe.for_treebank("en").distances(words), with_rotation_of(each, 1).distances(words)
    )
    for use in (probe.distances, lambda _: probe.rotation, lambda _: probe.for_treebank("zh")):
        with pytest.raises(orthoray.InputError, match="rotations for en, es, fi"):
            use(words)
