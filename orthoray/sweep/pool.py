"""Submitting calls to Ray and collecting them: as tasks on CPUs, and to bound workers on GPUs."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import ray

from orthoray.embeddings.model import CachedModel
from orthoray.plan.cards import cards_needed
from orthoray.plan.costs import GpuMemory
from orthoray.plan.execution import Execution
from orthoray.support.errors import InputError
from orthoray.support.files import size_text
from orthoray.support.progress import duration, say
from orthoray.sweep.cluster.connection import RETRIES
from orthoray.sweep.faults import FaultLog
from orthoray.sweep.gpu_workers import Call, GpuWorkers, Handler, Resources, outcome_of
from orthoray.sweep.worker import ModelFiles, Setup, warm_up_task

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_OTHER_CARDS = 30
"""Once one card has been measured, the others get so long. Another job may be holding them."""


@cache
def _remote(function: Callable[..., Any]) -> Any:
    return ray.remote(max_retries=RETRIES)(function)


class Pool:
    """The calls that have not ended, and the resources that each asks for.

    `when_idle` is called if the driver has to wait for GPU workers to start.
    """

    def __init__(
        self, execution: Execution, own_ray: bool, gpu: GpuMemory, when_idle: Callable[[], object]
    ) -> None:
        self.setup = Setup(execution.threads, require_cuda=execution.device == "cuda")
        self.own_ray = own_ray
        self.most_at_once = None if own_ray else execution.workers  # Our own Ray has just so many.
        self.faults = FaultLog()
        self._execution = execution
        self._gpu = gpu
        self._when_idle = when_idle
        self._on_gpus = execution.device == "cuda"
        self._seeking_gpus = execution.device == "auto"
        self._gpu_bytes: float | None = None
        self._sharers = 1
        self._gpu_workers = GpuWorkers(self.setup, self.faults, self._most_workers)
        self._warming: list[ray.ObjectRef[Any]] = []
        self._tasks: dict[ray.ObjectRef[Any], Handler] = {}
        self._looked = -float("inf")
        self._unmet_since: float | None = None

    def close(self) -> None:
        """End the GPU workers, and let go of the tasks and of all that they were given.

        The few open tasks run out, or end with Ray. `ray.cancel` can race with a task's reply, and
        then ends the caller's process ("Tried to complete task that was not pending").
        """
        self._gpu_workers.release()
        self._warming.clear()
        self._tasks.clear()

    def _nodes(self) -> list[dict[str, Any]]:
        if time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            self._alive = [node for node in ray.nodes() if node["Alive"]]
            self._looked = time.monotonic()
        barred = self._gpu_workers.barred_nodes
        return [node for node in self._alive if node["NodeID"] not in barred]

    def _wants_gpus(self) -> bool:
        """`auto` takes up GPUs that join later, and keeps to them while lost ones are replaced."""
        if self._seeking_gpus and not self._on_gpus:
            self._on_gpus = any(node["Resources"].get("GPU") for node in self._nodes())
        return self._on_gpus

    def on_gpus(self) -> bool:
        """Return whether calls go to GPUs. The first time that they would, the cards are tried."""
        if self._wants_gpus() and self._gpu_bytes is None:
            self._measure_gpus()
        return self._on_gpus

    def resources(self, whole_gpus: int = 0) -> Resources:
        """Return what a worker has: a share of a GPU for stacks, or whole ones for a model."""
        cpus: Resources = {"CPU": self._execution.threads}
        share = (10_000 // self._sharers) / 10_000  # Ray counts in ten-thousandths.
        return cpus | {"GPU": whole_gpus or share} if self._wants_gpus() else cpus

    def stack_room(self) -> float:
        """Return the bytes that a stack may take; 0 on CPUs, where each trial is alone."""
        return self._gpu.stack_room(self._gpu_bytes or 0) if self.on_gpus() else 0

    def warm_up(self, model: ModelFiles | None) -> None:
        """Start the workers. Those on CPUs also load the model that they will extract with."""
        if self._wants_gpus():
            self._start_one_worker_a_card()
            return
        task = _remote(warm_up_task).options(num_cpus=self._execution.threads)
        self._warming = [task.remote(self.setup, model) for _ in range(self.slots())]

    def _start_one_worker_a_card(self) -> None:
        """With no card up, asking for one worker makes the autoscaler start a node."""
        self._gpu_workers.use(whole := self.resources(whole_gpus=1))
        self._gpu_workers.hire(max(1, self.slots(whole)))

    def _measure_gpus(self) -> None:
        """Have a worker try each card, and decide from the smallest how many share one."""
        workers, deadline = self._gpu_workers, float("inf")
        self._start_one_worker_a_card()
        self._when_idle()
        while (workers.starting or not workers.greetings) and time.monotonic() < deadline:
            self._collect_one(workers.awaited())
            if not workers.greetings:
                self._start_one_worker_a_card()  # In place of any that died.
            elif deadline == float("inf"):
                deadline = time.monotonic() + _SECONDS_FOR_OTHER_CARDS
        sizes = [greeting.bytes for greeting in workers.greetings.values() if greeting.bytes]
        if not sizes and self.setup.require_cuda:
            raise InputError(f"--device cuda: {next(iter(workers.greetings.values())).obstacle}")
        if not sizes and self.own_ray:
            self._on_gpus = self._seeking_gpus = False
            workers.release()
            return
        self._gpu_bytes = min(sizes, default=1e15)  # On a cluster, their nodes' CPUs do the work.
        # Ray fills one card before it uses the next, so few workers must have large shares.
        cards = max(1, self.slots(self.resources(whole_gpus=1)))
        possible = self.slots({"CPU": self._execution.threads, "GPU": 1e-3})
        a_card = max(1, min(possible, self.most_at_once or possible) // cards)
        self._sharers = min(self._gpu.workers(self._gpu_bytes), a_card)

    def release_gpus(self) -> None:
        """End the GPU workers, which must be idle. The next call starts new ones."""
        self._gpu_workers.release()

    def check_fits(self, model: CachedModel) -> None:
        """Raise InputError if the model is too large for so many of the smallest GPU."""
        card_bytes = self._gpu_bytes if self.on_gpus() else None
        if card_bytes and (needed := cards_needed(model.bytes, card_bytes)) > model.gpus:
            raise InputError(
                f"model: {model.label} takes {size_text(model.bytes)} before any input, and a GPU "
                f"has {size_text(card_bytes)}; {model.memory_advice}spread it with `gpus: {needed}`"
            )

    def slots(self, wanted: Resources | None = None) -> int:
        """Return how many workers with these resources fit; by default, with those now in use."""
        wanted = wanted or self._wanted_now()
        return sum(
            int(min(node["Resources"].get(name, 0) / amount for name, amount in wanted.items()))
            for node in self._nodes()
        )

    def _wanted_now(self) -> Resources:
        return self._gpu_workers.resources if len(self._gpu_workers) else self.resources()

    def _most_workers(self, resources: Resources) -> int:
        fitting = self.slots(resources)
        return max(1, fitting) if self.own_ray else self.most_at_once or 2 * fitting + 2

    def check_met(self) -> None:
        """Raise InputError if no node has offered a worker's resources for too long.

        Ray would wait for ever for resources that no node has.
        """
        if self.slots():
            self._unmet_since = None
            return
        gpus = self._wanted_now().get("GPU", 0)
        wanted, fix = f"{self._execution.threads} CPU", "change --device or --threads"
        if gpus > 1:
            wanted, fix = f"{wanted} and {gpus} GPUs", "change the model's `gpus`"
        elif gpus:
            wanted += " and a GPU"
        if self._unmet_since is None and not self.own_ray:
            self._unmet_since = time.monotonic()
            patience = duration(self._execution.wait)
            say(f"No node offers {wanted}. Waiting up to {patience} for one to join (--wait).")
        if self._unmet_since is None or time.monotonic() > self._unmet_since + self._execution.wait:
            raise InputError(f"no node offers {wanted}; {fix}, or add such a node")

    def start_task(self, function: Callable[..., Any], *arguments: Any) -> "ray.ObjectRef[Any]":
        """Start a task on a CPU, and return its result for other calls to take as an argument."""
        task = _remote(function).options(num_cpus=self._execution.threads)
        return task.remote(self.setup, *arguments)

    def submit(
        self, handler: Handler, function: Callable[..., Any], *arguments: Any, whole_gpus: int = 0
    ) -> None:
        """Have a worker call `function(setup, *arguments)`, and the handler take the outcome."""
        if not self.on_gpus():
            self._tasks[self.start_task(function, *arguments)] = handler
            return
        workers, wanted = self._gpu_workers, self.resources(whole_gpus)
        if wanted != workers.resources:
            self.collect_until(lambda: not len(workers))
            workers.use(wanted)
        workers.submit(Call(function, arguments, handler))

    def _open_calls(self) -> int:
        return len(self._tasks) + len(self._gpu_workers)

    def has_room(self) -> bool:
        """Return whether another call may be submitted.

        More calls are queued than can run, which is what tells an autoscaler to grow.
        """
        return self._open_calls() < (self.most_at_once or 2 * self.slots() + 2)

    def has_idle_worker(self) -> bool:
        return self._open_calls() < (self.most_at_once or self.slots())

    def collect_until(self, condition: Callable[[], bool]) -> None:
        """Hand finished calls to their handlers, which may submit more."""
        while self._open_calls() and not condition():
            self._collect_one([*self._gpu_workers.awaited(), *self._tasks])

    def _collect_one(self, awaited: list["ray.ObjectRef[Any]"]) -> None:
        done, _ = ray.wait(awaited, timeout=_SECONDS_BETWEEN_LOOKS)
        if not done:
            self.check_met()
            self._gpu_workers.dispatch()  # To the nodes that have joined.
        elif done[0] in self._tasks:
            self._tasks.pop(done[0])(outcome_of(done[0]))
        else:
            self._gpu_workers.collect(done[0])

    def drain(self) -> None:
        self.collect_until(lambda: False)
