"""Keeping count of the GPU faults on each node, so that a bad one is named."""

import socket
from collections import Counter
from typing import NamedTuple

import ray

from orthoray.support.progress import say

_FAULTS_TO_NAME = 3


class Gpu(NamedTuple):
    """The card that a worker is bound to, or its cards if it runs a model on several."""

    node: str
    """Ray's ID of the node."""
    host: str
    numbers: tuple[str, ...]

    @classmethod
    def of_this_worker(cls) -> "Gpu":
        host = f"{socket.gethostname()} ({ray.util.get_node_ip_address()})"
        numbers = tuple(map(str, ray.get_gpu_ids()))
        return cls(ray.get_runtime_context().get_node_id(), host, numbers)

    def __str__(self) -> str:
        return f"GPU {','.join(self.numbers)} of {self.host}"


class FaultLog:
    def __init__(self) -> None:
        self._by_node: Counter[str] = Counter()

    def note(self, gpu: Gpu, cause: str) -> None:
        self._by_node[gpu.node] += 1
        if self._by_node[gpu.node] == _FAULTS_TO_NAME:
            say(
                f"Warning: the node {gpu.host} has had {_FAULTS_TO_NAME} CUDA faults, the last on "
                f"GPU {','.join(gpu.numbers)} ({cause}). Each time, the worker was replaced and "
                "its work retried. Run `orthoray doctor` there, or take the node out."
            )
