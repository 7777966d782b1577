import dataclasses

import pytest

from orthoray.api.running import open_job
from orthoray.datasets import targets
from orthoray.structures import cache as gold_cache
from orthoray.structures import dependency, registry
from orthoray.structures import wordnet as wordnet_module
from orthoray.support.files import write


@pytest.fixture
def computed(write_job, tmp_path, monkeypatch):
    """Plans a job, and returns the objectives whose targets it computed, with all their digests."""
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    names, gold_values = set(), targets.gold_values
    monkeypatch.setattr(targets, "gold_values", lambda o, *a: names.add(o) or gold_values(o, *a))

    def computed(*overrides):
        names.clear()
        state = open_job(write_job(tmp_path, "probes: dep_depth"), tmp_path / "out", overrides)
        digests = state.plan.datasets[0].targets.digests
        return set(names), digests

    return computed


def test_targets_are_computed_once_wherever_the_treebank_lies(computed, treebank, tmp_path):
    names, digests = computed()
    (tmp_path / "copy.conllu").write_text("# moved\n" + treebank.read_text())
    assert names == {"dep_depth"}
    assert computed() == computed(f"treebank={tmp_path / 'copy.conllu'}") == (set(), digests)
    assert computed("probes=[dep_depth, rnd_distance]")[0] == {"rnd_distance"}


def test_all_that_shapes_the_targets_is_in_the_key(
    computed, treebank, tmp_path, monkeypatch, wordnet
):
    lexical = "probes=lex_distance"
    seen = [computed(lexical)[1]]
    (tmp_path / "a.conllu").write_text(treebank.read_text().replace("\tdog\tNOUN", "\tidea\tNOUN"))
    for change in ("lexical_pairs=published", "max_pieces=40", f"treebank={tmp_path / 'a.conllu'}"):
        names, digests = computed(lexical, change)
        assert (names, digests in seen) == ({"lex_distance"}, False), change
        seen.append(digests)
    for module, name in ((wordnet_module, "content_digest"), (gold_cache, "_source_digest")):
        monkeypatch.setattr(module, name, lambda: "another")
        assert computed(lexical)[0] == {"lex_distance"}


@pytest.mark.parametrize("damage", [lambda b: b[:-4], lambda b: b[:-1] + b"\1", lambda b: b""])
def test_a_damaged_file_is_made_again(computed, tmp_path, damage):
    first = computed()
    [path] = tmp_path.glob("cache/gold/*")
    path.write_bytes(damage(path.read_bytes()))
    assert computed() == first
    assert computed() == (set(), first[1])


def test_a_users_structure_is_never_cached_even_under_a_built_in_name(computed, monkeypatch):
    usual = computed()[1]
    mine = dataclasses.replace(dependency.STRUCTURE, depths=lambda s, _: [1] * len(s))
    monkeypatch.setitem(registry._STRUCTURES, "dep", mine)
    assert computed()[0] == computed()[0] == {"dep_depth"}
    assert computed()[1] != usual


def test_listing_and_pruning(computed, cli):
    computed()
    cli("cache", "prune", "--older-than", 1)
    assert "Gold targets: " in cli("cache")[1]
    cli("cache", "prune", "--all")
    assert "Gold targets: " not in cli("cache")[1]


def test_a_changed_wordnet_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])

    def digest_of(content):
        write(tmp_path / "corpora/wordnet/data.noun", content)
        return wordnet_module.content_digest()

    assert digest_of("one") == digest_of("one") != digest_of("two")
