"""Reading graphs over marked text from JSON Lines: a text, its nodes' spans, and edges."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from orthoray.corpus.sentence import MAX_WORDS, Edge, Location, Sentence
from orthoray.corpus.written_text import Span
from orthoray.support.errors import InputError
from orthoray.support.text import BadLineError, naming_lines, read_lines

_EXAMPLE = '{"text": "Ann met Bo.", "nodes": [[0, 3], [8, 10]], "edges": [[0, 1, "met"]]}'
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def read_graphs(path: Path, with_edges: bool = True) -> list[Sentence]:
    """Return every graph of a file, or raise InputError with file, line and cause.

    Without `with_edges`, only the texts and the nodes are read.
    """
    graphs: list[Sentence] = []
    with naming_lines(path):
        for number, line in enumerate(read_lines(path), 1):
            if text := line.strip().strip("\x1a"):
                graphs.append(_graph(text, with_edges, Location(path, len(graphs), number)))
    if not graphs:
        raise InputError(f"{path}: holds no graphs; expected lines such as {_EXAMPLE}")
    return graphs


def _graph(line: str, with_edges: bool, location: Location) -> Sentence:
    fields = _fields(line, with_edges, location.line)
    text = fields["text"]
    nodes = fields["nodes"]
    if not nodes:
        raise BadLineError(location.line, "the graph is empty; give it nodes, or remove the line")
    if len(nodes) > MAX_WORDS:
        raise BadLineError(location.line, f"a graph may have {MAX_WORDS} nodes at most; split it")
    text, spans = _composed(text, [_span(node, text, location.line) for node in nodes])
    for span in spans:
        _check_not_shifted(span, text, location.line)
    return Sentence(
        tuple(text[start:end] for start, end in spans),
        id="" if fields.get("id") is None else str(fields["id"]),
        text=text,
        spans=tuple(spans),
        edges=tuple(_edge(edge, len(spans), location.line) for edge in fields["edges"]),
        location=location,
    )


def _fields(line: str, with_edges: bool, number: int) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise BadLineError(number, f"expected a whole JSON object on each line, as in {_EXAMPLE}")
    if not with_edges:
        fields["edges"] = []
    for key, kind in (("text", str), ("nodes", list), ("edges", list)):
        if not isinstance(fields.get(key), kind):
            wanted = "a string" if kind is str else "a list"
            raise BadLineError(number, f'expected {wanted} under "{key}", as in {_EXAMPLE}')
    if _HALF_A_CHARACTER.search(fields["text"]):
        raise BadLineError(number, "the text holds half of a surrogate pair; mend or remove it")
    return fields


def _span(node: Any, text: str, line: int) -> Span:
    if not (isinstance(node, list) and len(node) == 2 and all(map(_is_whole, node))):
        raise BadLineError(line, f"the node {_shown(node)} is no span; write it as [start, end]")
    start, end = map(int, node)
    if not 0 <= start < end <= len(text):
        raise BadLineError(
            line,
            f"the node {_shown(node)} is no span within its text, which has {len(text)} "
            "characters; count them from 0, and exclude the end",
        )
    return start, end


def _composed(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    """Return the text with its accents composed (NFC), and the spans in that text.

    An editor may have decomposed the accents after the spans were counted. The spans then fit the
    composed text's words better than those of the text as it is saved.
    """
    composed = unicodedata.normalize("NFC", text)
    if composed == text:
        return text, spans

    def moved(index: int) -> int:
        return len(unicodedata.normalize("NFC", text[:index]))

    def misfits(candidate: list[Span]) -> int:
        return sum(
            end > len(composed) or sum(_edge_faults((start, end), composed))
            for start, end in candidate
        )

    return composed, min([(moved(start), moved(end)) for start, end in spans], spans, key=misfits)


def _edge_faults(span: Span, text: str) -> tuple[bool, bool]:
    """Return whether a span starts or ends with a space, and whether it does so inside a word."""
    start, end = span
    cuts_a_word = any(0 < i < len(text) and text[i - 1 : i + 1].isalpha() for i in span)
    return text[start:end] != text[start:end].strip(), cuts_a_word


def _check_not_shifted(span: Span, text: str, line: int) -> None:
    """Refuse a span of spaces, or one that takes in a space and leaves out part of its word."""
    form = text[slice(*span)]
    if not form.strip() or all(_edge_faults(span, text)):
        raise BadLineError(
            line,
            f"the node {list(span)} is {form[:30]!r}, which seems to be shifted; count characters "
            "from 0, not bytes or UTF-16 units, and exclude the end",
        )


def _edge(edge: Any, nodes: int, line: int) -> Edge:
    has_ends = isinstance(edge, list) and len(edge) in (2, 3) and all(map(_is_whole, edge[:2]))
    if not has_ends or isinstance(edge[-1], list | dict):
        form = '[parent, child] or [parent, child, "label"]'
        raise BadLineError(line, f"the edge {_shown(edge)} is not of the form {form}; mend it")
    parent, child = map(int, edge[:2])
    if not (0 <= parent < nodes and 0 <= child < nodes):
        raise BadLineError(
            line, f"the edge {_shown(edge)} leads to no node; number the nodes 0 to {nodes - 1}"
        )
    label = edge[2] if len(edge) == 3 else None
    return Edge(parent, child, None if label in (None, "") else str(label))


def _is_whole(value: object) -> bool:
    """Return whether a value is a whole number. A data frame may have saved 3 as 3.0."""
    return type(value) is int or (type(value) is float and value.is_integer())


def _shown(value: object) -> str:
    return f"{json.dumps(value):.60}"
