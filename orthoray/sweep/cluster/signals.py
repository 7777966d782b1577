"""Keeping SIGTERM the caller's business while a Ray driver starts and stops."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def callers_signal_handlers() -> Iterator[None]:
    """Keep `ray.init` from setting signal handlers.

    It would set Python handlers that exit with codes of their own, and a native one that
    `ray.shutdown` resets to the system's default, behind Python's back. Putting the caller's back
    afterwards would leave seconds in which a SIGTERM skips all cleaning up.

    Ray has no option for the first, and reads the variable for the second only when it is
    imported. So this changes private names, and pyproject.toml allows only the tested releases.
    """
    from ray._private import ray_constants, utils

    with (
        patch.object(utils, "set_sigterm_handler", lambda _: None),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield
