"""Decoding and scoring brackets, beside a slow twin."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch

from orthoray import Sentence
from orthoray.corpus.sentence import Phrase
from orthoray.corpus.treebank import load_treebank
from orthoray.datasets.baselines import score_baselines
from orthoray.datasets.targets import Targets
from orthoray.evaluation.parsing import add_tree_scores
from orthoray.evaluation.predicted import Predicted
from orthoray.evaluation.scoreboard import Scoreboard
from orthoray.probes.blocks import blocks

METRICS = ("bracket_precision", "bracket_recall", "bracket_f1")


def random_phrases(start, end, random):
    if end - start < 2:
        return []
    cuts = random.choice(range(start + 1, end), min(random.integers(1, 3), end - start - 1), False)
    ends = [start, *sorted(cuts.tolist()), end]
    inner = (random_phrases(a, b, random) for a, b in itertools.pairwise(ends))
    label = str(random.choice(["NP", "VP", "PP"]))
    return [Phrase(start, end, (label,)), *itertools.chain(*inner)]


def targets_of(sentences):
    return Targets({"test": sentences}, ["con_distance"], "same_pos", None, None)


def scored(sentences, predict):
    split = targets_of(sentences).corpus.split("test", torch.empty(sum(map(len, sentences)), 0))
    board = Scoreboard(split, 1)
    for block in blocks(split):
        add_tree_scores(board, block, Predicted({"con_distance": predict(block)[None]}))
    return board.result()[0]


def joined_one_by_one(distances):
    groups = [(index, index + 1) for index in range(len(distances))]
    while len(groups) > 2:
        pairs = itertools.pairwise(groups)
        at = np.argmin([distances[a:b, c:d].min() for (a, b), (c, d) in pairs])
        groups[at : at + 2] = [(groups[at][0], groups[at + 1][1])]
        yield groups[at]


def test_scores_and_tallies_equal_those_of_a_loop_over_sentences():
    random = np.random.default_rng(0)
    sentences = [
        Sentence(
            ["w"] * size,
            upos=random.choice(["X", "PUNCT"], size, p=[0.75, 0.25]).tolist(),
            phrases=tuple(random_phrases(0, size, random)) if number % 9 else None,
        )
        for number, size in enumerate(random.integers(1, 16, 90).tolist())
    ]
    points = torch.randn(len(sentences), 16, 3, generator=torch.manual_seed(0))
    distances = torch.cdist(points, points).square()
    counts = Counter()
    by_label = Counter()
    for sentence, predicted in zip(sentences, distances.numpy(), strict=True):
        kept = np.flatnonzero(np.logical_not(sentence.punctuation))
        gold = {tuple(np.searchsorted(kept, p[:2])): p.labels[0] for p in sentence.phrases or ()}
        gold = {span: label for span, label in gold.items() if 1 < span[1] - span[0] < len(kept)}
        found = set(joined_one_by_one(predicted[np.ix_(kept, kept)]) if sentence.phrases else ())
        counts.update(gold=len(gold), predicted=len(found), both=len(found & gold.keys()))
        by_label.update((label, "found" if s in found else "missed") for s, label in gold.items())

    def predict(block):
        return distances[block.sentences, : block.lengths.max(), : block.lengths.max()]

    scores = scored(sentences, predict)
    totals = [counts["predicted"], counts["gold"], (counts["predicted"] + counts["gold"]) / 2]
    expected = [100 * counts["both"] / total for total in totals]
    assert [scores.values()["con_distance", m] for m in METRICS] == pytest.approx(expected)
    tallies = {(t.gold, t.predicted): t.number for t in scores.tallies if t.by == "phrase_label"}
    assert tallies == by_label
    assert sum(t.number for t in scores.tallies if t.by == "phrase_length") == counts["gold"]


def test_the_reference_figures_of_gum(data):
    files = {"test": str(data / "gum/dep/gum-test.conllu.gz")}
    treebank = load_treebank(files, brackets=str(data / "gum/const/gum-test.ptb.gz"))
    sentences = treebank.splits["test"]
    from_gold = scored(sentences, lambda block: block.gold("con_distance").nan_to_num())
    right = score_baselines(targets_of(sentences), "test", "right_branching")
    for scores, expected in (from_gold, [72.8, 100, 84.3]), (right, [30.9, 42.4, 35.7]):
        assert [round(scores.values()["con_distance", m], 1) for m in METRICS] == expected
    word_order = score_baselines(targets_of(sentences), "test").values()
    assert ("con_distance", "spearman") in word_order
    assert ("con_distance", "bracket_f1") not in word_order
