"""Vectors that a user has stored, as a vector source.

A file has the keys "0", "1", … in the order of the treebank's sentences. Each array is (layers,
words, width), or (words, width) for a single layer. A graph's words are its nodes.
"""

import hashlib
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from xxhash import xxh3_128

from orthoray.corpus.sentence import Sentence
from orthoray.corpus.treebank import Treebank
from orthoray.embeddings.alignment import Words, forms_of
from orthoray.embeddings.source import Kept, ModelShape, SplitVectors, Vectors, VectorSource
from orthoray.embeddings.stamps import StampedFile
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import digest

_SUFFIXES = (".hdf5", ".h5", ".hdf", ".npz", ".safetensors")
_SPLITS = {"train", "dev", "test"}
_EVERY_TREEBANK = ""
_WIDEST = 100_000
_MOST_ARRAY_BYTES = 1_000_000_000
"""For one sentence in an .npz file, which is unpacked whole, with all its layers."""


class _Slice:
    """A safetensors tensor that is read on indexing. NumPy has no bfloat16, so torch reads it."""

    def __init__(self, stored: Any) -> None:
        self._stored = stored
        self.shape = tuple(stored.get_shape())

    def __getitem__(self, index: Any) -> Any:
        return self._stored[index].float().numpy()


def _npz_shape(archive: zipfile.ZipFile, key: str, path: Path) -> tuple[int, ...]:
    """Return an array's shape from its header. NumPy would unpack all of it to tell."""
    with archive.open(f"{key}.npy") as member:
        is_version_1 = np.lib.format.read_magic(member) == (1, 0)
        if is_version_1:
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    if math.prod(shape) * dtype.itemsize > _MOST_ARRAY_BYTES:
        raise InputError(
            f'{path}: key "{key}" has shape {shape}, and an array in an .npz file may have '
            f"{_MOST_ARRAY_BYTES:,} bytes at most; store fewer layers, or use HDF5"
        )
    return tuple(shape)


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    """Yield a file's arrays by their keys, none of them read yet."""
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise InputError(f"{path}: vectors are read from {', '.join(_SUFFIXES)} files; rename it")
    try:
        if suffix == ".safetensors":
            with safe_open(path, "pt") as tensors:
                yield {key: _Slice(tensors.get_slice(key)) for key in tensors.keys()}  # noqa: SIM118
        elif suffix == ".npz":
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
                yield arrays
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        SafetensorError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path}: cannot read its vectors ({first_line(error)}); check the path, or save "
            "them again as arrays of numbers"
        ) from None


def _content_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, xxh3_128).hexdigest()  # type: ignore[arg-type]


class VectorFile:
    """One file's shapes, and a digest of its content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as arrays:
            self._stamped = StampedFile(path, _content_digest)
            numbered = {key for key in arrays if key.isdecimal()}
            keys = [str(number) for number in range(max(1, len(numbered)))]
            if missing := [key for key in keys if key not in numbered]:
                raise InputError(
                    f'{path}: has no key "{missing[0]}"; name the arrays "0", "1", … in the order '
                    "of the sentences"
                )
            if isinstance(arrays, np.lib.npyio.NpzFile) and arrays.zip is not None:
                shapes = [_npz_shape(arrays.zip, key, path) for key in keys]
            else:
                shapes = [tuple(getattr(arrays[key], "shape", ())) for key in keys]
        for key, shape in enumerate(shapes):
            others = shapes[0][:-2], shapes[0][-1:]
            if len(shape) not in (2, 3) or 0 in shape or (shape[:-2], shape[-1:]) != others:
                raise InputError(
                    f'{path}: key "{key}" has shape {shape}; give each sentence (layers, words, '
                    "width) or (words, width), with the same layers and width"
                )
        if shapes[0][-1] > _WIDEST:
            raise InputError(
                f"{path}: has vectors of width {shapes[0][-1]:,}, and {_WIDEST:,} is the most; put "
                "the width on the last axis"
            )
        self.words = [shape[-2] for shape in shapes]
        self.shape = ModelShape(layers=(1, *shapes[0])[-3] - 1, width=shapes[0][-1])
        self.digest = self._stamped.digest

    def check(self, sentences: Mapping[int, Words]) -> None:
        """Raise InputError unless the file has a vector for each word of these, and no more."""
        for number, words in sorted(sentences.items()):
            found = self.words[number] if number < len(self.words) else 0
            if found != len(words):
                text = " ".join(forms_of(words)[:8]) + " …" * (len(words) > 8)
                if isinstance(words, Sentence) and words.is_marked_text:
                    raise InputError(
                        f'{self.path}: key "{number}" has {found} vectors, and graph {number + 1} '
                        f"({text}) has {len(words)} nodes; store a row for each node, in the "
                        "order of its `nodes`"
                    )
                raise InputError(
                    f'{self.path}: key "{number}" has {found} vectors, and sentence {number + 1} '
                    f"({text}) has {len(words)} words; {self._advice(sentences)}"
                )
        if len(self.words) > len(sentences):
            raise InputError(
                f"{self.path}: has {len(self.words):,} sentences, and the treebank's file has "
                f'{len(sentences):,}; remove the keys from "{len(sentences)}" on, or name another'
            )

    def _advice(self, sentences: Mapping[int, Words]) -> str:
        has_pieces = len(self.words) == len(sentences) and all(
            self.words[number] >= len(words) + 2 for number, words in sentences.items()
        )
        if has_pieces:
            return (
                "it seems to have a row for each piece, with [CLS] and [SEP], as Hewitt and "
                "Manning's BERT dumps do: drop those two and average each word's pieces, as "
                '"A row for each piece" in docs/models.md shows, or name the model itself'
            )
        return "store one vector a word, without special tokens, multiword ranges or empty nodes"

    def read(self, layer: int, numbers: Sequence[int]) -> Vectors:
        """Return the words of these sentences, in half precision if that loses nothing."""
        try:
            return self._read(layer, numbers)
        finally:  # Also after an error, which a change of the file would explain.
            self._stamped.check_unchanged()

    def _read(self, layer: int, numbers: Sequence[int]) -> Vectors:
        ends = np.cumsum([self.words[number] for number in numbers])
        vectors = np.empty((ends[-1], self.shape.width), np.float32)
        with _opened(self.path) as arrays, np.errstate(over="ignore"):
            for number, rows in zip(numbers, np.split(vectors, ends[:-1]), strict=True):
                stored = arrays[str(number)]
                rows[:] = stored[layer] if len(stored.shape) == 3 else stored[:]
                if not np.isfinite(rows).all():
                    raise InputError(
                        f'{self.path}: key "{number}" holds NaN or infinity in layer {layer}; '
                        "give each word a finite vector"
                    )
            half = vectors.astype(np.float16)
        return half if np.array_equal(half, vectors) else vectors


class StoredSplit(SplitVectors):
    """Some of a file's sentences. `layers` has the number of each layer that the file holds."""

    def __init__(self, file: VectorFile, numbers: Sequence[int], layers: Sequence[int]) -> None:
        self._file = file
        self._numbers = np.array(numbers)
        self._layers = list(layers)
        self.key = digest([file.digest, list(numbers)])
        self.pieces = np.array(file.words)[self._numbers]

    def read(self, layer: int, kept: Kept) -> Vectors:
        return self._file.read(self._layers.index(layer), self._numbers[kept].tolist())


