"""The disk cache of word vectors.

An entry holds one list of sentences under one model:

    embeddings/<model>/model.json                   the model's name and shape
    embeddings/<model>/<words>/entry.json           pieces per sentence
    embeddings/<model>/<words>/layer-17/0003.safetensors

It holds every sentence that the model can take, so that `max_pieces` is no part of its name. A
shard is a run of sentences in order of length, which leaves extraction almost no padding.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from xxhash import xxh3_128

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.source import SplitVectors, Vectors
from orthoray.support.arrays import spans
from orthoray.support.documents import json_text, read_json
from orthoray.support.errors import RunError
from orthoray.support.files import digest
from orthoray.support.ownership import by_name, guarded_cache

if TYPE_CHECKING:
    from orthoray.embeddings.model import CachedModel

FORMAT = 1
"""The format of the cache's files. It is part of no name, so raising it renames nothing."""
_KEY_VERSION = 1
"""Part of every entry's key, and so of every trial's name. Changing it orphans all of them."""
SHARD_WORDS = 4096
_COUNTS = dict.fromkeys(("pieces", "erased", "unknown"), list[int])


class DamagedCacheError(RunError):
    """Some shards failed their checksums. They have been removed, and can be extracted again."""


class Entry(SplitVectors):
    """The vectors of a list of sentences."""

    def __init__(self, model: "CachedModel", sentences: Sequence[Sequence[str]]) -> None:
        self.model = model
        self._sentences = sentences
        self._words = np.array([len(words) for words in sentences])
        self.key = digest([_KEY_VERSION, sentences])
        self.folder = model.folder / self.key
        stored = read_json(self.folder / "entry.json", FORMAT, _COUNTS)
        if stored is None or len(stored["pieces"]) != len(sentences):
            aligned = model.aligner.align(sentences)
            stored = {
                name: [getattr(own, name) for own in aligned] for name in ("erased", "unknown")
            }
            stored["pieces"] = [len(own.ids) for own in aligned]
        self._counts = {name: stored[name] for name in _COUNTS}
        self.pieces, self.erased, self.unknown = map(np.array, self._counts.values())

    def save(self) -> None:
        """Write the entry's description, whose date then tells when the entry was last used."""
        description = json_text({"format": FORMAT, **self._counts})
        guarded_cache().check_folder(self.folder)
        self.model.save()
        guarded_cache().write(self.folder / "entry.json", description, by_name)

    @cached_property
    def shards(self) -> list[NDArray[np.int64]]:
        """The numbers of the sentences in each shard."""
        order = np.argsort(self.pieces, kind="stable")
        order = order[self.pieces[order] <= self.model.shape.max_pieces]
        shard_of = (np.cumsum(self._words[order]) - 1) // SHARD_WORDS
        return [order[shard_of == shard] for shard in np.unique(shard_of)]

    def shard_words(self, shard: int) -> int:
        return int(self._words[self.shards[shard]].sum())

    def shard_pieces(self, shard: int) -> list[Pieces]:
        return self.model.aligner.align([self._sentences[i] for i in self.shards[shard]])

    def missing(self, layers: Sequence[int]) -> dict[int, list[int]]:
        """Return the layers that are absent or damaged, per shard."""
        gaps = {
            shard: [layer for layer in layers if self._stored_type(layer, shard) is None]
            for shard in range(len(self.shards))
        }
        return {shard: absent for shard, absent in gaps.items() if absent}

    def to_extract(self, layers: Sequence[int]) -> list["Shard"]:
        return [Shard(self, number, absent) for number, absent in self.missing(layers).items()]

    def write(self, layer: int, shard: int, vectors: Vectors) -> None:
        content = save({"vectors": vectors}, self._metadata(layer, shard, vectors))
        guarded_cache().write(self._path(layer, shard), content, by_name)

    def is_half(self, layer: int) -> bool:
        return all(self._stored_type(layer, s) != "F32" for s in range(len(self.shards)))

    def read(self, layer: int, kept: NDArray[np.bool_]) -> Vectors:
        return self.join(self._stored(layer), kept)

    def _stored(self, layer: int) -> Iterator[Vectors]:
        """Yield the shards one at a time, so that a layer is not in memory twice."""
        shards = (self._load(layer, shard) for shard in range(len(self.shards)))
        for stored in shards:
            if stored is None:
                deque(shards, 0)  # Removes the other damaged ones too.
                raise DamagedCacheError(f"{self._path(layer, 0).parent} held damaged vectors")
            yield stored

    def join(self, shards: Iterable[Vectors], kept: NDArray[np.bool_]) -> Vectors:
        """Return the kept sentences' words out of all shards, in the order of the sentences."""
        words = self._words * kept
        starts, vectors = np.cumsum(words) - words, np.empty(0, np.half)
        for numbers, stored in zip(self.shards, shards, strict=True):
            if vectors.ndim == 1:
                vectors = np.zeros((words.sum(), stored.shape[1]), stored.dtype)
            vectors = vectors.astype(np.result_type(vectors, stored), copy=False)
            lengths = self._words[numbers]
            rows, wanted = spans(starts[numbers], lengths), np.repeat(kept[numbers], lengths)
            vectors[rows[wanted]] = stored if wanted.all() else stored[wanted]
        return vectors

    def _load(self, layer: int, shard: int) -> Vectors | None:
        """Return a shard's vectors; or None, after removing it, if they fail their checksum."""
        with (
            suppress(OSError, SafetensorError),
            safe_open(self._path(layer, shard), "numpy") as file,
        ):
            vectors: Vectors = file.get_tensor("vectors")
            if file.metadata() in (None, self._metadata(layer, shard, vectors)):
                return vectors
        guarded_cache().check(self._path(layer, shard), by_name)
        guarded_cache().remove(self._path(layer, shard), by_name)
        return None

    def _metadata(self, layer: int, shard: int, vectors: Vectors) -> dict[str, str]:
        """Return a checksum of the shard's place and content. A stored shard may lack one."""
        checksum = xxh3_128(f"{self.model.key} {self.key} {layer} {shard}".encode())
        checksum.update(np.ascontiguousarray(vectors).data)
        return {"checksum": checksum.hexdigest()}

    def _path(self, layer: int, shard: int) -> Path:
        return self.folder / f"layer-{layer:02}" / f"{shard:04}.safetensors"

    def _stored_type(self, layer: int, shard: int) -> str | None:
        try:  # Opening compares the header with the file's length, so a cut file is noticed.
            with safe_open(self._path(layer, shard), "numpy") as stored:
                vectors = stored.get_slice("vectors")
                shape = [self.shard_words(shard), self.model.shape.width_of(layer)]
                whole = vectors.get_shape() == shape and vectors.get_dtype() in ("F16", "F32")
                return str(vectors.get_dtype()) if whole else None
        except (OSError, SafetensorError):
            return None


@dataclass(frozen=True)
class Shard:
    """Sentences of an entry whose vectors are still to be extracted, for these layers."""

    entry: Entry
    number: int
    layers: list[int]

    @property
    def bytes(self) -> int:
        values = self.entry.shard_words(self.number) * self.entry.model.shape.width
        return 2 * values * len(self.layers)

    @property
    def flops(self) -> float:
        """The work of extraction. A block has about 12 width² weights, at two operations each."""
        pieces = int(self.entry.pieces[self.entry.shards[self.number]].sum())
        return pieces * 24.0 * self.entry.model.shape.width**2 * (max(self.layers) + 0.1)
