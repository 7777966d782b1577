from itertools import product

import numpy as np
import pandas as pd
import pytest

from orthoray.corpus.reader import read_conllu
from orthoray.datasets.baselines import score_baselines
from orthoray.datasets.targets import Targets
from orthoray.evaluation.baselines import commonest_labels
from orthoray.evaluation.breakdown import breakdown, confusions
from orthoray.evaluation.sentence_scores import SentenceScores, Tally


def test_the_reference_figures_of_ewt(data):
    splits = {
        s: read_conllu(data / f"ud/en_ewt-2.6/en_ewt-ud-{s}.conllu") for s in ("train", "test")
    }
    names = ["dep_distance", "dep_label", "pos_depth"]
    scores = score_baselines(Targets(splits, names, "same_pos", None, None), "test")
    values = scores.values()
    assert values["dep_distance", "uuas"] == pytest.approx(100 * 8559 / 19944)
    assert values["dep_distance", "spearman"] == pytest.approx(0.527, abs=5e-4)
    assert values["dep_distance", "spearman_rowwise"] == pytest.approx(0.551, abs=5e-4)
    assert values["dep_label", "label_accuracy"] == pytest.approx(55.8, abs=0.1)
    assert {name for name, _ in values} == {"dep_distance", "dep_label"}
    edges = breakdown(scores).query("by != 'label'")
    assert edges.query("by == 'edge_length'")["gold"].tolist() == [8231, 5154, 4082, 1506, 971]
    assert edges.groupby("by")["correct"].sum().tolist() == [8559, 8559]


def test_a_new_form_gets_the_commonest_label_of_all():
    labels = np.array([0, 0, 1, 2, 2, 2, np.nan], "f4")
    assert commonest_labels(list("aaabbbc"), labels, list("abcz")).tolist() == [0, 2, 2, 2]


def tallied(tallies, sentences, count):
    none = np.zeros((0, count))
    return SentenceScores([], none, none, np.full(count, 9), tallies, np.array(sentences, int))


def test_precision_recall_and_confusions():
    counts = [("a", "a", 6), ("a", "b", 2), ("b", "b", 2), ("c", "b", 4)]
    tallies = [Tally("x_label", "label", *count) for count in counts]
    table = breakdown(tallied(tallies, [], 1), seeds=2).set_index("value")
    assert table.filter(like="_ci_").isna().all(axis=None)  # No sentences were kept.
    assert table["recall"].to_dict() == {"a": 75, "b": 100, "c": 0}
    assert table["precision"].dropna().to_dict() == {"a": 100, "b": 25}
    assert table["gold"].tolist() == [4, 1, 2]
    assert confusions(tallies)[["gold", "predicted", "number"]].iloc[0].tolist() == ["c", "b", 4]


def test_each_counted_edge_and_word_keeps_its_sentence(treebank):
    splits = dict.fromkeys(("train", "test"), read_conllu(treebank))
    targets = Targets(splits, ["dep_distance", "dep_label"], "same_pos", None, None)
    scores = score_baselines(targets, "test")
    items = pd.DataFrame(np.repeat(scores.tallies, [t.number for t in scores.tallies], 0))
    for by, metric in ("relation", "uuas"), ("edge_length", "uuas"), ("label", "label_accuracy"):
        row = [name for _, name in scores.measures].index(metric)
        asked = items[1] == by
        right = (items[3] == "found") | (items[3] == items[2])
        for chosen, expected in (asked, scores.counts[row]), (asked & right, scores.sums[row]):
            assert np.bincount(scores.tallied[chosen], minlength=40).tolist() == expected.tolist()


def test_a_relations_interval_covers_the_truth_if_errors_cluster_and_if_it_is_rare():
    random, sentences, repeats = np.random.default_rng(0), 200, 500
    truths = {"common": (5, 0.7), "rare": (0.03, 0.9)}
    tallies = []
    numbers = []
    for (name, (per_sentence, truth)), repeat in product(truths.items(), range(repeats)):
        edges = random.poisson(per_sentence, sentences)
        found = random.binomial(edges, random.beta(2 * truth, 2 * (1 - truth), sentences))
        for answer, counts in ("found", found), ("missed", edges - found):
            tallies.append(Tally(name, "relation", str(repeat), answer, counts.sum()))
            numbers += np.repeat(range(sentences), counts).tolist()
    table = breakdown(tallied(tallies, numbers, sentences)).dropna(subset="recall")
    truth = table["objective"].map(lambda name: 100 * truths[name][1])
    covered = truth.between(table["recall_ci_low"], table["recall_ci_high"])
    coverage = covered.groupby(table["objective"]).mean()
    assert 0.92 <= coverage["common"] <= 0.98, coverage
    assert coverage["rare"] >= 0.92, coverage
