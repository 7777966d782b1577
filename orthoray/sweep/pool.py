"""Submitting tasks to Ray and collecting them: resources, a bound on the queue, and retries."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orthoray.embeddings.model import CachedModel
from orthoray.plan.costs import GpuMemory
from orthoray.plan.execution import Execution
from orthoray.support.errors import InputError
from orthoray.support.files import size_text
from orthoray.support.progress import duration, say
from orthoray.sweep.cluster.connection import RETRIES
from orthoray.sweep.worker import ModelFiles, Setup, gpu_memory_task, warm_up_task

_SECONDS_BETWEEN_LOOKS = 2

Resources = dict[str, float]
Handler = Callable[["ray.ObjectRef[Any]"], None]


@cache
def remote(function: Callable[..., Any]) -> Any:
    # Without max_calls=0, each GPU task would get a new process, and copy its layer again.
    return ray.remote(max_calls=0, max_retries=RETRIES)(function)


def _share(sharers: int) -> float:
    """Return each sharer's part of a GPU, in the ten-thousandths that Ray counts in."""
    return (10_000 // sharers) / 10_000


class Pool:
    """The running tasks, and the resources that each asks for.

    `when_idle` is called if the driver has to wait for GPU workers to start.
    """

    def __init__(
        self, execution: Execution, own_ray: bool, gpu: GpuMemory, when_idle: Callable[[], object]
    ) -> None:
        self.setup = Setup(execution.threads, require_cuda=execution.device == "cuda")
        self.own_ray = own_ray
        self.most_at_once = None if own_ray else execution.workers  # Our own Ray has just so many.
        self._execution = execution
        self._gpu = gpu
        self._when_idle = when_idle
        self._on_gpus = execution.device == "cuda"
        self._seeking_gpus = execution.device == "auto"
        self._gpu_bytes: float | None = None
        self._warming: list[ray.ObjectRef[Any]] = []
        self._running: dict[ray.ObjectRef[Any], Handler] = {}
        self._looked = -float("inf")
        self._unmet_since: float | None = None

    def _nodes(self) -> list[dict[str, Any]]:
        if time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            self._alive = [node for node in ray.nodes() if node["Alive"]]
            self._looked = time.monotonic()
        return self._alive

    def _least(self) -> Resources:
        """Return the resources of one stack.

        `auto` takes up GPUs that join later, and keeps to them while lost ones are replaced.
        """
        if self._seeking_gpus and not self._on_gpus:
            self._on_gpus = any(node["Resources"].get("GPU") for node in self._nodes())
        sharers = self._gpu.workers(self._gpu_bytes) if self._gpu_bytes else 1
        gpu = {"GPU": _share(sharers)}
        return {"CPU": self._execution.threads} | (gpu if self._on_gpus else {})

    def resources(self, whole_gpu: bool = False) -> Resources:
        if "GPU" in self._least() and self._gpu_bytes is None:
            sizes = self._measure_gpus()
            if self.own_ray and not sizes:  # Ray sees a GPU that torch cannot use.
                self._on_gpus = self._seeking_gpus = False
            else:  # On a cluster, such a GPU leaves the work to its node's CPUs.
                self._gpu_bytes = min(sizes, default=1e15)
        return self._least() | ({"GPU": 1} if whole_gpu and self._on_gpus else {})

    def stack_room(self) -> float:
        """Return the bytes that a stack may take; 0 on CPUs, where each trial is alone."""
        self.resources()
        return self._gpu.stack_room(self._gpu_bytes) if self._gpu_bytes else 0

    def warm_up(self, model: ModelFiles | None) -> None:
        """Have the workers import their libraries, and those that will extract load the model."""
        sharers = self._gpu.most_workers if self.slots() and self._on_gpus else 1
        task = remote(warm_up_task).options(
            num_cpus=self._execution.threads, num_gpus=_share(sharers) if self._on_gpus else 0
        )
        self._warming = [
            task.remote(self.setup, None if number % sharers else model)
            for number in range(min(self.slots() * sharers, self._cpu_slots()))
        ]

    def _cpu_slots(self) -> int:
        return sum(
            int(n["Resources"].get("CPU", 0) / self._execution.threads) for n in self._nodes()
        )

    def _measure_gpus(self) -> list[int]:
        """Return the usable GPUs' memory.

        With none up, the question makes the autoscaler start one.
        """
        if self._warming:  # Or the question would start one more worker.
            self._when_idle()
            ray.wait(self._warming, num_returns=len(self._warming))
        places: list[Any] = [
            NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            for node in self._nodes()
            if node["Resources"].get("GPU")
        ] or [None]
        task = remote(gpu_memory_task)
        asked = [
            task.options(num_cpus=0, num_gpus=0.001, scheduling_strategy=p).remote(self.setup)
            for p in places
        ]
        while ray.wait(asked, num_returns=len(asked), timeout=_SECONDS_BETWEEN_LOOKS)[1]:
            self.check_met()
        try:
            answers = ray.get(asked)
        except ray.exceptions.RayTaskError as error:
            raise InputError(f"--device cuda: {error.cause}") from None
        for cause in {answer for answer in answers if isinstance(answer, str)}:
            say(f"Warning: a GPU is left unused, and its work falls to CPUs: {cause}.")
        return [answer for answer in answers if isinstance(answer, int)]

    def check_fits(self, model: CachedModel) -> None:
        """Raise InputError if the model is too large for the smallest GPU."""
        self.resources()
        if self._gpu_bytes and model.bytes > 0.85 * self._gpu_bytes:
            raise InputError(
                f"model: {model.label} takes {size_text(model.bytes)} before any input, and a GPU "
                f"has {size_text(self._gpu_bytes)}; {model.memory_advice}use larger GPUs"
            )

    def slots(self) -> int:
        """Return how many stacks can run at once."""
        wanted = self._least()
        return sum(
            int(min(node["Resources"].get(name, 0) / amount for name, amount in wanted.items()))
            for node in self._nodes()
        )

    def check_met(self) -> None:
        """Raise InputError if no node has offered a stack's resources for too long.

        Ray would wait for ever for resources that no node has.
        """
        if self.slots():
            self._unmet_since = None
            return
        wanted = f"{self._execution.threads} CPU" + (" and a GPU" if self._on_gpus else "")
        fix = "change --device or --threads, or add such a node"
        if self._unmet_since is None and not self.own_ray:
            self._unmet_since = time.monotonic()
            patience = duration(self._execution.wait)
            say(f"No node offers {wanted}. Waiting up to {patience} for one to join (--wait).")
        if self._unmet_since is None or time.monotonic() > self._unmet_since + self._execution.wait:
            raise InputError(f"no node offers {wanted}; {fix}")

    def start(self, function: Callable[..., Any], *args: Any, whole_gpu: bool = False) -> Any:
        wanted = self.resources(whole_gpu)
        task = remote(function).options(num_cpus=wanted["CPU"], num_gpus=wanted.get("GPU", 0))
        return task.remote(self.setup, *args)

    def watch(self, task: "ray.ObjectRef[Any]", handler: Handler) -> None:
        self._running[task] = handler

    def has_room(self) -> bool:
        """Return whether another task may be submitted.

        More tasks are queued than can run, which is what tells an autoscaler to grow.
        """
        return len(self._running) < (self.most_at_once or 2 * self.slots() + 2)

    def has_idle_worker(self) -> bool:
        return len(self._running) < (self.most_at_once or self.slots())

    def collect_until(self, condition: Callable[[], bool]) -> None:
        """Hand finished tasks to their handlers, which may start more."""
        while self._running and not condition():
            done, _ = ray.wait(list(self._running), timeout=_SECONDS_BETWEEN_LOOKS)
            if done:
                self._running.pop(done[0])(done[0])
            else:
                self.check_met()

    def drain(self) -> None:
        self.collect_until(lambda: False)
