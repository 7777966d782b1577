import bz2
import gzip
import lzma
import unicodedata

import conllu
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.heads import is_tree
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.sentence import MAX_WORDS
from orthoray.support.errors import InputError


def row(number, form, head, upos="X"):
    return f"{number}\t{form}\t{form}\t{upos}\t_\t_\t{head}\tdep\t_\t_\n"


CLEAN = "# sent_id = 1\n" + row(1, "Café", 2) + row(2, "opens", 0) + "\n" + row(1, "Yes", 0) + "\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "a.conllu"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_conllu(path)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        *(f"\ufeff{CLEAN}".encode(f"utf-{bits}-be") for bits in (16, 32)),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("\n\n", "\n\n\n\n\ufeff"),
        CLEAN.rstrip(),
        "\n\n" + CLEAN,
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_files_as_people_save_them(read, saved):
    sentences = read(saved)
    assert [s.forms for s in sentences] == [("Café", "opens"), ("Yes",)]
    assert [s.heads for s in sentences] == [(1, -1), (-1,)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), ":2: byte 0xe9 is not UTF-8"),
        (CLEAN.replace("opens", "op\0ens"), ":3: holds a NUL"),
        (b"\xef\xbb\xbf" + CLEAN.encode("cp1252"), ":2: byte 0xe9 is not UTF-8"),
        (CLEAN.replace("\t", " "), ":2: expected 10 columns"),
        (CLEAN.replace("\n\n", "\n"), ":4: expected word ID 3"),
        (row(1, "a", 2) + "\n" + row(2, "b", 0), ":1: HEAD is 2, but the sentence ends"),
        (row(1, "a", 0) + row(2, "b", 3) + row(3, "c", 2), ":2: word 2 is in a cycle"),
        (row(1, "a", 1), ":1: word 1 is in a cycle"),
        (row(1, "a", 0) + row(2, "b", 0), ":2: a second root"),
        (row(1, "a", "_") + row(2, "b", 0), ":1: HEAD is '_'"),
        (row(1, "", 0), ":1: FORM is empty"),
        (row(1, '""""', 0), ":1: a spreadsheet has quoted"),
        ("# only a comment\n", "holds no sentences"),
        ("".join(row(i + 1, "a", i) for i in range(MAX_WORDS + 1)), f"{MAX_WORDS} words at most"),
    ],
    ids=lambda value: value if len(value) < 45 and isinstance(value, str) else "",
)
def test_faults_name_file_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"a\.conllu.*{message}"):
        read(content)


_CHARACTERS = st.characters(exclude_categories=["Cs"], exclude_characters="\t\n\r\0")
_INSIDE = st.text(_CHARACTERS | st.sampled_from("\u2028\x85\x0b\x0c\x1c #"), max_size=6)


@given(st.lists(_INSIDE.map(lambda text: unicodedata.normalize("NFC", f"|{text}|")), min_size=1))
def test_only_tabs_and_line_ends_separate(read, forms):
    [sentence] = read("".join(row(i + 1, form, i) for i, form in enumerate(forms)))
    assert list(sentence.forms) == forms


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.binary(max_size=3))
def test_damage_gives_trees_or_a_clear_error(read, at, cut, junk):
    try:
        sentences = read(CLEAN.encode()[:at] + junk + CLEAN.encode()[at + cut :])
    except InputError as error:
        assert "a.conllu:" in str(error)
    else:
        assert all(is_tree(s.heads) for s in sentences if s.has_heads)


def test_agrees_with_the_conllu_package(read):
    text = generate_conllu(50)
    expected = [[(t["form"], t["head"] - 1) for t in tokens] for tokens in conllu.parse(text)]
    assert [list(zip(s.forms, s.heads, strict=True)) for s in read(text)] == expected


@pytest.mark.parametrize(
    ("name", "lengths"),
    {
        "bom_crlf": [3],
        "no_final_blank": [3, 3],
        "mwt": [4],
        "empty_node": [3],
        "space_in_form": [3, 3, 3],
    }.items(),
)
def test_awkward_files(data, name, lengths):
    assert [len(s) for s in read_conllu(data / "awkward" / f"{name}.conllu")] == lengths


