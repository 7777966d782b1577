"""Vectorised scores against scipy and brute force, ties included."""

import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orthoray.corpus.heads import is_tree
from orthoray.evaluation.correlations import Sample, kendall, pearson, spearman
from orthoray.evaluation.parsing import predicted_trees, separate_uas
from orthoray.evaluation.scores import main_scores, score, score_all
from orthoray.evaluation.subspaces import ablations, overlaps, parameter_counts
from orthoray.evaluation.trees import (
    directed_tree,
    path_sums,
    rerooted,
    shared_edges,
    spanning_tree,
)
from orthoray.job.presets import PAPER_OBJECTIVES
from orthoray.probes import blocks
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from tests import literal
from tests.planted import breadth_first, random_split, random_tree
from tests.stacks import two_structures

SCIPY = {"spearman": stats.spearmanr, "pearson": stats.pearsonr, "kendall": stats.kendalltau}
BOTH = ("dep_depth", "dep_distance")


def slow(measure, a, b):
    a, b = a[~np.isnan(a)], b[~np.isnan(a)]
    with warnings.catch_warnings(action="ignore"):
        return SCIPY[measure](a, b)[0] if len(a) > 1 else np.nan


def random_probe(rank=4):
    torch.manual_seed(0)
    return Probe(Settings(objectives=BOTH), torch.randn(6, rank), torch.rand(2, rank))


@given(
    st.sampled_from([1, 2, 3, 5, 12, 16, 17, 70, 400]),
    st.sampled_from([1, 2, 5, 1000]),
    st.sampled_from([2, 1000]),
    st.integers(0, 99),
)
def test_correlations_equal_scipys(size, gold_levels, predicted_levels, seed):
    random = np.random.default_rng(seed)
    a, b = (random.integers(0, n, (3, size)) / 10 for n in (gold_levels, predicted_levels))
    weights = random.integers(0, 3, (3, size))
    x, y, w = (torch.tensor(values, dtype=torch.double) for values in (a, b, weights))
    found = {
        "pearson": pearson(x, y, w),
        "spearman": spearman(Sample(x), Sample(y), w),
        "kendall": kendall(Sample(x), Sample(y), w),
    }
    for measure, values in found.items():
        rows = zip(a, b, weights, strict=True)
        expected = [slow(measure, x.repeat(w), y.repeat(w)) for x, y, w in rows]
        np.testing.assert_allclose(values, expected, atol=1e-9)


@pytest.mark.parametrize("masked", [0, 0.5])
def test_scores_are_averaged_as_in_the_paper(masked):
    lengths = [1, 4, 5, 5, 5, 5, 6, 6, 9, 50, 51]
    split, probe = random_split(lengths, masked=masked), random_probe()
    scores = score(probe, split)
    for name, predict, d in zip(BOTH, (probe.depths, probe.distances), probe.scales, strict=True):
        values = defaultdict(lambda: defaultdict(list))
        for number, length in list(enumerate(lengths))[2:-1]:
            vectors, gold = literal.sentence(split, number, name)
            gold, predicted = gold.numpy(), predict(vectors).numpy()
            for measure in SCIPY:
                values[measure][length].append(slow(measure, gold, predicted))
            if name == "dep_distance":
                off = ~np.eye(length, dtype=bool)
                values["spearman_offdiag"][length].append(
                    slow("spearman", gold[off], predicted[off])
                )
                rows = zip(gold, predicted, strict=True)
                values["spearman_rowwise"][length] += [slow("spearman", *row) for row in rows]
        for metric, by_length in values.items():
            with warnings.catch_warnings(action="ignore"):
                expected = np.nanmean([np.nanmean(found) for found in by_length.values()])
            assert scores[name][metric] == pytest.approx(expected, abs=1e-5), metric
        undefined = sum(np.isnan(found).sum() for found in values["spearman"].values())
        assert scores[name]["undefined_sentences"] == undefined
        expected = literal.data_loss(probe.basis, d, split, range(len(lengths)), name)
        assert scores[name]["loss"] == pytest.approx(float(expected), rel=1e-4)
    assert main_scores([probe], split)[0] == pytest.approx(
        np.mean([s["spearman"] for s in scores.values()])
    )


