"""Calling transformers: quietly, away from the hub, and with errors that name a fix."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from orthoray.support.errors import InputError, first_line
from orthoray.support.process_settings import environment, log_level


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers' warnings and progress bars off the screen, and it away from the hub.

    Some architectures ask the hub for compiled kernels as they are imported, built or first run.
    """
    from huggingface_hub import constants
    from transformers.utils.logging import set_tqdm_hook

    usual = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        with (
            log_level(logging.getLogger("transformers"), logging.ERROR),
            patch.object(constants, "HF_HUB_OFFLINE", True),
            environment({"USE_HUB_KERNELS": "NO"}),
        ):
            yield
    finally:
        set_tqdm_hook(usual)


@contextmanager
def reading(what: str, folder: Path) -> Iterator[Any]:
    """Yield transformers, and turn its failures to read a part of a model into InputError."""
    import torch
    import transformers

    try:
        with quietly():
            yield transformers
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except ImportError as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(
            f"model: the {what} in {folder} needs a package that is missing ({cause}); "
            "install it with pip"
        ) from None
    except Exception as error:  # A damaged file surfaces as whatever its parser raises.
        raise InputError(
            f"model: cannot load the {what} in {folder} ({first_line(error)}); "
            "download or save the model again"
        ) from None


def load_config(folder: Path) -> Any:
    """Return a model's configuration, without its saved wishes for how it is called."""
    with reading("configuration", folder) as library:
        config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for part in _with_parts(config):
        part.return_dict = True
        if part._attn_implementation not in ("eager", "sdpa"):  # Others may be code on the hub.
            part._attn_implementation = None
    return config


def _with_parts(config: Any) -> Iterator[Any]:
    yield config
    for name in config.sub_configs:
        if hasattr(part := getattr(config, name, None), "sub_configs"):
            yield from _with_parts(part)
