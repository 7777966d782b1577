import gzip
import json
import re
import socket
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler

import pytest

from orthoray.corpus import downloads, releases
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.treebank import load_treebank
from orthoray.support.errors import InputError
from tests.helpers import serving


def fill(folder, **counts):
    for seed, (name, count) in enumerate(counts.items()):
        (folder / f"x-ud-{name.replace('_', '-')}.conllu").write_text(generate_conllu(count, seed))
    return str(folder)


def sizes(treebank):
    return [len(sentences) for sentences in treebank.splits.values()]


def test_a_folder_may_have_a_split_in_parts(tmp_path):
    assert sizes(load_treebank(fill(tmp_path, train_a=4, train_b=5, dev=3, test=2))) == [9, 3, 2]


def folder_of(folder, names):
    """The files have 20, 30, 40, … sentences."""
    for seed, name in enumerate(names.split()):
        text = generate_conllu(20 + 10 * seed, seed).encode()
        (folder / name).write_bytes(gzip.compress(text) if name.lower().endswith("gz") else text)
    return str(folder)


@pytest.mark.parametrize(
    ("names", "expected"),
    {
        "x-train.conllu.gz x-dev.conll x-test.conllu": [20, 30, 40],
        "TRAIN.CONLLU.GZ Valid.CoNLL-U test.conllu.txt": [20, 30, 40],
        "train-latest.conllu val.conllx test.conllup": [20, 30, 40],
        "training.conllu development.conllu testset.conllu": [20, 30, 40],
        "mytrain.conllu mydev.conllu mytest.conllu": [20, 30, 40],
        "udTrain.conllu udDev.conllu udTest.conllu": [20, 30, 40],
        "contest-train-ca.conllu contest-train-wt0.conllu contest-dev.conllu test.conllu": [
            50,
            40,
            50,
        ],
        "train1.conllu train2.conllu dev.conllu test.conllu": [50, 40, 50],
        "train.conllu test.conllu": [18, 2, 30],
    }.items(),
)
def test_a_folders_files_go_to_their_splits(tmp_path, names, expected):
    treebank = load_treebank(folder_of(tmp_path, names))
    assert (sizes(treebank), len(treebank.files)) == (expected, len(names.split()))


@pytest.mark.parametrize(
    ("names", "message"),
    {
        "train.conllu dev.conllu": r"has no \*test\*",
        "train.conllu dev.conllu latest.conllu x-test.txt": "x-test.txt looks like the test",
        "train.conllu heldout.conllu test.conllu": r"has no \*dev\*.*heldout",
        "train.conllu train-copy.conllu dev.conllu test.conllu": "has both",
        "en-train.conllu fr-train.conllu dev.conllu test.conllu": "has both",
        "train.conllu.zst dev.conllu.zst test.conllu": "looks like the (train|dev) split",
        "train.tsv test.conllu": "train.tsv looks like the train split",
    }.items(),
)
def test_a_folder_that_is_ambiguous_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        load_treebank(folder_of(tmp_path, names))


def test_a_copy_is_not_a_part(tmp_path):
    folder_of(tmp_path, "train-old.conllu dev.conllu test.conllu")
    (tmp_path / "train-new.conllu").write_text(generate_conllu(25))
    with pytest.raises(InputError, match="repeats the sentences"):
        load_treebank(str(tmp_path))


def test_every_file_is_accounted_for_in_the_plan(cli, write_job, tmp_path):
    (folder := tmp_path / "ud").mkdir()
    folder_of(folder, "train.conllu train.conllu.gz dev.conllu test.conllu extra.conll a.conllu~")
    (folder / "train.txt").write_text("The raw text.")
    out = cli("run", write_job(tmp_path, treebank=folder), "--out", tmp_path / "out", "--dry-run")[
        1
    ]
    assert "\ntrain: train.conllu, 20 sentences\ndev: dev.conllu, 40 sentences\n" in out
    assert set(re.findall(r"(?m)^(\S+): not used", out)) == {
        "train.conllu.gz",
        "extra.conll",
        "a.conllu~",
    }


