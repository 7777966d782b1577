"""A Hugging Face model as a vector source."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from orthoray.corpus.treebank import Treebank
from orthoray.embeddings import leases
from orthoray.embeddings.alignment import Aligner, Words
from orthoray.embeddings.cache import Entry
from orthoray.embeddings.checkpoint import Checkpoint, commit_of, find_checkpoint
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.languages import check_language
from orthoray.embeddings.loading import load_aligner
from orthoray.embeddings.locations import model_folder
from orthoray.embeddings.model_card import ModelCard, fullest_card, measured_card
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.source import ExtractingSource, Fingerprint, ModelShape
from orthoray.embeddings.traits import Traits
from orthoray.support.allocation import free_memory
from orthoray.support.errors import InputError
from orthoray.support.files import digest, size_text, slug
from orthoray.support.ownership import by_name, guarded_cache

_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}


def open_model(
    model: str,
    revision: str | None = None,
    base_revision: str | None = None,
    dtype: str = "float32",
    language: str | dict[str, str] | None = None,
    gpus: int = 1,
    site: str = "residual",
    pooling: str = "mean",
    spacing: str = "words",
    prefix: str = "",
) -> "CachedModel":
    """Return the source for these keys of a job."""
    checkpoint = find_checkpoint(model, revision, base_revision)
    languages = None
    if isinstance(language, dict):
        languages = language
        language = language[min(language)]
    options = ModelOptions("pretrained", dtype, language, site, pooling, spacing, prefix)
    return CachedModel(checkpoint, options, gpus=gpus, languages=languages)


@lru_cache(maxsize=1)
def _aligner(
    folders: Folders, _revision: str, language: str | None, vocabulary: int | None
) -> Aligner:
    """Return a model's aligner. One is kept, since a tokenizer can take hundreds of megabytes."""
    return load_aligner(folders, language, vocabulary)


