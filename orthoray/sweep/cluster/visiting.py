"""Calling a function on each GPU node of a cluster that somebody else started."""

from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orthoray.support.errors import RunError, first_line
from orthoray.support.progress import duration


def gpu_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]


def on_each_gpu_node(function: Callable[[], Any], wait: float) -> Iterator[Any]:
    """Yield each node's result, or a RunError. The function gets a whole GPU and a new process.

    With no such node up, one call is made all the same, which makes an autoscaler start one.
    """
    task = ray.remote(num_gpus=1, max_calls=1, max_retries=0)(function)
    calls = {}
    for node in gpu_nodes():
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        calls[task.options(name=f"try {name}", scheduling_strategy=there).remote()] = name
    calls = calls or {task.remote(): "the cluster"}
    ray.wait(list(calls), num_returns=len(calls), timeout=wait)
    for call, name in calls.items():
        try:
            yield ray.get(call, timeout=0)
        except ray.exceptions.GetTimeoutError:  # The call is dropped when the driver leaves.
            yield RunError(f"{name} had no free GPU for {duration(wait)} (--wait)")
        except ray.exceptions.RayError as error:
            yield RunError(f"{name}: {first_line(getattr(error, 'cause', error))}")
