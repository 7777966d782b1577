"""How MLflow is set while orthoray imports or calls it. The caller's settings come back after."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from orthoray.support.process_settings import environment, log_level

_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # The default waits for minutes.
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A pooled connection would go on writing to a database that has been replaced.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
    "MLFLOW_LOGGING_LEVEL": "ERROR",  # Importing MLflow sets its loggers to this.
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy.engine", "huey")
"""The loggers that MLflow configures when it is imported."""


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Make MLflow quiet and quick to give up, except where the user has set a variable."""
    unset = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    with ExitStack() as stack:
        stack.enter_context(environment(unset))
        for name in _LOGGERS:
            stack.enter_context(log_level(logging.getLogger(name), logging.ERROR))
        yield
