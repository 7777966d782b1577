"""Vector sources, which give each word a vector in each layer. A job sees only these interfaces."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orthoray.corpus.sentence import MAX_WORDS, Sentence
from orthoray.corpus.treebank import Treebank
from orthoray.embeddings.alignment import Aligner, Pieces
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.traits import Traits
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import digest

if TYPE_CHECKING:
    import torch

Vectors = NDArray[np.floating]
Kept = NDArray[np.bool_]
"""For each sentence of a split, whether it is wanted."""
WEIGHTS_SHARE = 0.85
"""The most of a GPU's memory that a model's weights may take. The rest is for a batch's states."""


class ModelShape(NamedTuple):
    """The layers of a vector source, and their widths."""

    layers: int
    """The number of the highest layer. A source with one layer has 0."""
    width: int
    """The number of values in a vector."""
    max_pieces: int = MAX_WORDS
    """The longest sentence that the source takes, in pieces, or in words if it cuts none."""
    widths: Sequence[int] = ()
    """The width of each layer from 0, where they differ. `width` is then the largest."""
    held: Sequence[int] = ()
    """The layers that exist, where those are not all from 0 up."""

    @property
    def available(self) -> list[int]:
        """The layers that can be read."""
        return sorted(self.held or range(self.layers + 1))

    @property
    def available_text(self) -> str:
        """The layers that can be read, in words, as in "layers 0-12"."""
        first, *others = self.available
        if not others:
            return f"only layer {first}"
        if others[-1] - first == len(others):
            return f"layers {first}-{others[-1]}"
        return f"layers {', '.join(map(str, self.available))}"

    def width_of(self, layer: int) -> int:
        """Return the width of one layer."""
        return self.widths[layer] if self.widths else self.width


class Fingerprint(NamedTuple):
    """What tells whether two models of a job are one model under two names."""

    options: Hashable
    stored_weights: str
    """A name for the files of the weights."""
    loaded_weights: str
    """A name for the weights as they are loaded. It is empty until the model has been tried."""
    setup: Hashable
    """A name for what the configuration and the tokenizer do."""

    def has_weights_and_options_of(self, other: "Fingerprint") -> bool:
        is_loaded_alike = bool(self.loaded_weights) and self.loaded_weights == other.loaded_weights
        is_stored_alike = self.stored_weights == other.stored_weights
        return self.options == other.options and (is_loaded_alike or is_stored_alike)


class SplitVectors(ABC):
    """One source's vectors for the sentences of one split."""

    key: str
    """A name for all of the sentences that the vectors depend on. It enters the names of trials."""
    pieces: NDArray[np.int64]
    """Each sentence's length for the source, which `max_pieces` limits."""
    erased: NDArray[np.int64] | int = 0
    """Per sentence, the number of words that a tokenizer dropped."""
    unknown: NDArray[np.int64] | int = 0
    """Per sentence, the number of words that are only a tokenizer's unknown piece."""
    unknown_examples: Sequence[str] = ()
    """The first few of those words."""
    straddled: NDArray[np.int64] | int = 0
    """Per sentence, the number of words with a piece that reaches into another word."""
    uncut: NDArray[np.int64] | int = 0
    """Per sentence, the number of words that share all their characters, as in French `du`."""

    @abstractmethod
    def read(self, layer: int, kept: Kept) -> Vectors:
        """Return a row for each word of the kept sentences, in the treebank's order."""

    def is_half(self, layer: int) -> bool:
        """Return whether a layer is known to come in half precision, which halves its memory."""
        return False

    def to_extract(self, layers: Sequence[int]) -> list["Shard"]:
        """Return what workers have to compute before these layers can be read."""
        return []

    def compute(
        self, layers: Sequence[int], kept: Kept, device: "torch.device", use_cache: bool = False
    ) -> dict[int, Vectors]:
        """Return these layers as `read` would, with no help from workers."""
        return {layer: self.read(layer, kept) for layer in layers}

    def save(self) -> None:  # noqa: B027
        """Store what was learnt of the sentences, if that saves a later job time."""


