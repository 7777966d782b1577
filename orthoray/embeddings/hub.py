"""Downloading from the Hugging Face hub, without waiting for ever for one that does not answer.

The hub's client sets no time limit on its first requests. So the hub is asked once with a limit,
and if it stays silent, the files that are on this machine are used.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from orthoray.support.credentials import masked_log
from orthoray.support.errors import InputError, first_line
from orthoray.support.process_settings import log_level

SECONDS_BEFORE_USING_LOCAL_FILES = 5.0
SECONDS_BEFORE_GIVING_UP = 30.0
_SECONDS_REMEMBERED = 600


class _Contact(NamedTuple):
    when: float
    waited: float
    answered: bool


_contacts: dict[str, _Contact] = {}
"""The last attempt to reach each hub, so that a job of many models waits only once."""


def snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    """Download those of a model's files that match the patterns, and return their folder."""
    with _asking(name, revision):
        if not _answers(name, SECONDS_BEFORE_USING_LOCAL_FILES):
            with suppress(OSError):  # They are not all here.
                return Path(_download(name, revision, patterns, local_files_only=True))
            _insist(name, SECONDS_BEFORE_GIVING_UP)
        return Path(_download(name, revision, patterns))


def download_sizes(name: str, revision: str | None, patterns: list[str]) -> dict[str, int]:
    """Return the bytes that `snapshot` would download for each file; 0 if it is here already."""
    with _asking(name, revision):
        _insist(name, SECONDS_BEFORE_USING_LOCAL_FILES)
        files = _download(name, revision, patterns, dry_run=True)
    return {file.filename: (file.file_size or 1) * file.will_download for file in files}


def _download(
    name: str, revision: str | None, patterns: list[str], dry_run: bool = False, **options: bool
) -> Any:
    from huggingface_hub import snapshot_download

    chosen: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": ["*/*"], **options}
    return snapshot_download(name, revision=revision, dry_run=dry_run, **chosen)


def _insist(name: str, seconds: float) -> None:
    if not _answers(name, seconds):
        raise TimeoutError(f"no answer in {seconds:g} seconds")


def _answers(name: str, seconds: float) -> bool:
    """Return whether a request ends within this time. A quick failure counts as an answer."""
    from huggingface_hub import HfApi, constants

    started = time.monotonic()
    last = _contacts.get(constants.ENDPOINT)
    is_recent = last is not None and started - last.when < _SECONDS_REMEMBERED
    if last is not None and is_recent and (last.answered or last.waited >= seconds):
        return last.answered
    try:
        HfApi().model_info(name, timeout=seconds)
        answered = True
    except Exception:  # The download meets the same error, and reports it.
        answered = time.monotonic() - started < 0.9 * seconds
    _contacts[constants.ENDPOINT] = _Contact(started, seconds, answered)
    return answered


@contextmanager
def _asking(name: str, revision: str | None) -> Iterator[None]:
    """Keep the client quiet and its telemetry off, and turn its errors into InputError."""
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
            yield
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        wanted = f"{name}@{revision}" if revision else name
        raise InputError(
            f"model: {wanted} is no local folder, and the Hugging Face hub did not serve it "
            f"({first_line(error)}); check the full name, as in google-bert/bert-base-cased, "
            "the connection and, for a gated model, HF_TOKEN. Where there is no network, run "
            "`orthoray fetch` first on a machine that has one"
        ) from None
