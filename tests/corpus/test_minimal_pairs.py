"""Files of pairs, as people save them."""

import csv
import gzip
import io
import json

import pytest

from orthoray import InputError
from orthoray.corpus.minimal_pairs import read_pairs

PAIRS = [
    ('"Stop," she said; they stop.', '"Stop," she said; they stops.', "a"),
    ("Zoë's cats, | sleep.", "Zoë's cats, | sleeps.", "7"),
]


def spreadsheet(separator, header=("good", "bad", "group"), above="", extra=()):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([*row, *extra] for row in (header, *PAIRS))
    return above + text.getvalue()


def json_lines(*keys):
    return "".join(f"{json.dumps(dict(zip(keys, pair, strict=True)))}\n\n" for pair in PAIRS)


FILES = {
    "blimp.jsonl.gz": gzip.compress(json_lines("sentence_good", "sentence_bad", "UID").encode()),
    "keys.json": json_lines("Good", "BAD", "Group").encode(),
    "comma.csv": spreadsheet(",").encode("utf-8-sig"),
    "semicolon.CSV": spreadsheet(";", (" Good ", "BAD", "Group"), "sep=;\n").encode(),
    "title.csv": spreadsheet(",", above="My good, bad pairs,,\n,,\n", extra=["", ""]).encode(),
    "unicode.txt": spreadsheet("\t").encode("utf-16"),
    "bars.csv": spreadsheet("|").encode(),
    "unquoted.tsv": "\n".join(map("\t".join, [("good", "bad", "group"), *PAIRS, ""])).encode(),
    "decomposed.csv": spreadsheet(",").replace("ë", "e\u0308").encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_it_was_saved(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    found = [(pair.good, pair.bad, pair.group, pair.item) for pair in read_pairs(tmp_path / name)]
    assert found == [(*pair, item) for item, pair in enumerate(PAIRS)]


def test_a_no_break_space_is_a_space(tmp_path):
    (tmp_path / "pasted.csv").write_text("good,bad\nCats\xa0sleep.,Cats sleeps.\n")
    assert [pair.good for pair in read_pairs(tmp_path / "pasted.csv")] == ["Cats sleep."]


def test_a_pair_without_a_group_takes_its_files_name(tmp_path):
    (tmp_path / "verbs.v2.csv").write_text("bad,good,group\nb,a\nb,c,Nouns\nb,d,nouns \n")
    found = [(pair.good, pair.group) for pair in read_pairs(tmp_path / "verbs.v2.csv")]
    assert found == [("a", "verbs.v2"), ("c", "Nouns"), ("d", "Nouns")]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("good,bad\na,b\n\nYes, he is.,Yes he are.\n", ":4: has 3 cells"),
        ('good,bad\n"a\nb",c\nd,\n', ":4: has no bad sentence"),
        ('good,bad\n"a" b,c\n', ":2: its quotes"),
        ("good,bad,Good\na,b,c\n", ":1: has two columns"),
        ("right,wrong\na,b\n", ":1: names no columns"),
        ("good,bad\n", ": holds no pairs"),
        ('{"good": "a", "bad": "b"}\n{"good": "a", "bad"\n', ":2: is not JSON"),
        ('{"good": "a", "bad": "b"}\n["a", "b"]\n', ":2: is no JSON object"),
        ('{"good": ["a"], "bad": "b"}\n', ":1: `good` is"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, fault):
    (tmp_path / "pairs").write_text(text)
    with pytest.raises(InputError, match=f"pairs{fault}"):
        list(read_pairs(tmp_path / "pairs"))
