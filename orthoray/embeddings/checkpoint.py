"""Finding a model's files, and naming exactly which model they are."""

import fnmatch
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from orthoray.support.credentials import masked_log
from orthoray.support.errors import InputError, first_line
from orthoray.support.files import digest, file_digest, slug
from orthoray.support.process_settings import log_level

_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.tiktoken")
# In order of preference: a repository often holds the same weights in both forms.
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A hub name, or the absolute path of a local folder."""
    revision: str
    """The hub's commit, or a digest of the local files."""
    folder: Path
    local: bool

    @property
    def key(self) -> str:
        """A name for the model's content, so that moving a folder changes nothing."""
        label = slug(Path(self.name).name)
        return digest(self.revision) if self.local else f"{label}-{self.revision[:12]}"

    def files(self) -> list[Path]:
        return _model_files(self.folder)

    def fetch_weights(self) -> None:
        for pattern in _WEIGHT_FILES:
            if not self.local:  # Even if some are there: weights may come in several files.
                _download(self.name, self.revision, [pattern])
            if any(self.folder.glob(pattern)):
                return
        raise self._no_weights()

    def bytes_to_fetch(self) -> int:
        """Return how much `fetch_weights` would download, or refuse as it would."""
        sizes = {path.name: 0 for own in _WEIGHT_FILES for path in self.folder.glob(own)}
        try:
            if not self.local:
                files = _download(self.name, self.revision, list(_WEIGHT_FILES), dry_run=True)
                sizes = {own.filename: (own.file_size or 1) * own.will_download for own in files}
        except InputError:  # Offline, a run uses the weights that it finds.
            if not sizes:
                raise
        for pattern in _WEIGHT_FILES:
            if names := fnmatch.filter(sizes, pattern):
                return sum(sizes[name] for name in names)
        raise self._no_weights()

    def _no_weights(self) -> InputError:
        return InputError(
            f"model: {self.name} has no model.safetensors or pytorch_model.bin; "
            "name a model with PyTorch weights"
        )


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Resolve a hub name or a folder. Of a hub model, only the small files are downloaded."""
    folder = Path(name)
    if folder.is_absolute():
        if not (folder / "config.json").is_file():
            raise InputError(
                f"model: {name} is not a folder with a config.json; "
                "give a hub name or a folder written by save_pretrained"
            )
        files = {path.name: file_digest(path) for path in _model_files(folder)}
        return Checkpoint(name, digest(files), folder, local=True)
    folder = Path(_download(name, revision, list(_SMALL_FILES)))
    if not (folder / "config.json").is_file():
        raise InputError(f"model: {name} has no config.json; name a transformers model")
    return Checkpoint(name, folder.name, folder, local=False)


def open_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Resolve a model as a user names it: a folder may be relative, and has no revisions."""
    if name.startswith((".", "~")) or os.path.isdir(name):
        name = os.path.abspath(os.path.expanduser(name))
    if revision is not None and os.path.isabs(name):
        raise InputError(f"revision: {name} is a local folder, which has none; remove `revision`")
    return find_checkpoint(name, revision)


def _model_files(folder: Path) -> list[Path]:
    weights = next((pattern for pattern in _WEIGHT_FILES if any(folder.glob(pattern))), "*.bin")
    return sorted({path for pattern in (*_SMALL_FILES, weights) for path in folder.glob(pattern)})


def _download(name: str, revision: str | None, patterns: list[str], dry_run: bool = False) -> Any:
    """Return the snapshot's folder; for a dry run, a record of each file."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    unmatched_patterns = logging.getLogger(snapshot_download.__module__)  # It warns of those.
    wants_telemetry = (
        "HF_HUB_DISABLE_TELEMETRY" in os.environ and not constants.HF_HUB_DISABLE_TELEMETRY
    )
    try:
        with (
            patch.object(constants, "HF_HUB_DISABLE_TELEMETRY", not wants_telemetry),
            disable_progress_bars(),
            log_level(unmatched_patterns, logging.ERROR),
            masked_log("huggingface_hub"),  # Its retries print HF_ENDPOINT, password and all.
        ):
            return snapshot_download(
                name,
                revision=revision,
                allow_patterns=patterns,
                ignore_patterns=["*/*"],
                dry_run=dry_run,
            )
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        wanted = f"{name}@{revision}" if revision else name
        raise InputError(
            f"model: {wanted} is no local folder, and the Hugging Face hub did not serve it "
            f"({first_line(error)}); check the full name, as in google-bert/bert-base-cased, "
            "the connection and, for a gated model, HF_TOKEN"
        ) from None
