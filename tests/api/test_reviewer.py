"""Jobs that ask whether the model learnt it, on vectors for which the answer is known."""

import json
import zlib

import numpy as np
import pytest

import orthoray
from orthoray.corpus.grammar import generate_conllu
from orthoray.embeddings import registry
from orthoray.results.controls import paired_selectivities
from orthoray.results.layer_tests import layer_tests
from tests.analyses import analysis_of
from tests.studies import SPLITS, sentences, write_study

pytestmark = pytest.mark.usefixtures("no_mlflow")
WIDTH = 24


def codes(names, salt):
    seeds = [zlib.crc32(f"{salt} {name}".encode()) for name in names]
    return np.array([np.random.default_rng(seed).normal(size=WIDTH) for seed in seeds])


class Identity(orthoray.VectorSource):
    """Each layer holds a word's form and nothing else, but the last may hold its relation too."""

    def __init__(self, with_syntax: bool):
        self.shape = orthoray.ModelShape(layers=2, width=WIDTH)
        self.with_syntax = with_syntax

    def embed(self, sentence, layer):
        if layer == 2 and self.with_syntax:
            return codes(sentence.relations, "relation") + 0.01 * codes(sentence.forms, layer)
        return codes(sentence.forms, layer)


@pytest.mark.parametrize("with_syntax", [False, True])
def test_word_identity_alone_gives_no_selectivity_and_no_gain_over_layer_0(
    with_syntax, train, monkeypatch, tmp_path
):
    monkeypatch.setattr(registry, "_FACTORIES", dict(registry._FACTORIES))
    orthoray.register_source("identity", Identity)
    for seed, (split, count) in enumerate({"train": 60, "dev": 10, "test": 100}.items()):
        (tmp_path / f"{split}.conllu").write_text(generate_conllu(count, seed))
    job = {"model": {"source": "identity", "with_syntax": with_syntax}, "treebank": "."}
    job |= {
        "layers": [0, 2] if with_syntax else "all",
        "seeds": 1,
        "probes": ["dep_label", "type_label"],
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    analysis = analysis_of(train(tmp_path / "job.yaml", tmp_path / "out"))

    [selectivity] = paired_selectivities(analysis)
    assert (selectivity[2].difference > 0) == with_syntax
    tests = layer_tests(analysis).query("objective == 'dep_label' and compared == 'layer_0'")
    gains = tests.query("difference > 0 and p < 0.05")
    assert len(tests) == 2 - with_syntax
    assert gains["layer_a"].tolist() == [2] * with_syntax


def test_heads_are_chosen_across_languages_with_labels(train, tmp_path):
    treebanks = {
        name: {split: sentences(6, 3 * language + n) for n, split in enumerate(SPLITS)}
        for language, name in enumerate("ab")
    }
    joint = {"objectives": ["dep_head", "dep_label"]}
    probes = [
        joint | {"train_on": "all", "rotations": "each"},
        joint | {"train_on": ["a"], "test_on": "all", "adapt": [3]},
    ]
    job = write_study(tmp_path, treebanks, probes=probes)
    rows = train(job, tmp_path / "out").results
    on_b = rows.query("split == 'test' and treebank == 'b' and metric in ['uas', 'bits', 'las']")
    assert on_b.groupby("metric").size().to_dict() == {"bits": 3, "las": 3, "uas": 3}