@pytest.mark.parametrize(
    ("lengths", "counted"),
    [
        ([2, 4, 7, 7, 9, 9, 60], [7, 7, 9, 9]),
        ([2, 4, 7, 7, 9, 60], [4, 7, 7, 9, 60]),
        ([7, 55, 60, 60], [7, 55, 60, 60]),
        ([2, 3, 4], [3, 4]),
    ],
)
def test_every_length_counts_unless_most_sentences_have_the_usual_ones(lengths, counted):
    split, probe, by_length = random_split(lengths), random_probe(), defaultdict(list)
    for number, length in enumerate(lengths):
        vectors, gold = literal.sentence(split, number, "dep_distance")
        if length in counted:
            by_length[length].append(
                slow("spearman", gold.numpy(), probe.distances(vectors).numpy())
            )
    [(scores, by_sentence)] = score_all([probe], split)
    expected = np.mean([np.mean(values) for values in by_length.values()])
    assert scores["dep_distance"]["spearman"] == pytest.approx(expected, abs=1e-5)
    assert by_sentence.only([("dep_distance", "spearman")]).counts.sum() == len(counted)


def test_kendalls_tau_is_exact_for_the_distances_of_a_very_long_sentence():
    random = np.random.default_rng(0)
    gold, predicted = random.integers(0, 400, 80_000), random.integers(0, 60_000, 80_000)
    x, y = (torch.tensor(values[None], dtype=torch.float) for values in (gold, predicted))
    found = kendall(Sample(x), Sample(y), torch.ones_like(x))
    assert float(found) == pytest.approx(stats.kendalltau(gold, predicted)[0], abs=1e-8)


def test_undefined_scores_are_left_out_not_nan():
    scores = score(random_probe(), random_split([1, 2, 6], masked=1), ablate=True)
    assert "spearman" not in scores["dep_distance"]
    assert scores["dep_distance"]["undefined_sentences"] == 1
    assert np.isfinite([v for metrics in scores.values() for v in metrics.values()]).all()


@given(st.integers(1, 5), st.sampled_from([2, 100]), st.integers(0, 99))
def test_decoded_trees_equal_brute_force(size, levels, seed):
    random = np.random.default_rng(seed)
    distances = random.integers(0, levels, (size + 1, size + 1)) * 1.0
    distances += distances.T
    depths = random.integers(0, levels, size + 1) * 1.0
    words = np.arange(size + 1) != random.integers(size + 1)
    kept = np.flatnonzero(words)
    rank = [(depths[word], word) for word in kept]
    trees = [t for t in product(range(-1, size), repeat=size) if t.count(-1) == 1 and is_tree(t)]
    descending = [t for t in trees if all(h < 0 or rank[h] < rank[i] for i, h in enumerate(t))]

    def weight(tree):
        return sum(distances[kept[i], kept[head]] for i, head in enumerate(tree) if head >= 0)

    tensors = [torch.from_numpy(array) for array in (distances, depths, words)]
    for heads, allowed in (
        (spanning_tree(*tensors[::2]).numpy(), trees),
        (directed_tree(*tensors).numpy(), descending),
    ):
        assert heads[~words] == -1
        tree = tuple(-1 if head < 0 else kept.tolist().index(head) for head in heads[words])
        assert tree in allowed
        assert weight(tree) == min(map(weight, allowed))


def test_shared_edges_ignore_direction():
    shared = shared_edges(torch.tensor([-1, 0, 1, 1, -1]), torch.tensor([1, 2, -1, 0, 0]))
    assert shared.tolist() == [False, True, True, False, False]


def test_attachment_scores_leave_out_punctuation():
    """A chain 0-1-2-3-4 whose last word is punctuation, predicted with 2 and 3 swapped."""
    split = random_split([5], width=1)
    split.vectors[:, 0] = torch.tensor([0.0, 1, 3, 2, 0.1])
    split.punctuation[:], split.trees["dep"].heads[:] = [False] * 4 + [True], range(-1, 4)
    split.gold["dep_depth"][:] = torch.arange(5)
    split.gold["dep_distance"][:] = (torch.arange(5) - torch.arange(5)[:, None]).abs().flatten()
    probe = Probe(Settings(objectives=BOTH), torch.ones(1, 1), torch.ones(2, 1))
    scores = score(probe, split)
    assert scores["dep_distance"]["uuas"] == pytest.approx(200 / 3)
    [apart] = separate_uas([probe], [probe], split)
    assert scores["dep_distance"]["uas"] == apart.values()["dep_distance", "uas"] == 50
    assert scores["dep_depth"]["root_accuracy"] == 100


def test_dropping_dimensions_equals_zeroing_each_part_in_turn():
    probe, split = random_probe(rank=6), random_split([5, 8, 8, 12])
    probe.scales[1, 0] = 1e-5
    found = score(probe, split, ablate=True)["dep_distance"]
    kept = ablations(probe, "dep_distance")
    assert kept["spearman_selected"][0].tolist() == [1, 2, 3, 4, 5]
    assert np.bincount(np.concatenate(kept["spearman_drop25"])).tolist() == [0, 3, 3, 3, 3, 3]
    for metric, choices in kept.items():
        masks = (torch.from_numpy(np.isin(range(6), dimensions)) for dimensions in choices)
        probes = (Probe(probe.settings, probe.basis, probe.scales * mask) for mask in masks)
        expected = np.mean([score(p, split)["dep_distance"]["spearman"] for p in probes])
        assert found[metric] == pytest.approx(expected)


