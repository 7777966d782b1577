"""Getting a Ray to work with: the caller's, a cluster's, or one of our own."""

import faulthandler
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from orthoray.plan.costs import CostEstimate
from orthoray.support.errors import InputError, RunError, first_line
from orthoray.support.process_settings import environment, log_level
from orthoray.sweep.cluster.import_path import job_config
from orthoray.sweep.cluster.local_ray import private_home, quiet
from orthoray.sweep.cluster.reaper import reaper
from orthoray.sweep.cluster.signals import own_signal_handlers

RETRIES = 5
"""For a killed worker or a lost node. A trial's own error is not retried."""
_DRIVER = {
    # A task that Ray's memory monitor kills is otherwise retried for ever, whatever max_retries.
    "RAY_task_oom_retries": str(RETRIES),
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or `uv run` uploads the working directory.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints even when told not to.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # The scheduler works out its own metric.
}
_WORKER = {
    # glibc would hand each step's temporaries back to the kernel, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


def ray_is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def connect(costs: CostEstimate) -> Iterator[bool]:
    """Yield whether the Ray is our own, so that no node will ever join it."""
    address = costs.execution.cluster
    with environment(_DRIVER):
        if ray_is_running():
            yield False
        elif address is None:
            with _own_ray(costs):
                yield True
        else:
            with joined(address):
                yield False


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Be a driver of the cluster at this address during the block."""
    with _driver():
        try:
            _init(address, _WORKER)
        except Exception as error:
            raise InputError(
                f"--address: cannot join {address} ({first_line(error)}); "
                "check that the cluster is up, and its token"
            ) from None
        yield


@contextmanager
def _own_ray(costs: CostEstimate) -> Iterator[None]:
    with quiet(), reaper() as marked, _driver():
        try:
            with private_home() as real_home, environment(marked):
                _init("local", _WORKER | real_home, **_local_resources(costs))
        except Exception as error:  # A timeout comes as a bare Exception, among others.
            cause = f"Ray did not start ({first_line(error)}), as happens on a busy machine"
            raise RunError(f"{cause}; its logs are under /tmp/ray/session_latest") from None
        yield


@contextmanager
def _driver() -> Iterator[None]:
    """Shut Ray down after the block, and undo what its driver has set for the whole process."""
    with ExitStack() as undo:
        import ray

        undo.enter_context(environment({"PYTHONBREAKPOINT": os.getenv("PYTHONBREAKPOINT", "")}))
        undo.enter_context(log_level(logging.getLogger("ray"), logging.ERROR))
        if not faulthandler.is_enabled():
            undo.callback(faulthandler.disable)
        try:
            yield
        finally:
            with _no_collection():
                ray.shutdown(wait_for_processes=True)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Collect the garbage now, and none during the block.

    Freeing an object reference calls Ray's core worker. While `ray.shutdown` runs, that is already
    shut down and still reachable, and the call ends the process. References that are in cycles
    would be freed by whichever thread next collects, at any moment.
    """
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _init(address: str, variables: dict[str, str], **options: Any) -> None:
    import ray

    options |= {"log_to_driver": False, "logging_level": logging.ERROR}
    with own_signal_handlers():
        ray.init(address, runtime_env={"env_vars": variables}, job_config=job_config(), **options)


def _local_resources(costs: CostEstimate) -> dict[str, Any]:
    return {
        "num_cpus": costs.workers * costs.execution.threads,
        "num_gpus": 0 if costs.execution.device == "cpu" else None,  # Ray counts them.
        "resources": {"TPU": 0},  # Counting TPUs asks a metadata address.
        "object_store_memory": costs.store_bytes(costs.workers),
        "include_dashboard": False,
    }
