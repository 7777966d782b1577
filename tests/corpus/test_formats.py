"""A plugin's reader."""

import pytest

import orthoray
from orthoray import InputError, Sentence
from orthoray.corpus import formats
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.treebank import load_treebank


@pytest.fixture(autouse=True)
def readers_of_this_test(monkeypatch):
    monkeypatch.setattr(formats, "_READERS", dict(formats._READERS))


def test_a_reader_is_chosen_by_its_suffix_and_may_leave_columns_out(tmp_path):
    def read(path):
        for line in path.read_text().splitlines():
            yield Sentence(line.split())

    formats.register_reader("words", read)
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.WORDS").write_text(f"a {split}\nb c {split}")
    second = load_treebank(str(tmp_path)).splits["dev"][1]
    assert (second.forms, second.misc, second.has_heads) == (("b", "c", "dev"), ("_",) * 3, False)
    assert second.location[:2] == (tmp_path / "dev.WORDS", 1)


def test_conllu_is_read_in_a_folder_that_has_other_formats_too(tmp_path):
    for seed, split in enumerate(("train", "dev", "test")):
        (tmp_path / f"{split}.conllu").write_text(generate_conllu(3, seed))
        (tmp_path / f"{split}.jsonl").write_text('{"tokens": []}')
    made_of = load_treebank(str(tmp_path)).made_of
    assert (made_of["dev"], made_of["dev.jsonl"][:8]) == ("dev.conllu", "not used")


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda _: {}["key"], "KeyError: 'key', while reading"),
        (lambda _: [["a", "b"]], "sentence 1 of .* is a list"),
        (lambda _: [Sentence(["a", "b"], upos=["X"])], "a string for each in `upos`"),
        (lambda _: [Sentence(["a", "b"], heads=[2, 0])], "count words from 0"),
        (lambda _: [Sentence(["a"], text="b a", spans=((0, 1),))], "spans that are not its words"),
    ],
)
def test_a_readers_fault_is_named_with_its_line(tmp_path, read, message):
    formats.register_reader(".mine", read)
    with pytest.raises(orthoray.InputError, match=rf"test_formats\.py:\d+: .*{message}"):
        formats.read_sentences(tmp_path / "a.mine")


def test_a_suffix_must_be_one():
    with pytest.raises(InputError, match="the end of a file's name"):
        formats.register_reader("*.mine", list)
