"""What a user's structure is told of a sentence, and what is said when it is at fault."""

import pytest

import orthoray
from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.split_files import split_of
from orthoray.datasets.targets import Targets
from orthoray.structures import registry
from tests.studies import SPLITS, sentences, write_study

PLUGIN = """import sys
import orthoray

def targets(sentence, context):
    words = len(sentence)
    if context.index == 2:
        {fault}
    return {usual}

orthoray.register_structure(orthoray.Structure("mine", {readout}s=targets))
"""
USUAL = {
    "depth": "range(words)",
    "distance": "[[abs(i - j) for i in range(words)] for j in range(words)]",
    "label": "sentence.upos",
}


@pytest.fixture(autouse=True)
def structures_of_this_test(monkeypatch):
    monkeypatch.setattr(registry, "_STRUCTURES", dict(registry._STRUCTURES))


@pytest.fixture
def job(tmp_path):
    treebank = {split: sentences(4, number) for number, split in enumerate(SPLITS)}
    return lambda **keys: write_study(tmp_path, {"a": treebank}, **keys)


@pytest.mark.parametrize(
    ("readout", "fault", "line", "message"),
    [
        ("depth", "{}['key']", 7, "KeyError: 'key'"),
        ("depth", "open('no such file')", 7, "FileNotFoundError"),
        ("depth", "sys.exit(0)", 7, "SystemExit: 0"),
        ("depth", "return ['1'] * words", 4, "hold numbers"),
        ("depth", "return sentence.forms", 4, "hold numbers"),
        ("depth", "return None", 4, "need shape"),
        ("depth", "return [-1] * words", 4, "not negative"),
        ("distance", "return [[0] * n for n in range(words)]", 4, "rows of one length"),
        ("distance", "return [list(range(words))] * words", 4, "symmetric"),
        ("label", "return [1] * words", 4, "a string, or None"),
        ("label", "return [['a'] * n for n in range(words)]", 4, "a string, or None"),
    ],
)
def test_a_fault_is_one_line_with_its_file_line_and_sentence(
    cli, job, tmp_path, readout, fault, line, message
):
    code = PLUGIN.format(fault=fault, usual=USUAL[readout], readout=readout)
    (tmp_path / "mine.py").write_text(code)
    path = job(plugins="mine.py", probes=f"mine_{readout}")
    status, _, error = cli("run", path, "--out", tmp_path / "out", "--dry-run")
    third = read_conllu(tmp_path / "a-train.conllu")[2]
    row = (tmp_path / "a-train.conllu").read_text().split("\n")[third.location.line - 1]
    assert (status, error.count("\n"), row.split("\t")[:2]) == (2, 1, ["1", third.forms[0]])
    location = f"sentence 3 at {tmp_path / 'a-train.conllu'}:{third.location.line}"
    for part in (f"mine.py:{line}: ", message, location, " ".join(third.forms[:3])):
        assert part in error


def test_a_plugin_that_exits_on_loading_or_in_its_objection_is_named(job, tmp_path):
    (tmp_path / "mine.py").write_text("import sys\nsys.exit()")
    with pytest.raises(InputError, match=r"mine\.py:2: SystemExit"):
        open_job(job(plugins="mine.py"), tmp_path / "out")
    orthoray.register_structure(orthoray.Structure("mine", len, objection=lambda _: 1 / 0))
    with pytest.raises(InputError, match=r"test_plugins\.py:\d+: ZeroDivisionError"):
        open_job(job(probes="mine_depth"), tmp_path / "out")


@pytest.fixture
def seen():
    """The sentences that the structure `mine` is asked about, with their contexts."""
    asked = []

    def depths(sentence, context):
        asked.append((sentence, context))
        return range(len(sentence))

    orthoray.register_structure(orthoray.Structure("mine", depths))
    return asked


def test_a_context_leads_to_the_sentence_though_others_are_skipped(
    seen, write_job, treebank, tmp_path
):
    job = write_job(tmp_path, "max_pieces: 40\nprobes: mine_depth")
    [dataset] = open_job(job, tmp_path / "out").plan.datasets
    in_file = read_conllu(treebank)
    assert 10 < len(seen) < len(in_file)
    for sentence, context in seen:
        assert (context.file, in_file[context.index]) == (treebank, sentence)
        assert sentence in dataset.sentences[context.split]


def test_a_lone_file_is_the_split_that_the_job_or_its_name_says(seen, treebank, tmp_path):
    listed = {"train": str(tmp_path / "a.conllu"), "dev": str(tmp_path / "b-test.conllu")}
    names = ("a.conllu", "b-test.conllu", "x-dev.conllu.gz", "latest.conllu")
    assert [split_of(tmp_path / name, listed) for name in names] == ["train", "dev", "dev", "other"]
    splits = {"test": read_conllu(treebank)}
    called_dev = Targets(splits, ["mine_depth", "rnd_depth"], "same_pos", None, None, "dev")
    assert {context.split for _, context in seen} == {"dev"}
    usual = Targets(splits, ["rnd_depth"], "same_pos", None, None)
    assert called_dev.digests["rnd_depth"] == usual.digests["rnd_depth"]
