"""The disk cache of word vectors.

An entry holds one list of sentences under one model:

    embeddings/<model>/model.json                   the model's name and shape
    embeddings/<model>/<words>/entry.json           pieces per sentence
    embeddings/<model>/<words>/layer-17/0003.safetensors

It holds every sentence that the model can take, so that `max_pieces` is no part of its name. A
shard is a run of sentences in order of length, which leaves extraction almost no padding.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.written_text import WrittenText
from orthoray.embeddings.alignment import Pieces, Words, model_text
from orthoray.embeddings.earlier_pieces import were_cut_alike
from orthoray.embeddings.folders import weight_files
from orthoray.embeddings.locations import model_folders
from orthoray.embeddings.piece_counts import PieceCounts
from orthoray.embeddings.source import ExtractingSource, Kept, Shard, SplitVectors, Vectors
from orthoray.storage.vector_cache import read_shard, shard_content, shard_type
from orthoray.support.arrays import spans
from orthoray.support.errors import RunError
from orthoray.support.files import digest
from orthoray.support.ownership import by_name, guarded_cache

if TYPE_CHECKING:
    import torch

_PLAIN_KEY = 1
_RECUT_KEY = 2
"""One of these is part of an entry's key, and so of its trials' names. See `earlier_pieces`."""
SHARD_WORDS = 4096


class DamagedCacheError(RunError):
    """Some shards failed their checksums. They now count as missing, and can be extracted again."""


@dataclass
class _Cutting:
    """What one tokenizer makes of one list of sentences."""

    counts: PieceCounts
    key: str | None
    """The key of the sentences' entries, once it is known."""


_cuttings: WeakValueDictionary[Hashable, _Cutting] = WeakValueDictionary()
"""Those of the open entries, which a model's sites, poolings and twin share."""