def test_dev_comes_from_train_where_there_is_none(tmp_path):
    folder_of(tmp_path, "a.conllu b.conllu")
    treebank = load_treebank(
        {"train": str(tmp_path / "a.conllu"), "test": str(tmp_path / "b.conllu")}
    )
    assert treebank.made_of == {
        "train": "90% of a.conllu",
        "dev": "10% of a.conllu",
        "test": "b.conllu",
    }
    assert not set(treebank.splits["train"]) & set(treebank.splits["dev"])


def test_one_file_is_split_by_content_with_repeats_kept_together(tmp_path):
    blocks = generate_conllu(100).strip().split("\n\n") * 2
    (tmp_path / "a.conllu").write_text("\n\n".join(blocks))
    (tmp_path / "b.conllu").write_text("\n\n".join(reversed(blocks)))
    a, b = (load_treebank(str(tmp_path / f"{name}.conllu")) for name in "ab")
    assert sizes(a) == [160, 20, 20]
    assert set(a.splits["test"]) == set(b.splits["test"])
    assert not set(a.splits["train"]) & set(a.splits["test"])


def test_a_treebank_without_its_text_is_refused(tmp_path, treebank):
    blanked = re.sub(r"(?m)^(\d+)\t[^\t]+", r"\1\t_", treebank.read_text())
    (tmp_path / "a.conllu").write_text(blanked)
    with pytest.raises(InputError, match="comes without its text"):
        load_treebank(dict.fromkeys(("train", "dev", "test"), str(tmp_path / "a.conllu")))


def test_a_release_is_downloaded_checked_and_cached(tmp_path, monkeypatch):
    fill(tmp_path, train=5, dev=3, test=2)
    (tmp_path / "list").write_text(json.dumps([{"name": p.name} for p in tmp_path.iterdir()]))
    with serving(tmp_path) as (address, _):
        monkeypatch.setattr(releases, "FILE_URL", f"{address}/{{file}}")
        monkeypatch.setattr(releases, "LISTING_URL", f"{address}/list")
        first = load_treebank("UD_Made-Up@2.9")
        releases.download_release("UD_Made-Up@2.9")[0].write_text("cut")
        assert load_treebank("UD_Made-Up@2.9") == first
    assert sizes(load_treebank("UD_Made-Up@2.9")) == [5, 3, 2]
    with pytest.raises(InputError, match=r"cannot download UD_English-EWT@2\.6.*treebank=FOLDER"):
        load_treebank("UD_English-EWT@2.6")


@contextmanager
def silent_server():
    """Yield the address of a server that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


def test_a_fetched_release_needs_no_server_and_a_silent_one_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GITHUB_TOKEN", "made-up-token")
    (served := tmp_path / "served").mkdir()
    fill(served, train=5, dev=3, test=2)
    (served / "list").write_text(json.dumps([{"name": path.name} for path in served.iterdir()]))
    tokens = []
    send_head = SimpleHTTPRequestHandler.send_head

    def noting_the_token(handler):
        tokens.append(handler.headers["Authorization"])
        return send_head(handler)

    def point_at(address):
        monkeypatch.setattr(releases, "FILE_URL", f"{address}/{{file}}")
        monkeypatch.setattr(releases, "LISTING_URL", f"{address}/list")

    monkeypatch.setattr(SimpleHTTPRequestHandler, "send_head", noting_the_token)
    with serving(served) as (address, _):
        point_at(address)
        releases.download_release("UD_Made-Up@2.9")
    assert tokens == ["Bearer made-up-token"] * 4
    assert not any(b"made-up-token" in p.read_bytes() for p in tmp_path.glob("cache/*/*/*.json"))

    for module in (releases, downloads):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.05)
    with silent_server() as address:
        point_at(address)
        assert sizes(load_treebank("UD_Made-Up@2.9")) == [5, 3, 2]
        for name in ("UD_Made-Up@2.8", "UD_English-EWT@2.6"):  # One is listed, the other known.
            with pytest.raises(InputError, match=r"cannot download.*orthoray fetch"):
                load_treebank(name)