def is_by_treebank(vectors: object) -> bool:
    """Return whether a job's `vectors` are under the names of treebanks, and not of splits."""
    return isinstance(vectors, Mapping) and not _SPLITS & vectors.keys()


class StoredVectors(VectorSource):
    """Files of vectors, as a job's `vectors` and `layers` give them."""

    def __init__(self, vectors: Any, layers: Sequence[int] = ()) -> None:
        by_treebank = vectors if is_by_treebank(vectors) else {_EVERY_TREEBANK: vectors}
        self._files = {treebank: _files_by_part(paths) for treebank, paths in by_treebank.items()}
        files = [file for by_part in self._files.values() for file in by_part.values()]
        self.shape = _common_shape(files)
        self.key = "stored"  # Each split's key has its file's content.
        if layers and list(layers) != self.shape.available:
            self.shape = _renumbered(files[0], layers)
            self.key += f"-{digest(list(layers))}"
        self.revision = digest(sorted(file.digest for file in files))
        self._splits: dict[str, StoredSplit] = {}

    def on(self, name: str, treebank: Treebank) -> "StoredVectors":
        parts = dict(treebank.parts)
        for split in treebank.splits.keys() - {s for splits in parts.values() for s in splits}:
            parts[split] = {split: list(range(len(treebank.splits[split])))}
        files = self._files.get(name) or self._files.get(_EVERY_TREEBANK, {})
        if len(files) == len(parts) == 1:
            files = dict(zip(parts, files.values(), strict=True))
        if files.keys() != parts.keys():
            wanted = (
                "one file" if "all" in parts else f"a file for each of {', '.join(sorted(parts))}"
            )
            raise InputError(f"vectors: give the treebank {name} {wanted}, as it has itself")
        held = self.shape.held or self.shape.available  # In the order of the files.
        source = copy(self)
        source._splits = {}
        for part, splits in parts.items():
            files[part].check(
                {
                    number: sentence
                    for split, numbers in splits.items()
                    for number, sentence in zip(numbers, treebank.splits[split], strict=True)
                }
            )
            for split, numbers in splits.items():
                source._splits[split] = StoredSplit(files[part], numbers, held)
        return source

    def vectors(self, split: str, sentences: Sequence[Sentence]) -> SplitVectors:
        return self._splits[split]

    def provenance(self) -> dict[str, Any]:
        layers = {"stored_layers": list(self.shape.held)} if self.shape.held else {}
        return {"stored_vectors": True, **layers}


def _files_by_part(paths: str | Mapping[str, str | None]) -> dict[str, VectorFile]:
    """Open a file for each split, or one file for the whole treebank, which is called "all"."""
    by_part = {"all": paths} if isinstance(paths, str) else paths
    return {part: VectorFile(Path(path)) for part, path in by_part.items() if path}


def _common_shape(files: Sequence[VectorFile]) -> ModelShape:
    def size(file: VectorFile) -> str:
        return f"{file.shape.layers + 1} layers of width {file.shape.width}"

    first = files[0]
    for other in files[1:]:
        if other.shape != first.shape:
            raise InputError(
                f"{other.path}: has {size(other)}, and {first.path.name} has {size(first)}; "
                "store all from one model"
            )
    return first.shape


def _renumbered(file: VectorFile, layers: Sequence[int]) -> ModelShape:
    if len(layers) != file.shape.layers + 1:
        raise InputError(
            f"layers: names {len(layers)}, and {file.path} holds {file.shape.layers + 1}; give the "
            "model's number for each layer of the file, in the file's order"
        )
    return file.shape._replace(layers=max(layers), held=tuple(layers))
