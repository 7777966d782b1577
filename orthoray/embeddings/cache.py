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
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from xxhash import xxh3_128

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.earlier_pieces import were_cut_alike
from orthoray.embeddings.source import SplitVectors, Vectors
from orthoray.embeddings.unknown import UnknownWords
from orthoray.support.arrays import spans
from orthoray.support.documents import json_text, read_json
from orthoray.support.errors import RunError
from orthoray.support.files import digest
from orthoray.support.ownership import by_name, guarded_cache

if TYPE_CHECKING:
    from orthoray.embeddings.model import CachedModel

FORMAT = 2
"""The format of the cache's files. It is part of no name, so raising it renames nothing.

From format 2 on, the pieces of an entry are those of the checkpoint's own tokenizer file.
"""
_PLAIN_KEY, _RECUT_KEY = 1, 2
"""Part of an entry's key, and so of its trials' names. `earlier_pieces` decides which."""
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
        stored = self._stored_description()
        self._stored_key = stored[0] if stored else None
        description = stored[1] if stored else self._new_description()
        self._description = {name: description[name] for name in (*_COUNTS, "unknown_examples")}
        self.pieces, self.erased, self.unknown = (np.array(description[name]) for name in _COUNTS)
        self.unknown_examples = description["unknown_examples"]

    def _stored_description(self) -> tuple[str, Any] | None:
        """Return the key and the description of the entry, if one was stored in this format."""
        for version in (_PLAIN_KEY, _RECUT_KEY):
            key = digest([version, self._sentences])
            stored = read_json(self.model.folder / key / "entry.json", FORMAT, _COUNTS) or {}
            if "unknown_examples" in stored and len(stored["pieces"]) == len(self._sentences):
                return key, stored
        return None

    def _new_description(self) -> dict[str, Any]:
        aligned = self.model.aligner.align(self._sentences)
        return {
            "pieces": [len(pieces.ids) for pieces in aligned],
            "erased": [pieces.erased for pieces in aligned],
            "unknown": [len(pieces.unknown) for pieces in aligned],
            "unknown_examples": UnknownWords.among(self._sentences, aligned).examples,
        }

    @cached_property
    def key(self) -> str:  # type: ignore[override]
        if self._stored_key is not None:
            return self._stored_key
        model, sentences = self.model, self._sentences
        pieces, language = model.aligner.align(sentences), model.options.language
        alike = were_cut_alike(model.checkpoint, language, sentences, pieces)
        return digest([_PLAIN_KEY if alike else _RECUT_KEY, sentences])

    @property
    def folder(self) -> Path:
        return self.model.folder / self.key

    def save(self) -> None:
        """Write the entry's description, whose date then tells when the entry was last used."""
        description = json_text({"format": FORMAT, **self._description})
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
        self.model.checkpoint.check_unchanged()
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
            # Only single precision was ever stored with infinities, from a model that overflowed.
            is_finite = vectors.dtype == np.half or np.isfinite(vectors).all()
            if is_finite and file.metadata() in (None, self._metadata(layer, shard, vectors)):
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
