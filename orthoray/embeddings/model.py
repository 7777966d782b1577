"""A Hugging Face model as a vector source."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import psutil

from orthoray.corpus.treebank import Treebank
from orthoray.embeddings.alignment import Aligner
from orthoray.embeddings.cache import FORMAT, Entry
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.languages import check_language
from orthoray.embeddings.loading import load_aligner, load_architecture
from orthoray.embeddings.source import ModelOptions, Shape, VectorSource
from orthoray.support.documents import json_text, read_json
from orthoray.support.files import cache_root, digest, slug
from orthoray.support.ownership import by_name, guarded_cache

if TYPE_CHECKING:
    from orthoray.embeddings.states import Traits

_CARD = {"shape": Shape, "parameters": int, "stored_dtype": str}
_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}


@lru_cache(maxsize=1)
def _aligner(
    folders: Folders, _revision: str, language: str | None, vocabulary: int | None
) -> Aligner:
    """Return a model's aligner. One is kept, since a tokenizer can take hundreds of megabytes."""
    return load_aligner(folders, language, vocabulary)


class CachedModel(VectorSource):
    """A model with its corner of the cache. Making one writes nothing, and loads no weights.

    Its card, model.json, holds its architecture, and what `inspect` has found once it has run.
    `gpus` is the number of cards that it is spread over, which changes no vector. `languages` are
    those of a job's treebanks, where it gives them by treebank; `on` then chooses among them.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        options: ModelOptions | None = None,
        card: Any = None,
        gpus: int = 1,
        languages: Mapping[str, str] | None = None,
    ) -> None:
        self.gpus, self.languages = gpus, dict(languages or {})
        self.checkpoint, self.options = checkpoint, options or ModelOptions()
        self.name, self.revision = checkpoint.name, checkpoint.revision
        self.key = "-".join([checkpoint.key, *map(slug, self.options.unusual().values())])
        if self.options.weights == "random":  # The libraries' initialisers determine these.
            self.key += "-random-" + digest([version("torch"), version("transformers")])[:8]
        self._card_path = cache_root() / "embeddings" / self.key / "model.json"
        self._card = card or self._read_card()
        for language in (self.options.language, *self.languages.values()):
            check_language(language, self._card["languages"])
        self.shape = Shape(**self._card["shape"])
        if self._card.get("corrected"):  # Vectors under the plain key may be wrong ones.
            self.key += "-2"
        self.folder = cache_root() / "embeddings" / self.key
        self._variants = {self.options: self}

    def _read_card(self) -> dict[str, Any]:
        """Return the stored card, with the architecture measured if the card lacks any of it."""
        stored = read_json(self._card_path, FORMAT, _CARD) or {}
        if "setup" in stored:
            return stored
        found = load_architecture(self.checkpoint.folders)
        card = found._asdict() | {"shape": found.shape._asdict()}
        return card | {key: stored[key] for key in ("shape", "corrected") if "corrected" in stored}

    def _variant(self, **changes: Any) -> "CachedModel":
        """Return the model under other options, as one object however often it is asked for."""
        options = self.options._replace(**changes)
        if options not in self._variants:
            variant = CachedModel(self.checkpoint, options, self._card, self.gpus, self.languages)
            variant._variants, self._variants[options] = self._variants, variant
        return self._variants[options]

    def on(self, name: str, treebank: Treebank) -> "CachedModel":
        return self._variant(language=self.languages.get(name, self.options.language))

    def vectors(self, split: str, sentences: Sequence[Sequence[str]]) -> Entry:
        return Entry(self, sentences)

    def random_twin(self) -> "CachedModel":
        return self._variant(weights="random")

    def provenance(self) -> dict[str, Any]:
        found = {"languages": self.languages, "model_digest": self.content_digest}
        return {key: value for key, value in found.items() if value}

    @property
    def content_digest(self) -> str | None:
        """A name for the weights, configuration and tokenizer, known once they are inspected.

        A twin's weights follow from the libraries' releases, whichever device those are built for.
        """
        if self.options.weights == "random":
            releases = [version(name).partition("+")[0] for name in ("torch", "transformers")]
            return digest([releases, self._card["setup"]])
        return digest([self._card["weights"], self._card["setup"]]) if self.is_inspected else None

    def has_weights_and_options_of(self, other: "CachedModel") -> bool:
        """Return whether both are known to, from their files or from what was loaded of them."""
        is_loaded_alike = self.is_inspected and self._card["weights"] == other._card.get("weights")
        is_stored_alike = self.checkpoint.weights_name == other.checkpoint.weights_name
        return self._job_options == other._job_options and (is_loaded_alike or is_stored_alike)

    def has_setup_of(self, other: "CachedModel") -> bool:
        """Return whether their configurations and tokenizers do the same."""
        has_same_limit = self.shape.max_pieces == other.shape.max_pieces
        return has_same_limit and self._card["setup"] == other._card["setup"]

    @property
    def _job_options(self) -> tuple[ModelOptions, dict[str, str]]:
        return self.options, self.languages if len(set(self.languages.values())) > 1 else {}

    @property
    def vocabulary(self) -> int | None:
        """The number of pieces that have an embedding."""
        return self._card["vocabulary"]

    @property
    def aligner(self) -> Aligner:
        folders = self.checkpoint.folders
        return _aligner(folders, self.revision, self.options.language, self.vocabulary)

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
        return bool(self._card.get("weights"))

    def inspect(self) -> "CachedModel":
        """Try the model on this CPU, and return it with what was found, or raise InputError."""
        import torch

        from orthoray.embeddings.extraction import Extractor

        extractor = Extractor(self.checkpoint.folders, torch.device("cpu"), self.options)
        return self.with_traits(extractor.examine())

    def with_traits(self, traits: "Traits", save: bool = True) -> "CachedModel":
        """Return the model with what trying it has found, and keep that in its card."""
        widths = traits.widths if len(set(traits.widths)) > 1 else ()
        shape = self.shape._replace(width=max(traits.widths), widths=widths)._asdict()
        found = {"shape": shape, "corrected": traits.corrected, "weights": traits.weights_digest}
        inspected = CachedModel(
            self.checkpoint, self.options, self._card | found, self.gpus, self.languages
        )
        if save:
            inspected.save()
        return inspected

    def save(self) -> None:
        self.checkpoint.check_unchanged()
        card = self._card | {"format": FORMAT, "name": self.name, "revision": self.revision}
        for path in {self._card_path, self.folder / "model.json"}:
            guarded_cache().write(path, json_text(card), by_name)
