"""A small file that stands for a huge one is refused, and so is a URL in the place of a path."""

import gzip
import io
import resource
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orthoray
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.reader import read_conllu
from orthoray.embeddings.stored import VectorFile
from orthoray.job.loading import load_job
from orthoray.support import text
from tests.helpers import ROOT

CAP = 3_000_000_000
HUGE = {
    "lines.conllu.gz": (b"\n", "20,000,000 lines at most"),
    "line.conllu.gz": (b"x", "a line may have 1,000,000 bytes at most"),
}
CAPPED = """
import sys
from orthoray.cli import main
for path in sys.argv[1:]:
    is_job = ".yaml" in path
    sys.argv = ["orthoray", *(["run", path, "--out", "out"] if is_job else ["check", path])]
    try:
        main()
    except SystemExit as end:
        print(end.code)
    except MemoryError:
        print("MemoryError")
"""


def test_under_a_cap_on_memory_each_is_refused(tmp_path):
    messages = {name: message for name, (_, message) in HUGE.items()}
    for name, (character, _) in HUGE.items():
        (tmp_path / name).write_bytes(gzip.compress(character * 2**24) * 512)
    jobs = {
        "job.yaml.gz": (gzip.compress(b"\n" * 2**24) * 32, "1,000,000 bytes at most"),
        "alias.yaml": (
            b"model: m\ntreebanks: [&a " + b"x" * 400_000 + b",*a" * 20_000 + b"]",
            "2,000,000 characters at most",
        ),
        "ranges.yaml": (
            b"probes: [&a {preset: A, seeds: 0-99998}" + b",*a" * 2_000 + b"]",
            "1,000,000 numbers in all",
        ),
    }
    for name, (content, message) in jobs.items():
        (tmp_path / name).write_bytes(content)
        messages[name] = message
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *(tmp_path / name for name in messages)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )
    assert done.stdout.split() == ["2"] * len(messages), done.stderr
    for (name, message), line in zip(messages.items(), done.stderr.splitlines(), strict=True):
        assert (name in line, message in line) == (True, True)


@pytest.mark.parametrize("suffix", ["", ".gz", ".zip"])
def test_the_limit_is_on_the_unpacked_size(tmp_path, suffix):
    path = tmp_path / f"a.txt{suffix}"
    content = b"line\n" * 1000
    packed = {"": content, ".gz": gzip.compress(content), ".zip": zipped({"a": content})}
    path.write_bytes(packed[suffix])
    assert len(list(text.read_lines(path, len(content)))) == 1001
    with pytest.raises(orthoray.InputError, match="4,999 bytes at most"):
        next(text.read_lines(path, len(content) - 1))


@given(
    st.text("aé字\r\n\ufeff", max_size=20).map("ab".__add__),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.integers(4, 9),
)
def test_lines_do_not_depend_on_where_a_chunk_ends(tmp_path_factory, content, encoding, chunk):
    path = tmp_path_factory.getbasetemp() / "chunks.txt"
    path.write_bytes(content.encode(encoding))
    whole = list(text.read_lines(path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_CHUNK_BYTES", chunk)
        assert list(text.read_lines(path)) == whole
        path.write_bytes(content.encode() + b"\xff")
        with pytest.raises(orthoray.InputError, match=f"txt:{len(whole)}: byte 0xff"):
            list(text.read_lines(path))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_a_zip_of_several_files_is_refused_and_one_from_a_mac_is_read(tmp_path, cli):
    path = tmp_path / "corpus.conllu.zip"
    path.write_bytes(zipped({"dev.conllu": generate_conllu(2), "train.conllu": generate_conllu(9)}))
    status, _, error = cli("check", path)
    assert (status, "holds 2 files, such as dev.conllu and train.conllu" in error) == (2, True)
    path.write_bytes(zipped({}))
    assert cli("check", path)[0] == 2
    members = {"corpus/": "", "__MACOSX/._a.conllu": "\0", "corpus/a.conllu": generate_conllu(9)}
    path.write_bytes(zipped(members))
    assert len(read_conllu(path)) == 9


def test_stored_vectors_are_refused_by_their_headers(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 6, 1000)}
    np.lib.format.write_array_header_1_0(member := io.BytesIO(), header)
    (tmp_path / "a.npz").write_bytes(zipped({"0.npy": member.getvalue()}))
    with pytest.raises(orthoray.InputError, match="1,000,000,000 bytes at most"):
        VectorFile(tmp_path / "a.npz")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("0", (6, 10**11), "f4", chunks=(1, 1000))
    with pytest.raises(orthoray.InputError, match="100,000 is the most"):
        VectorFile(tmp_path / "a.h5")


def test_aliases_of_an_ordinary_job_are_read(tmp_path):
    job = "model: a/b\ntreebank: t\nlayers: &all 0-12\nprobes: [{preset: A, layers: *all}]"
    (tmp_path / "job.yaml.gz").write_bytes(gzip.compress(job.encode()))
    assert load_job(tmp_path / "job.yaml.gz").job.probes[0].layers == tuple(range(13))


@pytest.mark.parametrize("url", ["s3://bucket/run", "file:///data/run"])
def test_a_url_is_no_place_to_write(study, cache, cli, treebank, tmp_path, monkeypatch, url):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    for command in (
        ["run", study.job, "--dry-run", "--out", url],
        ["demo", "--out", url],
        ["report", url],
        ["score", study.probe, treebank, "--out", url],
        ["erase", study.probe, treebank, "--out", url],
        ["parse", study.probe, "A dog", "--draw", f"{url}.svg"],
    ):
        status, _, error = cli(*command)
        assert (status, "is a URL" in error) == (2, True), command
    with pytest.raises(orthoray.InputError, match="is a URL"):
        orthoray.Probe.load(study.probe).save(url)
    monkeypatch.setenv("ORTHORAY_CACHE", url)
    assert "ORTHORAY_CACHE: " in cli("cache")[2]
    assert list((tmp_path / "empty").iterdir()) == []
