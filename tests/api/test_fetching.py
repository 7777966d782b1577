"""`orthoray fetch` downloads all that a job needs. tests/embeddings/test_hub.py has the hub."""

import json

import pytest

from orthoray.corpus import releases
from orthoray.embeddings.model import CachedModel
from orthoray.structures import wordnet as english_wordnet
from tests.helpers import serving
from tests.studies import SPLITS, sentences


@pytest.fixture
def downloads(monkeypatch, tmp_path):
    """What has been asked for, apart from treebanks."""
    asked = []
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(CachedModel, "download", lambda model: asked.append(model.name))
    monkeypatch.setattr(CachedModel, "tried", None)  # No weights may be loaded.
    fetch = english_wordnet.fetch
    monkeypatch.setattr(english_wordnet, "fetch", lambda: asked.append("WordNet") or fetch())
    return asked


def test_a_fetched_job_is_planned_without_its_server(
    cli, write_job, models, downloads, tmp_path, monkeypatch
):
    served = tmp_path / "served"
    served.mkdir()
    for number, split in enumerate(SPLITS):
        (served / f"xx-ud-{split}.conllu").write_text("".join(sentences(6, number)))
    (served / "list").write_text(json.dumps([{"name": path.name} for path in served.iterdir()]))
    job = write_job(tmp_path, treebank="UD_Made-Up@2.9")
    both = f"models=[{models['bert']}, {models['t5']}]"
    with serving(served) as (address, requests):
        monkeypatch.setattr(releases, "FILE_URL", f"{address}/{{file}}")
        monkeypatch.setattr(releases, "LISTING_URL", f"{address}/list")
        assert cli("fetch", job, both)[0] == 0
    assert (downloads, len(requests)) == ([str(models["bert"]), str(models["t5"])], 4)
    assert cli("fetch", job, both)[0] == 0


def test_wordnet_is_fetched_for_a_lexical_probe(cli, write_job, downloads, wordnet, tmp_path):
    assert cli("fetch", write_job(tmp_path, "probes: lex_depth"))[0] == 0
    assert "WordNet" in downloads


def test_a_bad_job_is_refused_before_its_weights_are_fetched(cli, write_job, downloads, tmp_path):
    status, _, error = cli("fetch", write_job(tmp_path, "layers: 99"))
    assert (status, "not 99" in error, downloads) == (2, True, [])
