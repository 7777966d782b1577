"""Files of graphs over marked text."""

import gzip
import json
import unicodedata

import pytest

from orthoray import InputError
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.held_out import are_among, texts_of
from orthoray.corpus.treebank import load_treebank

GRAPH = {
    "id": "1",
    "text": "Åsa is Bo's mother. Bo is Cy's father.",
    "nodes": [[0, 3], [20, 22], [26, 28]],
    "edges": [[0, 1, "mother"], [1, 2]],
}
DECOMPOSED = unicodedata.normalize("NFD", GRAPH["text"])


def line(**changes):
    return json.dumps(GRAPH | changes, ensure_ascii=False) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.jsonl", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sentences(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (line(), "a.jsonl"),
        (line(text=DECOMPOSED), "a.jsonl"),
        (line(text=DECOMPOSED, nodes=[[0, 4], [21, 23], [27, 29]]), "a.jsonl"),
        (f"\n  {line()}\n\n".replace("\n", "\r\n").encode("utf-8-sig"), "a.JSONL"),
        (json.dumps(GRAPH).encode("utf-16"), "a.ndjson"),
        (gzip.compress(line().encode()), "a.jsonl.gz"),
        (line(id=1, source="mine", edges=[[0.0, 1.0, "mother"], [1, 2, None]]), "a.jsonl"),
    ],
    ids=range(7),
)
def test_files_as_people_save_them(read, content, name):
    [graph] = read(content, name)
    assert (graph.id, graph.forms) == ("1", ("Åsa", "Bo", "Cy"))
    assert graph.edges == ((0, 1, "mother"), (1, 2, None))
    assert graph.written() == (GRAPH["text"], ((0, 3), (20, 22), (26, 28)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (line(nodes=[[0, 3], [20, 22], [26, 99]]), r"the node \[26, 99\] is no span within"),
        (line(nodes=[[-3, -1], [20, 22], [26, 28]]), "is no span within"),
        (line(nodes=[[3, 3], [20, 22], [26, 28]]), "is no span within"),
        (line(nodes=[[3, 4], [20, 22], [26, 28]]), "is ' ', which seems to be shifted"),
        (line(text=" " + GRAPH["text"]), "is ' Ås', which seems to be shifted"),
        (line(nodes=["Åsa", "Bo", "Cy"]), r"write it as \[start, end\]"),
        (line(edges=[[0, 3]]), r"the edge \[0, 3\] leads to no node"),
        (line(edges=[[-1, 0]]), "leads to no node"),
        (line(edges=[[0, "mother", 1]]), "is not of the form"),
        (line(edges=[[0.5, 1]]), "is not of the form"),
        (line(nodes=[], edges=[]), "the graph is empty"),
        (line(edges=None), 'expected a list under "edges"'),
        (line()[:-9], "expected a whole JSON object"),
        (json.dumps(GRAPH, indent=1), "expected a whole JSON object"),
    ],
    ids=range(14),
)
def test_a_fault_is_named_by_file_and_line(read, content, message):
    with pytest.raises(InputError, match=rf"a\.jsonl:3: .*{message}"):
        read(line() + "\n" + content)


def test_a_text_to_be_parsed_needs_no_edges(read):
    assert read(line(edges=None), only_text=True)[0].forms == ("Åsa", "Bo", "Cy")


def test_graphs_are_told_apart_by_their_texts_and_not_by_their_nodes(read, tmp_path):
    texts = [f"{GRAPH['text']} Story {number}." for number in range(20)]
    other_nodes = [[0, 3], [7, 9], [26, 28]]
    graphs = read("".join(line(text=text) + line(text=text, nodes=other_nodes) for text in texts))
    assert len({graph.identity for graph in graphs}) == 40
    splits = load_treebank(str(tmp_path / "a.jsonl")).splits
    assert [len(split) for split in splits.values()] == [32, 4, 4]
    assert not are_among(splits["test"], texts_of(splits["train"])).any()
    assert are_among(graphs[:3], texts_of(graphs[:1])).tolist() == [True, True, False]
