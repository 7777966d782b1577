"""Getting a Ray to work with: the caller's, a cluster's, or a local one that orthoray starts."""

import faulthandler
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from orthoray.plan.execution import Execution, LocalSize
from orthoray.support.allocation import may_use_gpus
from orthoray.support.errors import InputError, first_line
from orthoray.support.process_settings import collector_paused, environment, log_level
from orthoray.sweep.cluster.import_path import job_config
from orthoray.sweep.cluster.local_ray import note_small_shared_memory, private_home, quiet
from orthoray.sweep.cluster.reaper import reaper
from orthoray.sweep.cluster.signals import callers_signal_handlers
from orthoray.sweep.cluster.start_failures import start_failure
from orthoray.sweep.cluster.temporary import by_a_short_path, scratch_root

RETRIES = 5
"""How often work is retried after its worker or node is lost. A trial's error is not retried."""
_DRIVER_VARIABLES = {
    # A task that Ray's memory monitor kills is otherwise retried for ever, whatever max_retries.
    "RAY_task_oom_retries": str(RETRIES),
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise `uv run` uploads the working directory.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # The newer reporter prints even when it is told not to.
}
_ONE_WORKER = LocalSize(workers=1, store_bytes=10**8)


def ray_is_running() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and bool(ray.is_initialized())


@contextmanager
def connect(execution: Execution, size: LocalSize = _ONE_WORKER) -> Iterator[bool]:
    """Be connected to a Ray during the block, and yield whether it is a local one.

    A local Ray, of this size, is started if the caller has no Ray and names no cluster. No node
    will ever join it, and no other job shares it.
    """
    with environment(_DRIVER_VARIABLES):
        if ray_is_running():
            yield False
        elif execution.cluster is None:
            with _local_ray(execution, size):
                yield True
        else:
            with joined(execution.cluster):
                yield False


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Be a driver of the cluster at this address during the block."""
    with _shutting_down():
        try:
            _init(address)
        except Exception as error:
            raise InputError(
                f"--address: cannot join {address} ({first_line(error)}); "
                "check that the cluster is up, and its token"
            ) from None
        yield


@contextmanager
def _local_ray(execution: Execution, size: LocalSize) -> Iterator[None]:
    scratch = scratch_root()
    resources = _local_resources(execution, size)
    note_small_shared_memory(size.store_bytes, scratch)
    with (
        by_a_short_path(scratch) as short_path,
        environment({"RAY_TMPDIR": str(short_path)}),
        quiet(),
        reaper() as mark,
        _shutting_down(),
    ):
        with private_home() as real_home, environment(mark):
            try:
                _init("local", runtime_env={"env_vars": real_home}, **resources)
            except Exception as error:  # A timeout comes as a bare Exception, among others.
                raise start_failure(error, scratch, os.getpid()) from None
        yield


@contextmanager
def _shutting_down() -> Iterator[None]:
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
    with collector_paused():
        yield


def _init(address: str, **options: Any) -> None:
    import ray

    with callers_signal_handlers():
        ray.init(
            address,
            job_config=job_config(),
            log_to_driver=False,
            logging_level=logging.ERROR,
            **options,
        )


def _local_resources(execution: Execution, size: LocalSize) -> dict[str, Any]:
    uses_gpus = execution.device == "cuda" or (execution.device == "auto" and may_use_gpus())
    return {
        "num_cpus": size.workers * execution.threads,
        "num_gpus": None if uses_gpus else 0,  # Ray counts those in CUDA_VISIBLE_DEVICES.
        "resources": {"TPU": 0},  # Counting TPUs asks a metadata address.
        "object_store_memory": size.store_bytes,
        "include_dashboard": False,
    }
