"""Finding a model's files, and naming exactly which model they are."""

import fnmatch
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from orthoray.embeddings import hub
from orthoray.embeddings.folders import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    SMALL_FILES,
    WEIGHT_FILES,
    Folders,
    adapter_weights,
    has_adapter,
    has_vocabulary,
    is_loaded,
    small_files,
    weight_files,
)
from orthoray.embeddings.stamps import StampedFile
from orthoray.support.errors import InputError
from orthoray.support.files import digest, file_digest, slug
from orthoray.support.model_names import is_folder_name


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A hub name, or the absolute path of a local folder."""
    revision: str
    """The hub's commit, or a digest of the local files. An adapter's also covers its base.

    On the hub, that is the commit, a plus sign and a digest of the base's revision.
    """
    folder: Path
    local: bool
    base: "Checkpoint | None" = None
    """The model below an adapter whose folder has no full weights."""
    stamped: tuple[StampedFile, ...] = field(default=(), compare=False, repr=False)
    """The local files, as they were when the revision was computed."""

    @property
    def key(self) -> str:
        """A name for the model's content, so that moving a folder changes nothing."""
        if self.local:
            return digest(self.revision)
        commit, _, below = self.revision.partition("+")
        return "-".join(filter(None, [slug(Path(self.name).name), commit[:12], below]))

    @property
    def folders(self) -> Folders:
        if self.base is None:
            return Folders.of(self.folder)
        tokenizer = self.folder if has_vocabulary(self.folder) else self.base.folder
        return Folders(self.base.folder, tokenizer, self.folder)

    @property
    def weights_name(self) -> str:
        """A name that only equal weights share, and which is known without loading them."""
        if not self.local:
            return self.revision
        names = {path.name for path in weight_files(self.folder) + adapter_weights(self.folder)}
        names.add(ADAPTER_CONFIG)
        digests = [file.digest for file in self.stamped if file.path.name in names]
        return digest([digests or self.revision, self.base and self.base.weights_name])

    def files(self) -> list[Path]:
        return self.folders.files()

    def check_unchanged(self) -> None:
        """Raise InputError if a local file is no longer what the revision stands for."""
        for file in self.stamped:
            if is_loaded(file.path):
                file.check_unchanged()
        if self.base is not None:
            self.base.check_unchanged()

    def fetch_weights(self) -> None:
        if self.base is not None:
            return self.base.fetch_weights()
        for pattern in WEIGHT_FILES:
            if not self.local:  # Even if some are there: weights may come in several files.
                hub.snapshot(self.name, commit_of(self.revision), [pattern])
            if any(self.folder.glob(pattern)):
                return
        raise self._no_weights()

    def bytes_to_fetch(self) -> int:
        """Return how much `fetch_weights` would download, or refuse as it would."""
        if self.base is not None:
            return self.base.bytes_to_fetch()
        sizes = {path.name: 0 for pattern in WEIGHT_FILES for path in self.folder.glob(pattern)}
        try:
            if not self.local:
                sizes = hub.download_sizes(self.name, commit_of(self.revision), list(WEIGHT_FILES))
        except InputError:  # Offline, a run uses the weights that it finds.
            if not sizes:
                raise
        for pattern in WEIGHT_FILES:
            if names := fnmatch.filter(sizes, pattern):
                return sum(sizes[name] for name in names)
        raise self._no_weights()

    def _no_weights(self) -> InputError:
        return InputError(
            f"model: {self.name} has no model.safetensors or pytorch_model.bin; "
            "name a model with PyTorch weights"
        )


def commit_of(revision: str) -> str:
    """Return the part of a checkpoint's revision that the hub knows."""
    return revision.partition("+")[0]


def find_checkpoint(
    name: str, revision: str | None = None, base_revision: str | None = None
) -> Checkpoint:
    """Resolve a hub name or an absolute path. A hub model's full weights are not fetched yet."""
    if revision is not None and os.path.isabs(name):
        raise InputError(f"revision: {name} is a local folder, which has none; remove `revision`")
    checkpoint = _resolve(name, revision)
    is_adapter = has_adapter(checkpoint.folder)
    needs_base = is_adapter and not _is_whole(checkpoint)
    if base_revision is not None and not needs_base:
        raise InputError(f"base_revision: {name} is no adapter on a separate base; remove the key")
    if not is_adapter:
        return checkpoint
    if not checkpoint.local:
        for pattern in ADAPTER_WEIGHTS:
            if not adapter_weights(checkpoint.folder):
                hub.snapshot(name, checkpoint.revision, [pattern])
    base = _base_of(checkpoint, base_revision) if needs_base else None
    below = digest(base and base.revision)
    if checkpoint.local:
        return replace(checkpoint, revision=digest([checkpoint.revision, below]), base=base)
    return replace(checkpoint, revision=f"{checkpoint.revision}+{below}", base=base)


def open_checkpoint(
    name: str, revision: str | None = None, base_revision: str | None = None
) -> Checkpoint:
    """Resolve a model as a user names it, whose folder may be relative."""
    return find_checkpoint(_absolute_if_local(name), revision, base_revision)


def _absolute_if_local(name: str) -> str:
    is_local = is_folder_name(name, Path.cwd())
    return os.path.abspath(os.path.expanduser(name)) if is_local else name


def _resolve(name: str, revision: str | None) -> Checkpoint:
    folder = Path(name)
    if not folder.is_absolute():
        folder = hub.snapshot(name, revision, list(SMALL_FILES))
        if not _is_configured(folder):
            raise InputError(f"model: {name} has no config.json; name a transformers model")
        return Checkpoint(name, folder.name, folder, local=False)
    if not _is_configured(folder):
        raise InputError(
            f"model: {name} is not a folder with a config.json; "
            "give a hub name or a folder written by save_pretrained"
        )
    paths = small_files(folder) + (weight_files(folder) or sorted(folder.glob("*.bin")))
    paths += adapter_weights(folder) if has_adapter(folder) else []
    stamped = tuple(StampedFile(path, file_digest) for path in dict.fromkeys(paths))
    revision = digest({file.path.name: file.digest for file in stamped})
    return Checkpoint(name, revision, folder, local=True, stamped=stamped)


def _is_configured(folder: Path) -> bool:
    return (folder / "config.json").is_file() or has_adapter(folder)


def _is_whole(checkpoint: Checkpoint) -> bool:
    """Return whether a checkpoint has a configuration and full weights, here or on the hub."""
    if (checkpoint.folder / "config.json").is_file():
        with suppress(InputError):
            checkpoint.bytes_to_fetch()
            return True
    return False


def _base_of(adapter: Checkpoint, revision: str | None) -> Checkpoint:
    """Return the model that an adapter's configuration names, at this revision or else its own."""
    file = adapter.folder / ADAPTER_CONFIG
    fix = f"put its hub name or absolute path under base_model_name_or_path in {file}"
    try:
        config = json.loads(file.read_bytes())
        name = config["base_model_name_or_path"]
        revision = revision or config.get("revision")
    except (ValueError, KeyError, TypeError):
        name = None
    if not name or not isinstance(name, str):
        raise InputError(f"model: the adapter {adapter.name} does not name its base; {fix}")
    try:
        base = _resolve(_absolute_if_local(name), revision)
    except InputError as error:
        cause = str(error).removeprefix("model: ").rpartition(";")[0]
        raise InputError(
            f"model: the base of the adapter {adapter.name} is not found: {cause}; {fix}"
        ) from None
    if has_adapter(base.folder):
        raise InputError(
            f"model: the base of the adapter {adapter.name} has an adapter too; merge that one "
            f"with peft's merge_and_unload, and {fix}"
        )
    return base
