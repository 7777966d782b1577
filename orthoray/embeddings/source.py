"""Vector sources: what gives one vector a word for a layer. The rest of a job sees only these."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orthoray.corpus.treebank import Treebank
from orthoray.support.errors import InputError

if TYPE_CHECKING:
    from orthoray.embeddings.cache import Shard

Vectors = NDArray[np.floating]
WEIGHTS_SHARE = 0.85
"""The most of a GPU's memory that a model's weights may take. The rest is for a batch's states."""


class Shape(NamedTuple):
    layers: int
    """The highest layer; 0 is the input embeddings."""
    width: int
    max_pieces: int
    widths: Sequence[int] = ()
    """Each layer's width, where they differ. `width` is then the largest."""

    def width_of(self, layer: int) -> int:
        return self.widths[layer] if self.widths else self.width


class ModelOptions(NamedTuple):
    """How a model is run. All of it changes the vectors."""

    weights: str = "pretrained"
    dtype: str = "float32"
    language: str | None = None

    def unusual(self) -> dict[str, str]:
        """Return the options other than `weights` that are not at their default."""
        changed = self._asdict().items() - self._field_defaults.items()
        return {key: value for key, value in sorted(changed) if key != "weights"}


class SplitVectors(ABC):
    """One source's vectors for the sentences of one split."""

    key: str
    """A name for the sentences, which enters the names of trials."""
    pieces: NDArray[np.int64]
    """Each sentence's length for the source, which `max_pieces` limits."""
    erased: NDArray[np.int64] | int = 0
    unknown: NDArray[np.int64] | int = 0
    """Per sentence, the words that a tokenizer dropped, and all that are only its unknown piece."""
    unknown_examples: Sequence[str] = ()

    @abstractmethod
    def read(self, layer: int, kept: NDArray[np.bool_]) -> Vectors:
        """Return a row for each word of the kept sentences, in the treebank's order."""

    def is_half(self, layer: int) -> bool:
        return False

    def to_extract(self, layers: Sequence[int]) -> list["Shard"]:
        """Return what workers have to compute before these layers can be read."""
        return []

    def save(self) -> None:  # noqa: B027
        """Store what was learnt of the sentences, if that saves a later job time."""


class VectorSource(ABC):
    name: str
    revision: str
    key: str
    """A name for the source's content, which enters the names of trials."""
    shape: Shape
    options = ModelOptions()

    @property
    def label(self) -> str:
        return Path(self.name).name

    def on(self, name: str, treebank: Treebank) -> "VectorSource":
        """Return the source for one of a job's treebanks."""
        return self

    def provenance(self) -> dict[str, Any]:
        """Return what a probe keeps, beside the name, revision and options, to run it again."""
        return {}

    @abstractmethod
    def vectors(self, split: str, sentences: Sequence[Sequence[str]]) -> SplitVectors: ...

    def random_twin(self) -> "VectorSource":
        """Return the same architecture, untrained."""
        raise InputError(f"weights: {self.label} has no weights to draw at random; remove the key")
