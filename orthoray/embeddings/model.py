"""A Hugging Face model as a vector source."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from orthoray.embeddings.alignment import Aligner
from orthoray.embeddings.cache import FORMAT, Entry
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.loading import load_aligner, load_architecture
from orthoray.embeddings.source import ModelOptions, Shape, VectorSource
from orthoray.support.documents import json_text, read_json
from orthoray.support.files import cache_root, digest, slug
from orthoray.support.ownership import by_name, guarded_cache

if TYPE_CHECKING:
    from orthoray.embeddings.states import Traits

_CARD = {"shape": Shape, "parameters": int, "stored_dtype": str, "language": str | None}
_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}


@lru_cache(maxsize=1)
def _aligner(folder: Path, _revision: str, language: str | None) -> Aligner:
    """Return a model's aligner. One is kept, since a tokenizer can take hundreds of megabytes."""
    return load_aligner(folder, language)


class CachedModel(VectorSource):
    """A model with its corner of the cache. Making one writes nothing, and loads no weights.

    Its card, model.json, holds its architecture, and what `inspect` has found once it has run.
    `gpus` is the number of cards that it is spread over, which changes no vector.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        options: ModelOptions | None = None,
        card: Any = None,
        gpus: int = 1,
    ) -> None:
        self.gpus = gpus
        self.checkpoint, self.options = checkpoint, options or ModelOptions()
        self.name, self.revision = checkpoint.name, checkpoint.revision
        self.key = "-".join([checkpoint.key, *map(slug, self.options.unusual().values())])
        if self.options.weights == "random":  # The libraries' initialisers determine these.
            self.key += "-random-" + digest([version("torch"), version("transformers")])[:8]
        self._card_path = cache_root() / "embeddings" / self.key / "model.json"
        self._card = card or read_json(self._card_path, FORMAT, _CARD) or self._new_card()
        self.shape = Shape(**self._card["shape"])
        if self._card.get("corrected"):  # Vectors under the plain key may be wrong ones.
            self.key += "-2"
        self.folder = cache_root() / "embeddings" / self.key
        if (tag := self._card["language"]) and not self.options.language:
            self.notice = f"{self.label} is told that the text is {tag}; `language` changes that."

    def _new_card(self) -> dict[str, Any]:
        found = load_architecture(self.checkpoint.folder, self.options.language)
        return found._asdict() | {"shape": found.shape._asdict()}

    def vectors(self, split: str, sentences: Sequence[Sequence[str]]) -> Entry:
        return Entry(self, sentences)

    def random_twin(self) -> "CachedModel":
        options = self.options._replace(weights="random")
        return CachedModel(self.checkpoint, options, self._card, self.gpus)

    @property
    def aligner(self) -> Aligner:
        return _aligner(self.checkpoint.folder, self.revision, self.options.language)

    @property
    def parameters(self) -> int:
        return int(self._card["parameters"])

    @property
    def bytes(self) -> int:
        return self.parameters * _BYTES[self.options.dtype]

    @property
    def fits_here(self) -> bool:
        """Whether this process can load the weights with room to spare."""
        return bool(self.bytes <= psutil.virtual_memory().available / 2)

    @property
    def is_shared(self) -> bool:
        """Whether workers map the weights from one file, and do not each make their own."""
        as_stored = self._card["stored_dtype"] == self.options.dtype
        return bool(as_stored and self.options.weights == "pretrained")

    @property
    def memory_advice(self) -> str:
        """The start of a list of ways to make the model fit."""
        return "set `dtype: bfloat16` to halve it, or " if self.options.dtype == "float32" else ""

    @property
    def is_inspected(self) -> bool:
        return "corrected" in self._card

    def inspect(self) -> "CachedModel":
        """Try the model on this CPU, and return it with what was found, or raise InputError."""
        import torch

        from orthoray.embeddings.extraction import Extractor

        extractor = Extractor(self.checkpoint.folder, torch.device("cpu"), self.options)
        return self.with_traits(extractor.states.traits)

    def with_traits(self, traits: "Traits") -> "CachedModel":
        """Return the model with what trying it has found, and keep that in its card."""
        widths = traits.widths if len(set(traits.widths)) > 1 else ()
        shape = self.shape._replace(width=max(traits.widths), widths=widths)._asdict()
        card = self._card | {"shape": shape, "corrected": traits.corrected}
        (inspected := CachedModel(self.checkpoint, self.options, card, self.gpus)).save()
        return inspected

    def save(self) -> None:
        card = self._card | {"format": FORMAT, "name": self.name, "revision": self.revision}
        for path in {self._card_path, self.folder / "model.json"}:
            guarded_cache().write(path, json_text(card), by_name)
