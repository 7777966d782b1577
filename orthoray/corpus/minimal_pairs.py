"""Reading minimal pairs: BLiMP's JSON Lines, or JSON Lines, CSV or TSV with `good` and `bad`."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from orthoray.support.errors import InputError
from orthoray.support.text import read_lines

ROLES = "word", "head", "distractor"
_FIELDS = "good", "bad", "group", *ROLES
_BLIMP_NAMES = {"sentence_good": "good", "sentence_bad": "bad", "uid": "group"}
_SEPARATORS = "\t,;|"
_MOST_LINES_ABOVE_HEADER = 20
_EXTENSIONS = re.compile(r"(\.(jsonl?|ndjson|csv|tsv|tab|txt))?(\.(gz|bz2|xz|zip))?$", re.I)
_WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods", ".numbers"

_Record = tuple[int, Mapping[str, object]]
"""A line's number, and its values by their names."""


@dataclass(frozen=True, slots=True)
class MinimalPair:
    """An acceptable sentence, and an unacceptable one that differs little from it."""

    good: str
    bad: str
    group: str
    item: int
    """Its number among the pairs of its file, from 0."""
    location: str
    """Its file and line, for an error."""
    word: str = ""
    head: str = ""
    distractor: str = ""
    """A word of the good sentence, its true head and a false one: each as text or by number."""


def read_pairs(path: Path) -> Iterator[MinimalPair]:
    """Yield a file's pairs one at a time.

    Those without a group take the file's name as theirs. Groups whose names differ only in letter
    case are one, under the first spelling.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: is a workbook; save the sheet as CSV in UTF-8")
    lines = read_lines(path)
    opening = list(islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
    everything = chain(opening, lines)
    if re.match(r'\s*(\[\s*)?\{\s*["\']', "".join(opening)):
        records = _json_records(everything, path)
    else:
        records = _table_records(everything, path, *_header(opening, path))
    group = _EXTENSIONS.sub("", path.name, count=1)
    spellings: dict[str, str] = {}
    item = -1
    for item, (line, record) in enumerate(records):
        pair = pair_from(record, group, item, f"{path}:{line}")
        yield replace(pair, group=spellings.setdefault(pair.group.casefold(), pair.group))
    if item < 0:
        raise InputError(f"{path}: holds no pairs; put one on each line below the header")


def pair_from(record: Mapping[str, object], group: str, item: int, location: str) -> MinimalPair:
    """Return the pair that a record describes, or raise InputError that names its location."""
    values: dict[str, str] = {}
    # Where a record has both `group` and BLiMP's `UID`, the former counts.
    for key in sorted(record, key=lambda key: _plain(key) in _FIELDS):
        name = _field_name(key)
        if name in _FIELDS and (text := _text(record[key], name, location)):
            values[name] = text
    for name in ("good", "bad"):
        if name not in values:
            raise InputError(
                f"{location}: has no {name} sentence; give `good` and `bad`, or remove the line"
            )
    return MinimalPair(item=item, location=location, **{"group": group} | values)


def _plain(key: object) -> str:
    return "_".join(str(key).casefold().split())


def _field_name(key: object) -> str:
    return _BLIMP_NAMES.get(_plain(key), _plain(key))


def _text(value: object, name: str, location: str) -> str:
    if isinstance(value, str):
        if re.search("[\ud800-\udfff]", value):
            raise InputError(f"{location}: `{name}` holds half of a character; write it whole")
        # Pasted text brings no-break spaces, which cannot be seen and would cost a model many nats.
        return unicodedata.normalize("NFC", value).replace("\xa0", " ").strip()
    if value is None or value != value:  # pandas has NaN for an empty cell.
        return ""
    if name in ("good", "bad") or not isinstance(value, int | float):
        raise InputError(f"{location}: `{name}` is {value!r:.60}, which is no text; write a string")
    return str(value).removesuffix(".0")


def _json_records(lines: Iterable[str], path: Path) -> Iterator[_Record]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise InputError(
                f"{path}:{number}: is not JSON ({cause}); write one whole object on each line"
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{path}:{number}: is no JSON object; write one pair on each line")
        yield number, record


def _header(opening: list[str], path: Path) -> tuple[int, str]:
    """Return the header's line number and the separator. A title may stand above the header."""
    for number, line in enumerate(opening, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            names = [name for name in map(_plain, cells) if _field_name(name) in _FIELDS]
            if not {"good", "bad"} <= set(map(_field_name, names)):
                continue
            for name in (name for name in names if names.count(name) > 1):
                raise InputError(f"{path}:{number}: has two columns `{name}`; rename one")
            return number, separator
    raise InputError(
        f"{path}:1: names no columns `good` and `bad`; add a header with these, or write JSON "
        'Lines such as {"good": "The cats sleep.", "bad": "The cats sleeps."}'
    )


def _table_records(
    lines: Iterable[str], path: Path, header_line: int, separator: str
) -> Iterator[_Record]:
    below_title = islice(lines, header_line - 1, None)
    if separator == "\t":
        rows = _tab_rows(below_title, header_line)
    else:
        rows = _quoted_rows(below_title, header_line, separator, path)
    _, header = next(rows)
    while not header[-1].strip():
        header.pop()
    for number, cells in rows:
        is_header_again = list(map(_plain, cells[: len(header)])) == list(map(_plain, header))
        if is_header_again or not "".join(cells).strip():
            continue
        if "".join(cells[len(header) :]).strip():
            raise InputError(
                f"{path}:{number}: has {len(cells)} cells under {len(header)} columns; put a "
                f"sentence that holds {separator!r} in double quotes"
            )
        yield number, dict(zip(header, cells, strict=False))


def _quoted_rows(
    lines: Iterable[str], first_line: int, separator: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}:{number}: its quotes are broken ({error}); put the whole cell in double "
            "quotes, and double those inside it"
        ) from None


def _tab_rows(lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield rows whose cells are quoted as a spreadsheet quotes them, or not quoted at all."""
    for number, line in enumerate(lines, first_line):
        cells = line.split("\t")
        yield number, [_unquoted(cell) for cell in cells]


def _unquoted(cell: str) -> str:
    is_quoted = re.fullmatch(r'"(?:[^"]|"")*"', cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell
