import os

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch

from orthoray import InputError
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.treebank import load_treebank
from orthoray.embeddings.stored import StoredVectors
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
    sizes = enumerate(map(len, read_conllu(treebank)))
    return {str(n): np.zeros((2, size, 3)) + np.array([[[n]], [[n + 100]]]) for n, size in sizes}


def opened(path, treebank):
    return StoredVectors(str(path)).on("t", load_treebank(str(treebank)))


@pytest.mark.parametrize("suffix", [".hdf5", ".npz", ".safetensors"])
@pytest.mark.parametrize("layers", [2, 1])
def test_each_split_gets_its_sentences_vectors(arrays, treebank, tmp_path, suffix, layers):
    arrays = arrays if layers == 2 else {key: own[1] for key, own in arrays.items()}
    source, sentences = (
        opened(save(tmp_path / f"a{suffix}", arrays), treebank),
        read_conllu(treebank),
    )
    assert source.shape[:2] == (layers - 1, 3)
    dev = load_treebank(str(treebank)).splits["dev"]
    found = source.vectors("dev", []).read(layers - 1, np.arange(len(dev)) > 0)
    assert found[:, 0].tolist() == [
        100 + sentences.index(own) for own in dev[1:] for _ in own.forms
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
    vectors, before = opened(path, treebank).vectors("dev", []), path.stat()
    path.write_bytes(path.read_bytes())
    assert vectors.read(1, vectors.pieces > 0).min() >= 100
    save(path, {key: -own for key, own in arrays.items()})
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="has changed since the work was planned"):
        vectors.read(1, vectors.pieces > 0)


def test_a_row_for_each_piece_is_recognised_and_the_docs_convert_it(models, treebank, tmp_path):
    """Each piece's value is the number of its word, and those of [CLS] and [SEP] are -9."""
    sentences, wordpiece = [own.forms for own in read_conllu(treebank)], tiny.wordpiece()[0].model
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
