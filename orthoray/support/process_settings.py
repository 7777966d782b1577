"""Changing a setting of the whole process for a while, and giving the caller's back."""

import gc
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keep the garbage collector from running during the block."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def log_level(logger: logging.Logger, level: int) -> Iterator[None]:
    """Set the logger's level during the block.

    Its handlers are given back too, since a library may replace them when it is imported.
    """
    level_before = logger.level
    handlers = list(logger.handlers)
    propagates = logger.propagate
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(level_before)
        logger.handlers = handlers
        logger.propagate = propagates
