"""The safetensors files of scores by sentence, which lie beside the JSON records of scores.

A file has several parts, such as one for each split. The names of a part's measures and tallies
are in the file's metadata.

format 1   correlations may be over sentences of 5 to 50 words, even where few sentences have those
format 2   in such a split, they are over sentences of every length
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orthoray.storage.documents import newer_format_error
from orthoray.support.files import file_digest

_FORMAT = 2
_ARRAYS = "sums", "counts", "lengths", "tallied"
_EARLY_CORRELATIONS = "spearman", "pearson", "kendall"
"""In format 1, the name of every correlation began with one of these."""


class SentenceTable(NamedTuple):
    """One part of a file. `evaluation.sentence_scores.SentenceScores` explains its fields."""

    measures: list[tuple[str, str]]
    sums: NDArray[Any]
    counts: NDArray[Any]
    lengths: NDArray[Any]
    tallies: list[Any]
    tallied: NDArray[Any]


def encode_tables(tables: Mapping[str, SentenceTable]) -> bytes:
    arrays = {
        f"{part}/{field}": np.ascontiguousarray(getattr(table, field))
        for part, table in tables.items()
        for field in _ARRAYS
    }
    names = {part: [table.measures, table.tallies] for part, table in tables.items()}
    # Several keys of metadata would be written in a random order.
    return save(arrays, {"header": json.dumps({"format": _FORMAT, "parts": names})})


def read_tables(path: Path) -> dict[str, SentenceTable]:
    """Return the parts of a file that is known to be whole, in today's form."""
    stored_format, tables = _read_as_stored(path)
    if stored_format == 1:
        return {part: _without_remnants(table) for part, table in tables.items()}
    return tables


def read_if_whole(record: Path) -> dict[str, SentenceTable]:
    """Return the parts of the file beside a JSON record, or none if either file is damaged."""
    path = record.with_suffix(".safetensors")
    if not record.is_file() or not path.is_file():
        return {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads(record.read_bytes())["sentences"] == file_digest(path):
            return read_tables(path)
    return {}


def stored_remnants(path: Path) -> dict[str, list[tuple[str, str]]]:
    """Return, for each part that has any, the correlations that `read_tables` leaves out."""
    with suppress(OSError, SafetensorError, ValueError, LookupError, TypeError):
        if path.is_file():
            stored_format, tables = _read_as_stored(path)
            found = {part: _remnants(table) for part, table in tables.items()}
            return {part: found[part] for part in found if found[part] and stored_format == 1}
    return {}


def early_part_name(split: str, treebank_index: int) -> str:
    """Return the name that format 1 gave the scores on one of a probe's treebanks."""
    return f"{split}.{treebank_index}" if treebank_index else split


def _read_as_stored(path: Path) -> tuple[int, dict[str, SentenceTable]]:
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if "header" in metadata:
        header = json.loads(metadata["header"])
    else:
        header = {"format": 1, "parts": json.loads(metadata["parts"])}
    if header["format"] > _FORMAT:
        raise newer_format_error(path, header["format"], _FORMAT)
    tables = {
        part: SentenceTable(
            measures=[(objective, metric) for objective, metric in measures],
            sums=arrays[f"{part}/sums"],
            counts=arrays[f"{part}/counts"],
            lengths=arrays[f"{part}/lengths"],
            tallies=tallies,
            # The first files had tallies without their sentences.
            tallied=arrays.get(f"{part}/tallied", np.zeros(0, np.uint8)),
        )
        for part, (measures, tallies) in header["parts"].items()
    }
    return header["format"], tables


def _remnants(table: SentenceTable) -> list[tuple[str, str]]:
    """Return the correlations that were taken over 5 to 50 words, though few sentences have those.

    They describe a small and unusual part of the split, and would mislead.
    """
    is_usual = (table.lengths >= 5) & (table.lengths <= 50)
    usual = np.count_nonzero(is_usual)
    if 2 * usual > len(table.lengths) or usual >= np.count_nonzero(table.lengths >= 3):
        return []
    return [
        (objective, metric)
        for (objective, metric), counts in zip(table.measures, table.counts, strict=True)
        if metric.startswith(_EARLY_CORRELATIONS) and counts.any() and not counts[~is_usual].any()
    ]


def _without_remnants(table: SentenceTable) -> SentenceTable:
    remnants = _remnants(table)
    if not remnants:
        return table
    stays = np.array([measure not in remnants for measure in table.measures])[:, None]
    return table._replace(sums=table.sums * stays, counts=table.counts * stays)
