"""The disk cache of the built-in structures' gold targets: gold/<key>.safetensors.

A key is a digest of all that the targets follow from: the sentences, the structures' source code,
`lexical_pairs` and the wordnets. A user's structure may read anything, so it is never cached, and
labels take no time.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import words_and_tree
from orthoray.readouts.targets import TargetKind
from orthoray.storage.gold_cache import gold_bytes, holds_gold, read_gold
from orthoray.structures import wordnet
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.registry import BUILT_IN
from orthoray.structures.structure import Structure
from orthoray.support.errors import InputError
from orthoray.support.files import cache_root, digest, file_digest
from orthoray.support.ownership import by_name, guarded_cache

Gold = dict[str, NDArray[np.float32]]
"""One kind of a structure's targets, packed into one array for each split."""


class GoldCache:
    """The cached targets of one treebank's sentences."""

    def __init__(
        self,
        splits: Mapping[str, Sequence[Sentence]],
        lexical_pairs: str,
        open_wordnet: OpenWordnet | None = None,
    ) -> None:
        self._splits = splits
        self._lexical_pairs = lexical_pairs
        self._open_wordnet = open_wordnet
        self.sentences = digest([list(map(words_and_tree, split)) for split in splits.values()])
        """A digest of the words and their dependency trees."""

    def path(self, structure: Structure, kind: TargetKind) -> Path | None:
        """Return the file of these targets, or None if they are not cached."""
        if structure not in BUILT_IN or kind == "labels":
            return None
        needed = [self._digest_of(need) for need in structure.needs if need != "heads"]
        key = [_source_digest(), self.sentences, structure.name, kind, needed]
        return cache_root() / "gold" / f"{digest(key)}.safetensors"

    def _digest_of(self, need: str) -> str:
        if need == "wordnet":
            other = self._open_wordnet and self._open_wordnet.digest
            return digest([self._lexical_pairs, wordnet.content_digest(), other])
        return digest([getattr(s, need) for split in self._splits.values() for s in split])

    def read(self, path: Path) -> Gold | None:
        """Return the stored targets, or None if they are absent or damaged."""
        if (gold := read_gold(path, self._splits)) is not None:
            with suppress(OSError):
                guarded_cache().touch(path, by_name)  # Its date tells when it was last used.
        return gold

    @staticmethod
    def store(path: Path, gold: Gold) -> None:
        with suppress(OSError, InputError):  # A job loses only time without it.
            guarded_cache().write(path, gold_bytes(gold), by_name)


@cache
def _source_digest() -> str:
    return digest([file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))])


def _stored_files() -> list[Path]:
    """Return orthoray's files under gold/, which may hold a user's too."""
    named_alike = cache_root().glob(f"gold/{'[0-9a-f]' * 16}.safetensors")
    return [path for path in named_alike if guarded_cache().owns(path, holds_gold)]


def stored_bytes() -> int:
    return sum(path.stat().st_size for path in _stored_files())


def prune(idle_days: float) -> None:
    """Remove the targets that no job has used for so long. A running job holds its in memory."""
    for path in _stored_files():
        if time.time() - path.stat().st_mtime >= idle_days * 86_400:
            guarded_cache().remove(path, holds_gold)