class VectorSource:
    """What gives the vectors that probes are trained on: a model, files, or a plugin's own.

    A subclass has to set `shape` and to define `embed`. One that reads many sentences faster than
    one at a time defines `vectors` instead. Every other member has a default. A source is read by
    the process that runs the job, so the workers of a cluster do not need its code.
    """

    shape: ModelShape
    """Its layers and their widths."""
    name: str = ""
    """What reports call it. The default is its name in the job."""
    key: str = ""
    """A name for all that determines its vectors, which enters the names of trials. The default is
    a digest of its code, its keys in the job, and the files that those keys name."""
    revision: str = ""
    """The version that reports and probes record. The default is `key`."""
    options: ModelOptions = ModelOptions()
    """How it is run, if it is a transformers model."""
    has_random_twin: bool = False
    """Whether `random_twin` is defined, so that `weights: random` applies to it."""
    is_ready: bool = True
    """Whether `shape` and `key` are final. If not, a job calls `tried` before it plans."""
    fits_here: bool = True
    """Whether this process has the memory for `tried`."""
    _job_keys: Mapping[str, Any] = MappingProxyType({})

    @property
    def label(self) -> str:
        """The last part of `name`, for messages."""
        return Path(self.name).name

    def embed(self, sentence: Sentence, layer: int) -> ArrayLike:
        """Return a sentence's vectors in one layer, as an array of (words, width)."""
        raise NotImplementedError("a VectorSource must define `embed` or `vectors`")

    def vectors(self, split: str, sentences: Sequence[Sentence]) -> SplitVectors:
        """Return the vectors of a split's sentences. They need not be computed until read."""
        return _EmbeddedSplit(self, sentences)

    def on(self, name: str, treebank: Treebank) -> "VectorSource":
        """Return the source for the job's treebank of this name."""
        return self

    def random_twin(self) -> "VectorSource":
        """Return the same architecture, untrained, and under another key."""
        raise InputError(f"weights: {self.label} has no weights to draw at random; remove the key")

    def runnable(self) -> "ExtractingSource":
        """Return the source as a model that can be run with a hook, or raise InputError."""
        raise InputError(
            f"{self.label} gives vectors, and is no model that can be run with some of them "
            "changed; name a probe of a transformers model"
        )

    def download(self) -> None:
        """Download all that the source needs, so that a job can then run without a network.

        `orthoray fetch` calls this, and so does a job before it calls `tried`.
        """

    def bytes_to_download(self) -> int:
        """Return how much `download` would fetch."""
        return 0

    def tried(self) -> "VectorSource":
        """Return the source after trying it, when it is ready, or raise InputError."""
        return self

    def pinned(self) -> dict[str, str]:
        """Return the keys that a job must add to open exactly this version of the source again."""
        return {}

    def provenance(self) -> dict[str, Any]:
        """Return what a probe keeps, beside the name, revision and options, to open it again."""
        return dict(self._job_keys)

    def fingerprint(self) -> Fingerprint | None:
        """Return what shows that another source has the same weights, if this one has weights."""
        return None

    def in_use(self) -> AbstractContextManager[object]:
        """Return a context that a job is in for as long as it reads the source."""
        return nullcontext()


class _EmbeddedSplit(SplitVectors):
    """The vectors of a source that gives them sentence by sentence, checked as they come."""

    def __init__(self, source: VectorSource, sentences: Sequence[Sentence]) -> None:
        self._source = source
        self._sentences = sentences
        # The source may read any column, so every one of them determines its vectors.
        columns = [field.name for field in fields(Sentence) if field.name != "location"]
        self.key = digest([[repr(getattr(s, name)) for name in columns] for s in sentences])
        self.pieces = np.array([len(sentence) for sentence in sentences])

    def read(self, layer: int, kept: Kept) -> Vectors:
        numbers = np.flatnonzero(kept).tolist()
        return np.concatenate([self._embedded(number, layer) for number in numbers])

    def _embedded(self, number: int, layer: int) -> Vectors:
        sentence = self._sentences[number]
        subject = f"{sentence.location or f'sentence {number + 1}'}: the source {self._source.name}"
        try:
            given: Any = self._source.embed(sentence, layer)
            if hasattr(given, "detach"):  # NumPy reads no tensor with a gradient, or on a GPU.
                given = given.detach().float().cpu().numpy()
            vectors = np.asarray(given, np.float32)
        except Exception as error:  # A plugin's code may raise anything.
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"{subject} failed ({cause}); mend its plugin") from error
        expected = len(sentence), self._source.shape.width_of(layer)
        if vectors.shape != expected:
            raise InputError(
                f"{subject} gave an array of shape {vectors.shape} in layer {layer}; give a row "
                f"for each word, which is {expected}"
            )
        if not np.isfinite(vectors).all():
            raise InputError(f"{subject} gave NaN or infinity in layer {layer}; give finite values")
        return vectors


class ExtractingSource(VectorSource, ABC):
    """A source that workers run on a split's shards, and whose vectors the cache then holds."""

    checkpoint: Checkpoint
    gpus: int
    """The number of cards that it is spread over, which changes no vector."""
    network_key: str
    """A name for the loaded network. Sources that only read it in different ways share it."""
    folder: Path
    """Its folder in the cache."""
    vocabulary: int | None
    """The number of pieces that have an embedding."""
    is_shared: bool
    """Whether workers map the weights from one file, and do not each make a copy."""

    @property
    def memory_advice(self) -> str:
        """The start of a list of ways to make the model fit."""
        return "set `dtype: bfloat16` to halve it, or " if self.options.dtype == "float32" else ""

    @property
    @abstractmethod
    def bytes(self) -> int:
        """The memory that its weights take."""

    @property
    @abstractmethod
    def aligner(self) -> Aligner:
        """What cuts sentences into the model's input, with its spacing and prefix."""

    @abstractmethod
    def with_traits(self, traits: Traits) -> "ExtractingSource":
        """Return the model with what trying it has found, or raise InputError."""

    @abstractmethod
    def with_stored_traits(self) -> "ExtractingSource":
        """Return the model with what trying another of its sites or poolings has found since."""

    @abstractmethod
    def save(self) -> None:
        """Store what is known of the model in the cache."""

    def runnable(self) -> "ExtractingSource":
        return self


class Shard(ABC):
    """Some sentences of a split whose vectors a source still has to extract, for some layers."""

    model: ExtractingSource
    layers: list[int]
    input_key: Hashable
    """Shards of splits with equal keys give one network the same input, number by number."""
    number: int
    """Its position among the split's shards, from 0."""
    bytes: int
    """The size of its vectors in the cache."""
    flops: float
    """The work of a forward pass up to its highest layer."""

    @abstractmethod
    def pieces(self) -> list[Pieces]:
        """Return the model's input."""

    @abstractmethod
    def store(self, layer: int, vectors: Vectors) -> None:
        """Write one layer's vectors to the cache."""