@pytest.mark.parametrize(
    ("name", "sentences", "words"),
    [
        ("en_ewt-2.16/en_ewt-ud-dev", 2001, 25147),
        ("vi_vtb/vi_vtb-ud-train", 1400, 20215),
        ("fi_pud/fi_pud-ud-test", 1000, 15813),
        ("zh_pud/zh_pud-ud-test", 1000, 21415),
    ],
)
def test_real_treebanks(data, name, sentences, words):
    found = read_conllu(data / "ud" / f"{name}.conllu")
    assert (len(found), sum(map(len, found))) == (sentences, words)


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files(read, tmp_path, ending, module):
    path, packed = tmp_path / f"a[1].conllu.{ending}", module.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert read_conllu(path) == read(CLEAN)
    for damaged in (packed[:-12], packed[:20] + b"junk" + packed[24:], CLEAN.encode()):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="cannot read it"):
            read_conllu(path)


def test_declared_columns(read):
    [sentence] = read("# global.columns = ID HEAD FORM X:Y\n1\t2\ta\t0\n2\t0\tb\t1\n")
    assert (sentence.forms, sentence.heads, sentence.upos) == (("a", "b"), (1, -1), ("_", "_"))
    with pytest.raises(InputError, match=r":1: global\.columns must name ID and FORM"):
        read("# global.columns = ID HEAD\n1\t0\n")


def test_the_columns_of_the_awkward_file(data):
    [sentence] = read_conllu(data / "awkward/global_columns.conllu")
    assert (sentence.heads, sentence.relations[0]) == ((1, 2, -1, 2), "amod")


def test_a_file_without_heads_has_words_and_no_trees(cli, tmp_path):
    (path := tmp_path / "a.conllu").write_text(row(1, "Rain", "_") + row(2, "fell", "_"))
    assert [(s.forms, s.has_heads) for s in read_conllu(path)] == [(("Rain", "fell"), False)]
    status, _, error = cli("check", path)
    assert (status, "a.conllu:1: HEAD is '_'" in error, "has no trees" in error) == (2, True, True)


def test_check_refuses_a_treebank_without_its_text(cli, tmp_path):
    (tmp_path / "a.conllu").write_text(row(1, "_", 2) + row(2, "_", 0))
    status, _, error = cli("check", tmp_path / "a.conllu")
    assert (status, "comes without its text" in error) == (2, True)


SPOKEN = """# newdoc id = talk
# sent_id = talk-1
# text = Didn't  go du(!)
1-2\tDidn't\t_\t_\t_\t_\t_\t_\t_\t_
1\tDid\tdo\tAUX\tVBD\tTense=Past\t3\taux\t3:aux\tEntity=(1)
2\tn't\tnot\tPART\tRB\t_\t3\tadvmod\t3:advmod\t_
3\tgo\tgo\tVERB\tVB\t_\t0\troot\t0:root\t_
3.1\twent\tgo\tVERB\tVB\t_\t_\t_\t3:conj\t_
4-5\tdu\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No
4\tde\tde\tADP\tIN\t_\t3\tobl\t_\t_
5\tle\tle\tDET\tDT\t_\t4\tdet\t_\t_
6\t(!)\t(!)\tPUNCT\t.\t_\t3\tpunct\t_\t_
"""


def test_every_column_and_comment_is_kept(read):
    [sentence] = read(SPOKEN)
    assert (sentence.xpos[0], sentence.deps[0], sentence.misc[0]) == ("VBD", "3:aux", "Entity=(1)")
    assert (sentence.id, sentence.text) == ("talk-1", "Didn't  go du(!)")
    assert sentence.comments == tuple(SPOKEN.splitlines()[:3])


@pytest.mark.parametrize(
    ("comment", "text"),
    [("Didn't  go du(!)", "Didn't  go du(!)"), ("Another text.", "Didn't go du(!)")],
)
def test_each_word_has_its_span_of_the_text_as_written(read, comment, text):
    written = read(SPOKEN.replace("Didn't  go du(!)", comment))[0].written()
    assert written.text == text
    assert [text[a:b] for a, b in written.spans] == ["Did", "n't", "go", "du", "du", "(!)"]