class Entry(SplitVectors):
    """The vectors of a list of sentences."""

    def __init__(self, model: ExtractingSource, sentences: Sequence[Words]) -> None:
        self.model = model
        self._sentences = sentences
        self._words = np.array([len(words) for words in sentences])
        self._folders = model_folders(model.key)
        self._damaged: set[Path] = set()
        """Shards in a read-only cache that failed their checksums, and cannot be removed."""
        options = model.options
        self._texts = [model_text(sentence, options.spacing) for sentence in sentences]
        self.plain_key = digest([_PLAIN_KEY, self._texts])
        shared_by = model.checkpoint, options.language, options.prefix, self.plain_key
        self._cutting = self._stored_cutting() or _cuttings.get(shared_by) or self._new_cutting()
        _cuttings[shared_by] = self._cutting
        counts = self._cutting.counts
        self.pieces = np.array(counts.pieces)
        self.erased = np.array(counts.erased)
        self.unknown = np.array(counts.unknown)
        self.straddled = np.array(counts.straddled)
        self.uncut = np.array(counts.uncut)
        self.unknown_examples = counts.unknown_examples

    def _keys(self) -> Iterator[str]:
        yield self.plain_key
        yield digest([_RECUT_KEY, self._texts])

    def _stored_cutting(self) -> _Cutting | None:
        for key in self._keys():
            for folder in self._folders:
                if counts := PieceCounts.read(folder / key / "entry.json", len(self._sentences)):
                    return _Cutting(counts, key)
        return None

    def _new_cutting(self) -> _Cutting:
        return _Cutting(PieceCounts.count(self.model.aligner, self._sentences), None)

    @property
    def key(self) -> str:  # type: ignore[override]
        if self._cutting.key is None:
            plain, recut = self._keys()
            self._cutting.key = recut if self._is_recut() else plain
        return self._cutting.key

    def _is_recut(self) -> bool:
        """Return whether the plain key may hold vectors of other pieces than today's."""
        model = self.model
        if model.options.prefix or any(isinstance(text, WrittenText) for text in self._texts):
            return False
        pieces = model.aligner.align(self._sentences)
        return not were_cut_alike(model.checkpoint, model.options.language, self._sentences, pieces)

    @property
    def folder(self) -> Path:
        return self.model.folder / self.key

    def save(self) -> None:
        """Write the entry's description, whose date then tells when the entry was last used."""
        guarded_cache().check_folder(self.folder)
        self.model.save()
        guarded_cache().write(self.folder / "entry.json", self._cutting.counts.text(), by_name)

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

    def to_extract(self, layers: Sequence[int]) -> list[Shard]:
        return [_MissingShard(self, number, gaps) for number, gaps in self.missing(layers).items()]

    def write(self, layer: int, shard: int, vectors: Vectors) -> None:
        self.model.checkpoint.check_unchanged()
        content = shard_content(vectors, self._address(layer, shard))
        guarded_cache().write(self._paths(layer, shard)[0], content, by_name)

    def is_half(self, layer: int) -> bool:
        return all(self._stored_type(layer, s) != "F32" for s in range(len(self.shards)))

    def read(self, layer: int, kept: Kept) -> Vectors:
        return self._join(self._stored(layer), kept)

    def compute(
        self, layers: Sequence[int], kept: Kept, device: "torch.device", use_cache: bool = False
    ) -> dict[int, Vectors]:
        """Run the model shard by shard, which gives the very bits that the cache would hold."""
        from orthoray.embeddings.extraction import Extractor, compact

        model = self.model
        # A model that was never checked against its tensors is run, and so checked, if it is here.
        is_trusted = model.is_ready or not weight_files(model.checkpoint.folders.weights)
        if use_cache and is_trusted and not self.missing(layers):
            with suppress(DamagedCacheError):
                return {layer: self.read(layer, kept) for layer in layers}
        model.download()
        extractor = Extractor(model.checkpoint.folders, device, model.options)
        shards: dict[int, list[Vectors]] = {layer: [] for layer in layers}
        for number in range(len(self.shards)):
            for layer, found in extractor.word_vectors(self.shard_pieces(number), layers).items():
                shards[layer].append(compact(found).cpu().numpy())
        model.checkpoint.check_unchanged()
        return {layer: self._join(shards.pop(layer), kept) for layer in list(shards)}

    def _stored(self, layer: int) -> Iterator[Vectors]:
        """Yield the shards one at a time, so that a layer is not in memory twice."""
        shards = (self._load(layer, shard) for shard in range(len(self.shards)))
        for stored in shards:
            if stored is None:
                deque(shards, 0)  # Removes the other damaged ones too.
                raise DamagedCacheError(f"{self._paths(layer, 0)[0].parent} held damaged vectors")
            yield stored

    def _join(self, shards: Iterable[Vectors], kept: Kept) -> Vectors:
        """Return the kept sentences' words out of all shards, in the order of the sentences."""
        words = self._words * kept
        starts = np.cumsum(words) - words
        vectors: Vectors = np.empty(0, np.half)
        for numbers, stored in zip(self.shards, shards, strict=True):
            if vectors.ndim == 1:
                vectors = np.zeros((words.sum(), stored.shape[1]), stored.dtype)
            vectors = vectors.astype(np.result_type(vectors, stored), copy=False)
            lengths = self._words[numbers]
            rows = spans(starts[numbers], lengths)
            wanted = np.repeat(kept[numbers], lengths)
            vectors[rows[wanted]] = stored if wanted.all() else stored[wanted]
        return vectors

    def _load(self, layer: int, shard: int) -> Vectors | None:
        """Return a shard's vectors. If they fail their checksum, drop the shard and return None."""
        writable, *borrowed = self._paths(layer, shard)
        for path in (writable, *borrowed):
            if (vectors := read_shard(path, self._address(layer, shard))) is not None:
                return vectors
        self._damaged.update(borrowed)
        guarded_cache().check(writable, by_name)
        guarded_cache().remove(writable, by_name)
        return None

    def _address(self, layer: int, shard: int) -> str:
        return f"{self.model.key} {self.key} {layer} {shard}"

    def _paths(self, layer: int, shard: int) -> list[Path]:
        """Return where a shard is written, and then where else it may be read."""
        name = f"{self.key}/layer-{layer:02}/{shard:04}.safetensors"
        return [folder / name for folder in self._folders if folder / name not in self._damaged]

    def _stored_type(self, layer: int, shard: int) -> str | None:
        shape = self.shard_words(shard), self.model.shape.width_of(layer)
        types = (shard_type(path, *shape) for path in self._paths(layer, shard))
        return next(filter(None, types), None)


class _MissingShard(Shard):
    def __init__(self, entry: Entry, number: int, layers: list[int]) -> None:
        self.entry = entry
        self.model = entry.model
        self.number = number
        self.layers = layers
        self.input_key = self.model.network_key, self.model.options.prefix, entry.plain_key
        width = self.model.shape.width
        self.bytes = 2 * entry.shard_words(number) * width * len(layers)
        # A block has about 12 width² weights, at two operations each.
        pieces = int(entry.pieces[entry.shards[number]].sum())
        self.flops = pieces * 24.0 * width**2 * (max(layers) + 0.1)

    def pieces(self) -> list[Pieces]:
        return self.entry.shard_pieces(self.number)

    def store(self, layer: int, vectors: Vectors) -> None:
        self.entry.write(layer, self.number, vectors)
