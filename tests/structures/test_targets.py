import json
import os
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orthoray.corpus.heads import is_tree
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.sentence import Sentence
from orthoray.structures import wordnet as wordnet_module
from orthoray.structures.counts import count_targets, unsupported_structures
from orthoray.structures.gold import SplitContext, gold_values
from orthoray.structures.random import random_heads
from orthoray.structures.structure import Context
from orthoray.structures.trees import tree_depths, tree_distances
from orthoray.support.errors import InputError
from tests.helpers import serving
from tests.planted import breadth_first, random_tree


def sentence(text):
    lemmas, upos = zip(*(word.split("/") for word in text.split()), strict=True)
    return Sentence(lemmas, lemmas, upos, tuple(range(-1, len(lemmas) - 1)))


@given(st.integers(1, 15), st.integers(0, 1000))
def test_tree_distances_equal_breadth_first_search(size, seed):
    heads = random_tree(size, np.random.default_rng(seed))
    expected = breadth_first(heads)
    assert np.array_equal(tree_distances(heads), expected)
    assert np.array_equal(tree_depths(heads), expected[heads.index(-1)])


def test_random_trees_are_uniform_over_all_rooted_trees():
    draws = Counter(tuple(random_heads(4, Context("train", i, "same_pos"))) for i in range(12_800))
    assert len(draws) == 4**3
    assert all(map(is_tree, draws))
    assert 150 < min(draws.values()) <= max(draws.values()) < 250


def test_random_depth_and_distance_share_a_tree_and_repeats_do_not():
    twice = [sentence("a/X " * 12)] * 2
    depths, distances = (
        gold_values(f"rnd_{k}", twice, SplitContext("train")) for k in ("depth", "distance")
    )
    assert np.array_equal(depths[0], distances[0][depths[0].argmin()])
    assert not np.array_equal(*distances)


@pytest.mark.parametrize(
    ("words", "published", "same_pos"),
    [
        ("dog/NOUN cat/NOUN", 5, 4),
        ("buy/VERB sell/VERB", 3, 2),
        ("buy/VERB cat/NOUN", 10, np.nan),
        ("cat/NOUN buy/VERB", np.nan, np.nan),
        ("the/DET the/DET", 0, np.nan),
    ],
)
def test_lexical_variants(wordnet, words, published, same_pos):
    for variant, distance in (("published", published), ("same_pos", same_pos)):
        [matrix] = gold_values("lex_distance", [sentence(words)], SplitContext("dev", variant))
        np.testing.assert_array_equal(matrix, [[np.nan, distance], [distance, np.nan]])


def test_lexical_distance_equals_nltk_over_all_senses(wordnet):
    reader = wordnet_module._reader()
    for tag, lemmas in (("NOUN", "bank river idea Paris"), ("VERB", "run think inhibit be")):
        words = sentence(" ".join(f"{lemma}/{tag}" for lemma in lemmas.split()))
        senses = [reader.synsets(lemma, tag[0].lower()) for lemma in words.lemmas]
        [matrix] = gold_values("lex_distance", [words], SplitContext("dev"))
        for i, j in zip(*np.triu_indices(4, 1), strict=True):
            pairs = ((a, b) for a in senses[i] for b in senses[j])
            assert matrix[i, j] == min(a.shortest_path_distance(b, tag == "VERB") for a, b in pairs)


def test_wordnet_is_fetched_once_under_any_umask_and_again_if_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("nltk.data.path", [])
    (served := tmp_path / "served").mkdir()
    (served / "wordnet.zip").write_text("A proxy's page.")
    usual = os.umask(0o002)
    with serving(served) as (address, requests), ThreadPoolExecutor() as runs:
        monkeypatch.setattr(wordnet_module, "URL", f"{address}/wordnet.zip")
        try:
            with pytest.raises(InputError, match=r"could not be downloaded.*NLTK_DATA"):
                wordnet_module.fetch()
            with zipfile.ZipFile(served / "wordnet.zip", "w") as archive:
                archive.writestr("wordnet/", "")
                archive.writestr("wordnet/data.noun", "dog")
            for expected in (2, 3):
                for found in runs.map(lambda _: wordnet_module.fetch(), range(2)):
                    assert found.join("data.noun").open().read() == b"dog"
                assert len(requests) == expected
                (tmp_path / "cache/nltk_data/corpora/wordnet.zip").write_text("cut")
        finally:
            os.umask(usual)


def test_a_download_goes_through_the_users_proxy(tmp_path, monkeypatch):
    with serving(tmp_path) as (address, requests):
        monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("nltk.data.path", [])
        monkeypatch.setattr(wordnet_module, "URL", f"{address}/wordnet.zip")
        monkeypatch.setenv("http_proxy", address)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(InputError, match="404"):
            wordnet_module.fetch()
    assert requests == [f"{address}/wordnet.zip"], "only a proxy is asked for a whole address"


def test_a_treebank_that_cannot_serve_wordnet_says_why(data, wordnet):
    assert "no lemmas" in unsupported_structures([sentence("_/NOUN _/VERB")])["lex"]
    assert "NOUN or VERB" in unsupported_structures([sentence("dog/_")])["lex"]
    finnish = read_conllu(data / "ud/fi_pud/fi_pud-ud-test.conllu")[:100]
    assert "WordNet is English" in unsupported_structures(finnish)["lex"]
    assert unsupported_structures([sentence("dog/NOUN run/VERB")]) == {}


def test_check_gives_the_counts_and_sums_of_ewt(data, wordnet, cli):
    path = data / "ud/en_ewt-2.6/en_ewt-ud-dev.conllu"
    status, out, _ = cli("check", path, "--json")
    found = json.loads(out)
    assert (status, found["sentences"], found["words"]) == (0, 2002, 25148)
    assert {k: (v["count"], v["sum"]) for k, v in found["targets"].items() if k[0] != "r"} == {
        "dep_depth": (25148, 54375),
        "dep_distance": (253963, 966446),
        "pos_depth": (25148, 253963),
        "pos_distance": (253963, 2589632),
        "lex_depth": (6709, 22057),
        "lex_distance": (9158, 50495),
    }
    assert count_targets(read_conllu(path), "published")["lex_distance"] == {
        "count": 17245,
        "sum": 105604,
    }


def test_four_sentences_decide_lexical_distance_at_the_shortest_length(data, wordnet):
    """As docs/reproduction.md says. Their length counts as much as any other of the 46."""
    short = [s for s in read_conllu(data / "ud/en_ewt-2.6/en_ewt-ud-test.conllu") if len(s) == 5]
    known = [
        g[np.isfinite(g)]
        for g in gold_values("lex_distance", short, SplitContext("test", "published"))
    ]
    pairs = sorted(len(values) // 2 for values in known if len(set(values)) > 1)
    assert (len(pairs), pairs.count(2)) == (4, 3)
