"""The minimal pairs that a user gives `judge`: files, or pairs in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from orthoray.corpus.minimal_pairs import MinimalPair, pair_from, read_pairs
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath

Pairs: TypeAlias = (
    AnyPath | Iterable[AnyPath] | Iterable[Sequence[str] | Mapping[str, object]] | pd.DataFrame
)


class PairInputs:
    """Gives the pairs anew each time it is iterated over, so that no file is held in memory."""

    def __init__(self, pairs: Pairs) -> None:
        if isinstance(pairs, pd.DataFrame):
            pairs = pairs.to_dict("records")
        given = [pairs] if isinstance(pairs, str | os.PathLike | Mapping) else list(pairs)
        if not given:
            raise InputError("pairs: is empty; give files, or (good, bad) sentences")
        self.files: list[str] = []
        self._in_memory: list[MinimalPair] = []
        paths = [os.fspath(item) for item in given if isinstance(item, str | os.PathLike)]
        if len(paths) == len(given):
            by_target = {Path(path).expanduser().resolve(): path for path in paths}
            self.files = list(by_target.values())
        else:
            self._in_memory = [_given_pair(item, number) for number, item in enumerate(given)]

    def __iter__(self) -> Iterator[tuple[str, MinimalPair]]:
        """Yield each pair with the name of its file, which is empty for a pair in memory."""
        for file in self.files:
            yield from ((file, pair) for pair in read_pairs(Path(file)))
        yield from (("", pair) for pair in self._in_memory)

    @property
    def name(self) -> str:
        """What a message calls the pairs."""
        return self.files[0] if len(self.files) == 1 else "pairs"


def _given_pair(item: object, number: int) -> MinimalPair:
    location = f"pairs, item {number}"
    if isinstance(item, Sequence) and not isinstance(item, str) and len(item) in (2, 3):
        item = dict(zip(("good", "bad", "group"), item, strict=False))
    if not isinstance(item, Mapping):
        raise InputError(f"{location}: is no pair; give (good, bad), or a mapping with these keys")
    return pair_from(item, "pairs", number, location)
