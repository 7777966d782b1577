"""The disk cache of the built-in structures' gold targets: gold/<key>.safetensors.

A key is a digest of all that the targets follow from: the sentences, the structures' source code,
`lexical_pairs` and the wordnets. A user's structure may read anything, so it is never cached, and
labels take no time.
"""

import hashlib
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orthoray import structures
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import words_and_tree
from orthoray.structures import lexical, registry, wordnet
from orthoray.structures.objective import LABEL, readout_of
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.support.errors import InputError
from orthoray.support.files import cache_root, digest, file_digest
from orthoray.support.ownership import Recogniser, by_name, first_bytes, guarded_cache

FORMAT = 1
_HEADER = re.compile(rb'\{"__metadata__":\{(("format":"1"|"digest":"[0-9a-f]{16}"),?){2}\}')

Gold = dict[str, NDArray[np.float32]]
"""One objective's packed targets, per split."""


def digest_arrays(arrays: Iterable[NDArray[Any]]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.data)
    return total.hexdigest()[:16]


class GoldCache:
    def __init__(
        self,
        splits: Mapping[str, Sequence[Sentence]],
        lexical_pairs: str,
        own: OpenWordnet | None = None,
    ) -> None:
        self._splits, self._lexical_pairs = list(splits), lexical_pairs
        self._own = own
        self._folder = cache_root() / "gold"
        self.sentences = digest([list(map(words_and_tree, split)) for split in splits.values()])
        """A digest of the words and trees."""

    def path(self, objective: str) -> Path | None:
        structure = registry.structure_of(objective)
        if structure not in structures.BUILT_IN or readout_of(objective) == LABEL:
            return None
        key = [FORMAT, _source_digest(), self.sentences, objective]
        if structure is lexical.STRUCTURE:
            key += [self._lexical_pairs, wordnet.content_digest(), self._own and self._own.digest]
        return self._folder / f"{digest(key)}.safetensors"

    def read(self, path: Path) -> Gold | None:
        """Return the stored targets, or None if they are absent or damaged."""
        try:
            with safe_open(path, "numpy") as stored:
                gold = {split: stored.get_tensor(split) for split in self._splits}
                digested = (stored.metadata() or {}).get("digest") == digest_arrays(gold.values())
                if not digested or any(values.dtype != "f4" for values in gold.values()):
                    return None
        except (OSError, SafetensorError, TypeError):
            return None
        with suppress(OSError):
            guarded_cache().touch(path, by_name)  # Its date tells when it was last used.
        return gold

    @staticmethod
    def write(path: Path, gold: Gold) -> None:
        content = save(gold, {"format": str(FORMAT), "digest": digest_arrays(gold.values())})
        with suppress(OSError, InputError):  # A job loses only time without it.
            guarded_cache().write(path, content, by_name)


@cache
def _source_digest() -> str:
    return digest([file_digest(p) for p in sorted(Path(structures.__file__).parent.glob("*.py"))])


def _holds_targets(path: Path) -> bool:
    return bool(_HEADER.match(first_bytes(path, 128), 8))


def _stored_files() -> dict[Path, Recogniser]:
    """Return orthoray's files under gold/, which may hold a user's too, and how each is known."""
    key = "[0-9a-f]" * 16
    kinds = {f"{key}.safetensors": _holds_targets, f"nltk-{key}.json": wordnet.is_search_path_memo}
    return {
        path: is_ours
        for pattern, is_ours in kinds.items()
        for path in cache_root().glob(f"gold/{pattern}")
        if guarded_cache().owns(path, is_ours)
    }


def stored_bytes() -> int:
    return sum(path.stat().st_size for path in _stored_files())


def prune(idle_days: float) -> None:
    """Remove the targets that no job has used for so long. A running job has its own in memory."""
    for path, is_ours in _stored_files().items():
        if time.time() - path.stat().st_mtime >= idle_days * 86_400:
            guarded_cache().remove(path, is_ours)