@pytest.mark.parametrize("rotated", [True, False])
def test_probes_score_together_as_they_do_alone_whatever_the_padding(rotated, monkeypatch):
    split, probes = two_structures(width=6, masked=0.1), []
    torch.manual_seed(0)
    for seed, (names, rank) in enumerate([(BOTH, 5), (BOTH, 2), (("other_depth",), 3), (BOTH, 0)]):
        scales = torch.rand(len(names), 6) * (torch.arange(6) < rank)
        basis = torch.randn(6, 6) if rotated else None
        probes.append(Probe(Settings(objectives=names, seed=seed), basis, scales))
    together = [own.scores for own in score_all(probes, split, ablate=True)]
    trees, means = predicted_trees(probes, split, [1, 2, 6]), main_scores(probes, split)
    monkeypatch.setitem(blocks._MOST_PADDING, "cpu", 0)
    for probe, found, heads, mean in zip(probes, together, trees, means, strict=True):
        expected = score(probe, split, ablate=True)
        assert found == {name: pytest.approx(own, abs=1e-4) for name, own in expected.items()}
        assert heads == [t for n in (1, 2, 6) for t in predicted_trees([probe], split, [n])[0]]
        assert [mean] == pytest.approx(main_scores([probe], split), abs=1e-4)
    assert ["spearman_drop25" in found.get("dep_depth", ()) for found in together] == [1, 0, 0, 0]


def test_overlaps():
    scales = torch.tensor([[1.0, 1, 0, 0], [0, 1, 1, 1]])
    rows = overlaps(Probe(Settings(objectives=BOTH), torch.eye(12, 4), scales))
    assert [row["shared_dims"] for row in rows] == [2, 1, 1, 3]


def test_parameter_counts():
    settings = Settings(objectives=PAPER_OBJECTIVES)
    counts = parameter_counts(Probe(settings, torch.eye(1024, 4), torch.ones(8, 4)))
    assert counts == {"parameters": 1_056_768, "degrees_of_freedom": 531_968}


@pytest.mark.parametrize("vectors", ["equal", "equal in half precision", "equidistant"])
def test_predictions_that_are_constant_up_to_rounding_have_no_correlation(vectors):
    torch.manual_seed(0)
    split, rotation = random_split([9, 9], width=9), torch.linalg.qr(torch.randn(9, 9)).Q
    words = torch.randn(9) * (1 + 2e-7 * torch.randn(9, 9))
    if vectors == "equidistant":
        words = 3 * rotation
    elif vectors != "equal":
        words, split = words.half().float(), replace(split, vectors=split.vectors.half())
        words[::2, 0] *= 1 + 2**-10
    split.vectors[:9] = words
    found = score(Probe(Settings(objectives=BOTH), rotation, torch.ones(2, 9)), split, ablate=True)
    other = score(
        Probe(Settings(objectives=BOTH), rotation, torch.ones(2, 9)),
        split.of_sentences(np.array([1])),
        ablate=True,
    )
    for name in BOTH:
        assert (found[name]["undefined_sentences"], other[name]["undefined_sentences"]) == (1, 0)
        for metric in ("spearman", "pearson", "kendall", "spearman_drop50"):
            assert found[name][metric] == pytest.approx(other[name][metric], abs=1e-5)


@given(st.integers(1, 12), st.integers(0, 99))
def test_rerooting_keeps_the_edges_and_path_sums_follow_them(size, seed):
    random = np.random.default_rng(seed)
    heads, root = random_tree(size, random), int(random.integers(size))
    turned = rerooted(torch.tensor([heads]), torch.tensor([root]))
    assert turned[0, root] == -1
    assert np.array_equal(breadth_first(turned[0].tolist()), breadth_first(heads))
    assert path_sums(turned, torch.ones(1, size))[0].tolist() == breadth_first(heads)[root].tolist()


def test_scores_are_the_same_where_the_caller_flushes_denormal_numbers():
    split = random_split([9, 20, 40], masked=0.3)
    probe = Probe(Settings(objectives=BOTH), torch.eye(6), torch.ones(2, 6))
    expected = score(probe, split)
    torch.set_flush_denormal(True)
    try:
        assert score(probe, split) == expected
    finally:
        torch.set_flush_denormal(False)
