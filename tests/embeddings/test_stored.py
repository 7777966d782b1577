import json
import os

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch

from orthoray import InputError, Probe
from orthoray.api.file_vectors import file_vectors
from orthoray.api.probed_model import ModelChoice
from orthoray.api.running import open_job
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.treebank import load_treebank
from orthoray.embeddings.stored import StoredVectors
from orthoray.probes.settings import Settings
from tests import tiny
from tests.helpers import ROOT


def save(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".safetensors":
        safetensors.torch.save_file(
            {k: torch.tensor(v).bfloat16() for k, v in arrays.items()}, path
        )
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays | {"sentence_to_index": "{}"})
    return path


@pytest.fixture
def arrays(treebank):
    """Each value is its sentence's number, and 100 more in the second layer."""
    sizes = enumerate(map(len, read_sentences(treebank)))
    return {str(n): np.zeros((2, size, 3)) + np.array([[[n]], [[n + 100]]]) for n, size in sizes}


def opened(path, treebank):
    return StoredVectors(str(path)).on("t", load_treebank(str(treebank)))


@pytest.mark.parametrize("suffix", [".hdf5", ".npz", ".safetensors"])
@pytest.mark.parametrize("layers", [2, 1])
def test_each_split_gets_its_sentences_vectors(arrays, treebank, tmp_path, suffix, layers):
    arrays = arrays if layers == 2 else {key: array[1] for key, array in arrays.items()}
    source = opened(save(tmp_path / f"a{suffix}", arrays), treebank)
    sentences = read_sentences(treebank)
    assert source.shape[:2] == (layers - 1, 3)
    dev = load_treebank(str(treebank)).splits["dev"]
    found = source.vectors("dev", []).read(layers - 1, np.arange(len(dev)) > 0)
    assert found[:, 0].tolist() == [
        100 + sentences.index(sentence) for sentence in dev[1:] for _ in sentence.forms
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a | {"7": a["7"][:, 1:]}, r'key "7" has \d+ vectors, and sentence 8 \(\w+ '),
        (lambda a: dict(list(a.items())[:-1]), 'key "39" has 0 vectors, and sentence 40'),
        (lambda a: a | {"40": a["0"]}, "has 41 sentences"),
        (lambda a: {str(int(k) + 1): v for k, v in a.items()}, 'has no key "0"'),
        (lambda a: a | {"3": a["3"][..., :2]}, 'key "3" has shape'),
        (lambda a: a | {"3": np.array([None])}, "cannot read its vectors"),
        (lambda a: {k: v * np.nan for k, v in a.items()}, "holds NaN or infinity in layer 0"),
    ],
)
def test_what_does_not_match_is_refused(arrays, treebank, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        vectors = opened(save(tmp_path / "a.npz", change(arrays)), treebank).vectors("dev", [])
        vectors.read(0, vectors.pieces > 0)


@pytest.mark.parametrize("suffix", [".hdf5", ".npz", ".safetensors", ".pkl"])
def test_a_file_that_is_missing_or_something_else(treebank, tmp_path, suffix):
    for _ in ("missing", "text"):
        with pytest.raises(InputError, match=f"a{suffix}: "):
            opened(tmp_path / f"a{suffix}", treebank)
        (tmp_path / f"a{suffix}").write_text("0.1 0.2")


@pytest.mark.parametrize("suffix", [".hdf5", ".npz", ".safetensors"])
def test_a_file_that_is_overwritten_after_planning_is_refused(arrays, treebank, tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", arrays)
    vectors = opened(path, treebank).vectors("dev", [])
    before = path.stat()
    path.write_bytes(path.read_bytes())
    assert vectors.read(1, vectors.pieces > 0).min() >= 100
    save(path, {key: -array for key, array in arrays.items()})
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="has changed since the work was planned"):
        vectors.read(1, vectors.pieces > 0)


def test_files_can_say_which_layers_they_hold(arrays, treebank, models, tmp_path):
    save(tmp_path / "a.npz", arrays)

    def plan(layers, wanted):
        stored = f"{{vectors: a.npz, layers: {layers}}}"
        text = f"models: {{bert: {models['bert']}, mine: {stored}}}\ntreebank: {treebank}"
        (tmp_path / "job.yaml").write_text(f"{text}\nlayers: {wanted}\nseeds: 1\nprobes: dep_depth")
        return open_job(tmp_path / "job.yaml", tmp_path / "out").plan

    def stored_trials(*arguments):
        return [trial for trial in plan(*arguments).trials if trial.data.model == "mine"]

    assert sorted(trial.layer for trial in stored_trials("[14, 2]", "all")) == [2, 14]
    [second] = stored_trials("[14, 2]", 2)
    [first] = stored_trials("[2, 14]", 2)
    assert first.data.read(2)["dev"].max() < 100 <= second.data.read(2)["dev"].min()
    assert first.name != second.name
    assert stored_trials("0-1", 1)[0].name == stored_trials("null", 1)[0].name
    with pytest.raises(InputError, match="mine has layers 2, 14, not 1"):
        plan("[2, 14]", 1)
    with pytest.raises(InputError, match=r"layers: names 1, and .*a\.npz holds 2"):
        plan(14, 1)

    probe = Probe(Settings(objectives=("dep_depth",)), torch.eye(3), torch.ones(1, 3))
    probe.origin = second.origin()
    sentences = read_sentences(treebank)
    found = file_vectors(probe, ModelChoice(), sentences, treebank, tmp_path / "a.npz")
    assert found.read(torch.device("cpu")).min() == 100


def test_a_graph_has_a_row_for_each_node(tmp_path):
    graphs = [
        {"text": f"Ann is Bo's mother, {n}.", "nodes": [[7, 9], [0, 3]], "edges": [[1, 0]]}
        for n in range(10)
    ]
    (tmp_path / "g.jsonl").write_text("\n".join(map(json.dumps, graphs)))
    file = save(tmp_path / "a.npz", {str(n): np.ones((2, 3)) for n in range(10)})
    vectors = opened(file, tmp_path / "g.jsonl").vectors("train", [])
    assert vectors.read(0, vectors.pieces > 0).shape == (16, 3)
    save(file, {str(n): np.ones((5, 3)) for n in range(10)})
    with pytest.raises(InputError, match=r"graph 1 \(Bo Ann\) has 2 nodes; store a row for each"):
        opened(file, tmp_path / "g.jsonl")


def test_a_row_for_each_piece_is_recognised_and_the_docs_convert_it(models, treebank, tmp_path):
    """Each piece's value is the number of its word, and those of [CLS] and [SEP] are -9."""
    sentences = [sentence.forms for sentence in read_sentences(treebank)]
    wordpiece = tiny.wordpiece()[0].model
    dump = {}
    for key, words in enumerate(sentences):
        owners = [number for number, word in enumerate(words) for _ in wordpiece.tokenize(word)]
        dump[str(key)] = np.ones((2, 1, 3)) * np.array([-9, *owners, -9])[:, None]
    with pytest.raises(InputError, match=r'a row for each piece.*"A row for each piece" in docs'):
        opened(save(tmp_path / "pieces.hdf5", dump), treebank)

    section = (ROOT / "docs/models.md").read_text().partition("### A row for each piece")[2]
    exec(section.split("```")[1].removeprefix("python"), names := {})
    (tmp_path / "text").write_text("\n".join(map(" ".join, sentences)))
    files = (tmp_path / name for name in ("text", "pieces.hdf5", "words.hdf5"))
    names["average_pieces"](models["bert"], *files)
    vectors = opened(tmp_path / "words.hdf5", treebank).vectors("dev", [])
    expected = [number for length in vectors.pieces for number in range(length)]
    assert vectors.read(1, vectors.pieces > 0)[:, 0].tolist() == expected
