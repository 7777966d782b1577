import numpy as np
import pytest
from scipy import stats

from orthoray.evaluation.intervals import effective_number, holm, intervals, paired_test, resampled
from orthoray.evaluation.sentence_scores import SentenceScores, first_copies, over_seeds

MEASURES = [("dep_distance", "spearman"), ("dep_distance", "uuas")]
LENGTHS = 5 + np.random.default_rng(0).geometric(0.08, 300).clip(max=45)
"""As in real text, long sentences are rare, and harder."""
RHO, RECALL = 0.9 - 0.004 * LENGTHS, 0.85 - 0.004 * LENGTHS
TRUTH = 0.9 - 0.004 * np.unique(LENGTHS).mean(), 100 * np.average(RECALL, weights=LENGTHS - 1)
SIMULATIONS = 1500


def probe_on(difficulty, random, gain=0.0):
    """A probe's scores on sentences that are as hard for every probe."""
    rho = RHO + 0.08 * difficulty + random.normal(0, 0.03, len(LENGTHS)) + gain
    edges = random.binomial(LENGTHS - 1, (RECALL + 0.05 * difficulty + 3 * gain).clip(0, 1))
    counts = np.stack([np.ones_like(LENGTHS), LENGTHS - 1])
    return SentenceScores(MEASURES, np.stack([rho, edges]), counts, LENGTHS)


def test_the_interval_covers_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(1), []
    for _ in range(SIMULATIONS):
        low, high = intervals(probe_on(random.normal(size=300), random)).T
        covered.append((low <= TRUTH) & (high >= TRUTH))
    assert all(0.93 <= share <= 0.985 for share in np.mean(covered, 0)), np.mean(covered, 0)


def significant(gain, draws):
    random, found = np.random.default_rng(2), []
    for _ in range(draws):
        difficulty = random.normal(size=300)
        a, b = probe_on(difficulty, random, gain), probe_on(difficulty, random)
        gaps = np.subtract(list(a.values().values()), list(b.values().values()))
        tests = map(
            paired_test, gaps, resampled(a) - resampled(b), map(effective_number, a.terms()[1])
        )
        found.append([test.p < 0.05 for test in tests])
    return np.mean(found, 0)


def test_equal_probes_rarely_differ_and_a_planted_difference_is_found():
    assert all(0.02 <= share <= 0.07 for share in significant(0, SIMULATIONS))
    assert min(significant(0.02, 30)) > 0.9


def few_sentences(count, random):
    """Scores that are skewed as real ones are. Their true means are `TRUTH_OF_FEW`."""
    lengths = np.random.default_rng(count).integers(5, 30, count)
    rho = 2 * random.beta(9, 1, count) - 1
    edges = random.binomial(lengths - 1, random.beta(7, 3, count))
    counts = np.stack([np.ones(count), lengths - 1, np.ones(count)])
    sums = np.stack([rho, edges, random.random(count) < 0.85])
    return SentenceScores([*MEASURES, ("dep_depth", "root_accuracy")], sums, counts, lengths)


TRUTH_OF_FEW = 0.8, 70, 85


@pytest.mark.parametrize("count", [2, 5, 10, 30])
def test_intervals_on_few_sentences_cover_the_truth_too(count):
    random = np.random.default_rng(count)
    ends = np.array([intervals(few_sentences(count, random)) for _ in range(400)])
    coverage = ((ends[..., 0] <= TRUTH_OF_FEW) & (ends[..., 1] >= TRUTH_OF_FEW)).mean(0)
    assert coverage.min() >= 0.92, coverage
    assert (ends[:, 0] >= -1).all() and (ends[:, 0] <= 1).all() and (ends[:, 1:] <= 100).all()


@pytest.mark.parametrize("count", [3, 10])
def test_equal_probes_rarely_differ_on_few_sentences(count):
    random, found = np.random.default_rng(count), []
    for _ in range(300):
        a, b = few_sentences(count, random), few_sentences(count, random)
        gaps = np.subtract(list(a.values().values()), list(b.values().values()))
        sentences = map(effective_number, a.terms()[1])
        tests = map(paired_test, gaps, resampled(a) - resampled(b), sentences)
        found.append([test.p < 0.05 for test in tests])
    assert np.mean(found, 0).max() <= 0.07


def test_five_wrong_roots_leave_room_for_a_fair_parser():
    wrong = SentenceScores(
        [("dep_depth", "root_accuracy")], np.zeros((1, 5)), np.ones((1, 5)), np.arange(5, 10)
    )
    wilson = stats.binomtest(0, 5).proportion_ci(method="wilson")
    assert intervals(wrong)[0] == pytest.approx(100 * np.array(wilson))


def test_a_difference_with_no_spread_has_no_interval_and_the_p_of_a_sign_test():
    test = paired_test(100, np.full(1000, 100.0), 3)
    assert np.isnan([test.ci_low, test.ci_high]).all()
    assert test.p == stats.binomtest(3, 3).pvalue


def repeated(scores, order):
    sums, counts = scores.sums[:, order], scores.counts[:, order]
    return SentenceScores(scores.measures, sums, counts, scores.lengths[order])


def test_repeats_leave_the_interval_alone():
    once, order = few_sentences(40, np.random.default_rng(0)), np.tile(range(40), 20)
    often = repeated(once, order).with_copies(first_copies(order))
    assert intervals(often) == pytest.approx(intervals(once))
    assert often.distinct_sentences().tolist() == [40] * 3


def test_uneven_repeats_keep_their_weight_in_the_score_and_widen_its_interval():
    once, order = few_sentences(40, np.random.default_rng(0)), [*range(40), *[3] * 200]
    often = repeated(once, order).with_copies(np.array(order))
    assert often.distinct().values() == pytest.approx(often.values())
    assert np.diff(intervals(often)[1]) > np.diff(intervals(once)[1])


def test_each_metric_has_its_own_mean():
    random = np.random.default_rng(3)
    scores = probe_on(random.normal(size=300), random)
    rho, edges = scores.sums
    expected = [
        np.mean([rho[length == LENGTHS].mean() for length in set(LENGTHS)]),
        100 * edges.sum() / (LENGTHS - 1).sum(),
    ]
    assert list(scores.values().values()) == pytest.approx(expected)
    assert resampled(scores).mean(1) == pytest.approx(expected, rel=3e-3)


def test_pooled_seeds_give_the_mean_of_their_scores():
    random = np.random.default_rng(4)
    seeds = [probe_on(np.zeros(300), random) for _ in range(3)]
    expected = {key: np.mean([own.values()[key] for own in seeds]) for key in MEASURES}
    assert over_seeds(seeds).values() == pytest.approx(expected)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])
    assert holm([0.6, 0.7]).tolist() == [1, 1]


def test_p_is_fine_enough_for_many_comparisons():
    draws = stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))
    assert paired_test(5, draws + 5, 2000).p == pytest.approx(2 * stats.norm.sf(5), rel=0.2)
    assert paired_test(0, 0 * draws, 2000).p == 1
