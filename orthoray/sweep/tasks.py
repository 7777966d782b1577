"""Running a function as a Ray task, on a worker that is kept for the job's next task."""

from collections.abc import Callable
from functools import cache
from typing import Any

import ray

from orthoray.sweep.cluster.connection import RETRIES


def start_task(
    function: Callable[..., Any], *arguments: Any, keep_worker: bool, **options: Any
) -> "ray.ObjectRef[Any]":
    """Start a task with Ray's `options`, such as its name, and return its result's reference."""
    return _remote_call().options(**options).remote(function, keep_worker, *arguments)


@cache
def _remote_call() -> Any:
    return ray.remote(max_retries=RETRIES)(_call)


def _call(function: Callable[..., Any], keep_worker: bool, *arguments: Any) -> Any:
    if keep_worker:
        _keep_this_worker()
    return function(*arguments)


@cache
def _keep_this_worker() -> "ray.ObjectRef[None]":
    """Make this worker the owner of an object, which keeps it alive until its job ends.

    Ray ends any other worker that has been idle for a second while its node's CPUs are taken. When
    two jobs share a cluster, each task would then start a new process, and import torch again.
    Actors would stay too, but they would hold their CPUs, and the other job would have to wait.
    """
    return ray.put(None)
