"""Nonce text, and the share of a probe's lead that survives it."""

import numpy as np
import pytest

from orthoray.corpus.formats import read_sentences
from orthoray.corpus.nonce import CONTENT_TAGS, nonce_sentences, replaced_share
from orthoray.evaluation.sentence_scores import SentenceScores
from orthoray.evaluation.survival import surviving_lead

UUAS = "dep_distance", "uuas"


def words(sentence):
    classes = zip(sentence.upos, sentence.features, sentence.relations, strict=True)
    return list(zip(map(str.casefold, sentence.forms), classes, strict=True))


def test_each_content_word_becomes_another_of_its_class_and_the_rest_stays(data):
    real = read_sentences(data / "gum/dep/gum-dev.conllu.gz")
    nonce = nonce_sentences(real)
    known = {word for sentence in real for word in words(sentence)}
    classes = [word_class for _, word_class in known]
    for before, after in zip(real, nonce, strict=True):
        assert (after.heads, after.written().text) == (before.heads, after.text)
        assert after.text.count(" ") == before.text.count(" ")
        for old, new in zip(words(before), words(after), strict=True):
            assert new in known and new[1] == old[1]
            if old[1][0] not in CONTENT_TAGS:
                assert new == old
            elif new == old:
                assert classes.count(old[1]) == 1
        assert before.forms[0][0].islower() or not after.forms[0][0].islower()
    assert 0.3 < replaced_share(real, nonce) < 0.5


def test_the_seed_and_the_files_sentences_alone_decide_the_words(treebank):
    real = read_sentences(treebank)
    nonce = nonce_sentences(real)
    assert nonce_sentences(real[::-1] * 2) == nonce[::-1] * 2
    assert nonce_sentences(real, seed=1) != nonce


def simulated(random, rates, sentences=60):
    """Return the real, nonce and baseline scores of sentences that differ in how hard they are."""
    edges = random.integers(4, 25, sentences)
    ease = random.uniform(-0.15, 0.15, sentences)
    found = [random.binomial(edges, rate + ease) for rate in rates]
    return [SentenceScores([UUAS], row[None], edges[None], edges + 1) for row in found]


def test_the_interval_holds_the_true_share_19_times_in_20():
    random = np.random.default_rng(0)
    found = np.array(
        [surviving_lead(UUAS, *simulated(random, [0.7, 0.58, 0.4])) for _ in range(300)]
    )
    assert found[:, 0].mean() == pytest.approx(60, abs=1.5)
    assert 0.92 <= np.mean((found[:, 1] <= 60) & (found[:, 2] >= 60)) <= 0.98


def test_without_a_lead_there_is_no_share():
    random = np.random.default_rng(0)
    found = [surviving_lead(UUAS, *simulated(random, [0.4, 0.4, 0.4])) for _ in range(40)]
    assert np.isnan(found).all(1).mean() > 0.9