class CachedModel(ExtractingSource):
    """A model with its folder in the cache. Making one writes nothing, and loads no weights.

    `languages` are those of a job's treebanks, where it gives them by treebank; `on` then chooses
    among them.
    """

    has_random_twin = True

    def __init__(
        self,
        checkpoint: Checkpoint,
        options: ModelOptions | None = None,
        card: ModelCard | None = None,
        gpus: int = 1,
        languages: Mapping[str, str] | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.options = options or ModelOptions()
        self.gpus = gpus
        self.languages = dict(languages or {})
        self.name = checkpoint.name
        self.revision = checkpoint.revision
        self.network_key = _key(checkpoint, self.options.of_network())
        self._card = card or measured_card(checkpoint, fullest_card(self.network_key))
        for language in (self.options.language, *self.languages.values()):
            check_language(language, self._card.languages)
        # Where a model had to be corrected, vectors under its plain key may be wrong ones.
        self.key = _key(checkpoint, self.options) + ("-2" if self._card.corrected else "")
        self.folder = model_folder(self.key)
        self.shape = _shape_at(self.options.site, self._card.shape)
        self.vocabulary = self._card.vocabulary
        self.is_ready = bool(self._card.weights) and (
            self.options.site == "residual" or self._card.has_sites
        )
        self.is_shared = (
            self._card.stored_dtype == self.options.dtype and self.options.weights == "pretrained"
        )
        self._variants = {self.options: self}

    def _with_card(self, card: ModelCard | None) -> "CachedModel":
        return CachedModel(self.checkpoint, self.options, card, self.gpus, self.languages)

    def _variant(self, **changes: Any) -> "CachedModel":
        """Return the model under other options, as one object however often it is asked for."""
        options = self.options._replace(**changes)
        if options not in self._variants:
            variant = CachedModel(self.checkpoint, options, self._card, self.gpus, self.languages)
            variant._variants = self._variants
            self._variants[options] = variant
        return self._variants[options]

    def on(self, name: str, treebank: Treebank) -> "CachedModel":
        return self._variant(language=self.languages.get(name, self.options.language))

    def vectors(self, split: str, sentences: Sequence[Words]) -> Entry:
        return Entry(self, sentences)

    def random_twin(self) -> "CachedModel":
        return self._variant(weights="random")

    def in_use(self) -> AbstractContextManager[object]:
        return leases.in_use(self.key)

    def pinned(self) -> dict[str, str]:
        checkpoints = {"revision": self.checkpoint, "base_revision": self.checkpoint.base}
        return {
            key: commit_of(checkpoint.revision)
            for key, checkpoint in checkpoints.items()
            if checkpoint is not None and not checkpoint.local
        }

    def provenance(self) -> dict[str, Any]:
        found = {
            "languages": self.languages,
            "model_digest": self.content_digest,
            "base_revision": self.pinned().get("base_revision"),
        }
        return {key: value for key, value in found.items() if value}

    def fingerprint(self) -> Fingerprint:
        has_several_languages = len(set(self.languages.values())) > 1
        languages = frozenset(self.languages.items() if has_several_languages else ())
        return Fingerprint(
            options=(self.options, languages),
            stored_weights=self.checkpoint.weights_name,
            loaded_weights=self._card.weights,
            setup=(self._card.setup, self.shape.max_pieces),
        )

    @property
    def content_digest(self) -> str | None:
        """A name for the weights, configuration and tokenizer, known once they have been tried.

        A twin's weights follow from the libraries' releases, whichever device those are built for.
        """
        if self.options.weights == "random":
            releases = [version(name).partition("+")[0] for name in ("torch", "transformers")]
            return digest([releases, self._card.setup])
        return digest([self._card.weights, self._card.setup]) if self._card.weights else None

    @property
    def aligner(self) -> Aligner:
        options = self.options
        plain = _aligner(self.checkpoint.folders, self.revision, options.language, self.vocabulary)
        return plain.reading(options.spacing, options.prefix)

    @property
    def bytes(self) -> int:
        return self._card.parameters * _BYTES[self.options.dtype]

    @property
    def fits_here(self) -> bool:  # type: ignore[override]
        return self.bytes <= free_memory().bytes / 2

    def bytes_to_download(self) -> int:
        return self.checkpoint.bytes_to_fetch()

    def download(self) -> None:
        folder = self.checkpoint.folders.weights
        needed = self.bytes_to_download()
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"{folder}: the weights of {self.label} need {size_text(needed)} of disk, and "
                f"{size_text(free)} is free; make room for them, or move HF_HOME"
            )
        self.checkpoint.fetch_weights()

    def tried(self, save: bool = True) -> "CachedModel":
        """Try the model on this CPU, unless that has been done for another site or pooling."""
        import torch

        from orthoray.embeddings.extraction import Extractor

        if (known := self.with_stored_traits()).is_ready:
            return known
        extractor = Extractor(self.checkpoint.folders, torch.device("cpu"), self.options)
        return self.with_traits(extractor.examine(), save)

    def with_stored_traits(self) -> "CachedModel":
        return self._with_card(fullest_card(self.network_key, self._card))

    def with_traits(self, traits: Traits, save: bool = True) -> "CachedModel":
        if self.options.site != "residual" and traits.site_refusal:
            raise InputError(traits.site_refusal)
        tried = self._with_card(self._card.with_traits(traits))
        if save:
            with suppress(OSError):  # A dry run goes on without it. A run fails at its next write.
                tried.save()
        return tried

    def save(self) -> None:
        self.checkpoint.check_unchanged()
        # Another site or pooling of the network may have been tried since this one was opened.
        card = fullest_card(self.network_key, self._card) or self._card
        folders = {model_folder(self.network_key): self.options.of_network()}
        for folder, options in (folders | {self.folder: self.options}).items():
            text = card.text(self.checkpoint, options)
            guarded_cache().write(folder / "model.json", text, by_name)


def _key(checkpoint: Checkpoint, options: ModelOptions) -> str:
    parts = [checkpoint.key]
    for name, value in options.unusual().items():
        # A slug would drop the characters by which two Chinese prefixes differ.
        is_readable = name != "prefix" and slug(value) == value
        parts.append(value if is_readable else f"{name}-{digest(value)}")
    if options.weights == "random":  # The libraries' initialisers determine these weights.
        parts.append("random-" + digest([version("torch"), version("transformers")])[:8])
    return "-".join(parts)


def _shape_at(site: str, stream: ModelShape) -> ModelShape:
    """Return the shape at a site. A sub-layer's output is as wide as its block's input."""
    if site == "residual":
        return stream
    widths = [stream.width_of(0), *map(stream.width_of, range(stream.layers))]
    return stream._replace(
        width=max(widths),
        widths=widths if len(set(widths)) > 1 else (),
        held=tuple(range(1, stream.layers + 1)),
    )
