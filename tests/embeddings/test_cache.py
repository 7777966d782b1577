import shutil

import numpy as np
import pytest
import torch

from orthoray.corpus.formats import read_sentences
from orthoray.embeddings.cache import DamagedCacheError, Entry
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.extraction import Extractor, compact
from orthoray.embeddings.model import CachedModel


@pytest.fixture
def filled(models, treebank, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path))
    monkeypatch.setattr("orthoray.embeddings.cache.SHARD_WORDS", 100)
    words = [sentence.forms for sentence in read_sentences(treebank)] + [("x" * 90, "y" * 90)]
    entry = Entry(CachedModel(find_checkpoint(str(models["bert"]))), words)
    extractor = Extractor(models["bert"], torch.device("cpu"))
    entry.save()
    for shard, layers in entry.missing([1, 2]).items():
        for layer, vectors in extractor.word_vectors(entry.shard_pieces(shard), layers).items():
            entry.write(layer, shard, compact(vectors).numpy())
    return entry, words, extractor


def test_shards_come_back_in_the_treebanks_order(filled):
    entry, words, extractor = filled
    kept = entry.pieces <= 40
    assert len(entry.shards) > 3
    assert 0 < kept.sum() < len(words) - 1
    chosen = entry.model.aligner.align([w for w, keep in zip(words, kept, strict=True) if keep])
    np.testing.assert_allclose(
        entry.read(2, kept), extractor.word_vectors(chosen, [2])[2], atol=2e-3
    )


@pytest.mark.parametrize("shard", [0, 2])
def test_one_shard_beyond_half_precision_survives(filled, shard):
    entry = filled[0]
    kept = filled[0].pieces <= 128
    before = entry.read(1, kept)
    entry.write(1, shard, np.full((entry.shard_words(shard), 24), 1e6, np.float32))
    after = entry.read(1, kept)
    assert after.max() == 1e6
    assert (after != before).any(1).sum() == entry.shard_words(shard)


def test_a_cut_shard_is_missing(filled):
    entry = filled[0]
    assert entry.missing([1, 2]) == {}
    path = entry.folder / "layer-02/0001.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    assert entry.missing([1, 2]) == {1: [2]}


def test_a_shard_with_other_content_is_removed_when_it_is_read(filled):
    entry = filled[0]
    kept = filled[0].pieces <= 128
    flipped, moved = (entry.folder / f"layer-02/000{number}.safetensors" for number in (1, 2))
    flipped.write_bytes(flipped.read_bytes()[:-3] + b"\1\2\3")
    shutil.copy(entry.folder / "layer-01/0002.safetensors", moved)
    with pytest.raises(DamagedCacheError):
        entry.read(2, kept)
    assert entry.missing([1, 2]) == {1: [2], 2: [2]}


def test_a_model_is_named_by_content_not_place(models, tmp_path):
    copy = shutil.copytree(models["bert"], tmp_path / "elsewhere")
    assert find_checkpoint(str(copy)).key == find_checkpoint(str(models["bert"])).key
    shutil.copy(models["albert"] / "model.safetensors", copy)
    assert find_checkpoint(str(copy)).key != find_checkpoint(str(models["bert"])).key


@pytest.mark.parametrize("has_flock", [True, False])
def test_listing_and_pruning(filled, cli, has_flock, monkeypatch):
    monkeypatch.setattr("orthoray.embeddings.leases.has_working_flock", lambda _: has_flock)
    monkeypatch.setattr("orthoray.embeddings.leases._SECONDS_BETWEEN_TOUCHES", 0.05)
    monkeypatch.setattr("orthoray.embeddings.leases.LEASE_SECONDS", 0.5)
    entry = filled[0]
    assert "41 sentences, layers 1,2" in cli("cache")[1]
    assert cli("cache", "prune")[0] == 2
    assert cli("cache", "prune", "--older-than", 1)[1] == ""
    assert cli("cache", "prune", "--model", "another")[1] == ""
    with entry.model.in_use(), entry.model.in_use():
        assert cli("cache", "prune", "--all")[1].startswith("In use")
    assert entry.missing([1]) == {}
    assert cli("cache", "prune", "--all")[1].startswith("Removed")
    assert not entry.model.folder.exists()


def test_a_read_only_cache_is_read_and_what_it_lacks_goes_elsewhere(filled, tmp_path, monkeypatch):
    entry, words, _ = filled
    kept = entry.pieces <= 128
    expected = entry.read(2, kept)
    damaged = entry.folder / "layer-02/0001.safetensors"
    vectors = entry._load(2, 1)
    damaged.write_bytes(damaged.read_bytes()[:-3] + b"\1\2\3")
    before = {path: path.read_bytes() for path in tmp_path.glob("embeddings/**/*.*")}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "mine"))
    # Permissions do not bind root, as whom tests may run.
    monkeypatch.setattr("os.access", lambda path, _: path != tmp_path)
    borrowed = Entry(CachedModel(entry.model.checkpoint), words)
    assert borrowed.missing([1, 2]) == {}
    with borrowed.model.in_use(), pytest.raises(DamagedCacheError):
        borrowed.read(2, kept)
    assert borrowed.missing([1, 2]) == {1: [2]}
    borrowed.save()
    borrowed.write(2, 1, vectors)
    assert np.array_equal(borrowed.read(2, kept), expected)
    assert {path: path.read_bytes() for path in tmp_path.glob("embeddings/**/*.*")} == before
