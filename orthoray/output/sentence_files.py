"""Scores by sentence in a safetensors file. Their names and tallies are in its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from orthoray.evaluation.sentence_scores import SentenceScores, Tally

BySplit = Mapping[str, SentenceScores]
"""Under a split's name; for a probe that was trained on several treebanks, under `part_name`."""


def part_name(split: str, place: int) -> str:
    return f"{split}.{place}" if place else split


def encode(parts: BySplit) -> bytes:
    arrays = {
        f"{name}/{field}": np.ascontiguousarray(values)
        for name, own in parts.items()
        for field, values in (
            ("sums", own.sums),
            ("counts", own.counts),
            ("lengths", own.lengths.astype("u2")),
            ("tallied", own.tallied.astype(np.min_scalar_type(len(own.lengths)))),
        )
    }
    names = {name: [own.measures, own.tallies] for name, own in parts.items()}
    return save(arrays, {"parts": json.dumps(names)})


def read(path: Path) -> BySplit:
    with safe_open(path, "numpy") as file:
        tallied = {key: file.get_tensor(key) for key in file.keys() if key.endswith("/tallied")}  # noqa: SIM118
        return {
            name: SentenceScores(
                list(map(tuple, measures)),
                file.get_tensor(f"{name}/sums"),
                file.get_tensor(f"{name}/counts"),
                file.get_tensor(f"{name}/lengths").astype(np.int64),
                [Tally(*tally) for tally in tallies],
                tallied.get(f"{name}/tallied", np.zeros(0, np.uint8)),
            )
            for name, (measures, tallies) in json.loads(file.metadata()["parts"]).items()
        }
