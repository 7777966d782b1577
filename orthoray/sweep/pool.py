"""Submitting calls to Ray and collecting them: as tasks on CPUs, and to bound workers on GPUs."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import ray

from orthoray.embeddings.source import ExtractingSource
from orthoray.plan.cards import cards_needed
from orthoray.plan.costs import GpuMemory
from orthoray.plan.execution import Execution
from orthoray.support.errors import InputError
from orthoray.support.files import size_text
from orthoray.support.progress import duration, say
from orthoray.sweep import tasks
from orthoray.sweep.calls import Call, Handler, Resources, as_options, outcome_of
from orthoray.sweep.extraction_tasks import ModelFiles, warm_up_task
from orthoray.sweep.faults import FaultLog
from orthoray.sweep.gpu_workers import GpuWorkers
from orthoray.sweep.worker import Setup

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_OTHER_CARDS = 30
"""Once one card has been measured, the others get so long. Another job may be holding them."""
_WHOLE_CARD = GpuMemory(resident=1, trial=0, most_workers=1)
_UNLIMITED_BYTES = 1e15


class Pool:
    """The calls that have not ended, and the resources that each asks for.

    `is_local` is what `connect` yields. `gpu` and `worker_bytes` are what a worker holds on its GPU
    and on its node; a pool that trains nothing can do without them.
    """

    def __init__(
        self,
        execution: Execution,
        is_local: bool,
        gpu: GpuMemory = _WHOLE_CARD,
        worker_bytes: float = 0,
    ) -> None:
        self.setup = Setup(execution.threads, require_cuda=execution.device == "cuda")
        self.is_local = is_local
        self.most_at_once = None if is_local else execution.workers
        """The limit on open calls. A local Ray needs none, since it has only so many workers."""
        self.faults = FaultLog()
        self.on_running: Callable[[tuple[str, ...]], None] = lambda _: None
        """Is told the names of the trials that are being trained, whenever the driver waits."""
        self._execution = execution
        self._gpu = gpu
        self._worker_bytes = worker_bytes
        self._on_gpus = execution.device == "cuda"
        self._seeking_gpus = execution.device == "auto"
        self._card_bytes: float | None = None
        self._workers_a_card = 1
        self._gpu_workers = GpuWorkers(self.setup, self.faults, self._most_workers)
        self._warming: list[ray.ObjectRef[Any]] = []
        self._tasks: dict[ray.ObjectRef[Any], Call] = {}
        self._task_resources: Resources = {}
        self._alive_nodes: list[dict[str, Any]] = []
        self._nodes_listed_at = -math.inf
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
        if time.monotonic() > self._nodes_listed_at + _SECONDS_BETWEEN_LOOKS:
            self._alive_nodes = [node for node in ray.nodes() if node["Alive"]]
            self._nodes_listed_at = time.monotonic()
        barred = self._gpu_workers.barred_nodes
        return [node for node in self._alive_nodes if node["NodeID"] not in barred]

    def _wants_gpus(self) -> bool:
        """Return whether calls should go to GPUs.

        `--device auto` takes up GPUs that join later, and keeps to them while lost ones are
        replaced.
        """
        if self._seeking_gpus and not self._on_gpus:
            self._on_gpus = any(node["Resources"].get("GPU") for node in self._nodes())
        return self._on_gpus

    def on_gpus(self) -> bool:
        """Return whether calls go to GPUs. The first time that they would, the cards are tried."""
        if self._wants_gpus() and self._card_bytes is None:
            self._measure_gpus()
        return self._on_gpus

    def resources(self, whole_gpus: int = 0) -> Resources:
        """Return what a worker asks for: a share of a GPU for stacks, or whole ones for a model."""
        if not self._wants_gpus():
            return self._host_resources()
        share = (10_000 // self._workers_a_card) / 10_000  # Ray counts in ten-thousandths.
        return self._host_resources() | {"GPU": whole_gpus or share}

    def _host_resources(self, weight_bytes: float = 0) -> Resources:
        """Return a worker's CPUs and, on a cluster, its memory, so that no node takes too many."""
        memory = 0 if self.is_local else math.ceil(self._worker_bytes + weight_bytes)
        return {"CPU": self._execution.threads} | ({"memory": memory} if memory else {})

    def stack_room(self) -> float:
        """Return the bytes that a stack may take. On CPUs it is 0, so that each trial is alone."""
        return self._gpu.stack_room(self._card_bytes or 0) if self.on_gpus() else 0

    def warm_up(self, model: ModelFiles | None) -> None:
        """Start the workers. Those on CPUs also load the model that they will extract with."""
        if self._wants_gpus():
            self._start_one_worker_a_card()
            return
        self._warming = [
            self.start_task(warm_up_task, model, name="start a worker") for _ in range(self.slots())
        ]

    def _start_one_worker_a_card(self) -> None:
        """Ask for a worker on each card. With no card up, one request wakes an autoscaler."""
        whole_card = self.resources(whole_gpus=1)
        self._gpu_workers.use(whole_card)
        self._gpu_workers.hire(max(1, self.slots(whole_card)))

    def _measure_gpus(self) -> None:
        """Have a worker try each card, and decide from the smallest how many workers share one."""
        self._try_each_card()
        greetings = list(self._gpu_workers.greetings.values())
        sizes = [greeting.bytes for greeting in greetings if greeting.bytes]
        if not sizes and self.setup.require_cuda:
            raise InputError(f"--device cuda: {greetings[0].obstacle}")
        if not sizes and self.is_local:
            self._on_gpus = False
            self._seeking_gpus = False
            self._gpu_workers.release()
            return
        # If no card of a cluster is usable, the CPUs of their nodes do the work.
        self._card_bytes = min(sizes, default=_UNLIMITED_BYTES)
        # Ray fills one card before it uses the next, so few workers must have large shares.
        cards = max(1, self.slots(self.resources(whole_gpus=1)))
        possible = self.slots(self._host_resources() | {"GPU": 1e-3})
        wanted_a_card = max(1, min(possible, self.most_at_once or possible) // cards)
        self._workers_a_card = min(self._gpu.workers(self._card_bytes), wanted_a_card)

    def _try_each_card(self) -> None:
        workers = self._gpu_workers
        deadline = math.inf
        self._start_one_worker_a_card()
        while (workers.starting or not workers.greetings) and time.monotonic() < deadline:
            self._collect_one(workers.awaited())
            if not workers.greetings:
                self._start_one_worker_a_card()  # This replaces any worker that has died.
            elif deadline == math.inf:
                deadline = time.monotonic() + _SECONDS_FOR_OTHER_CARDS

    def release_gpus(self) -> None:
        """End the GPU workers, which must be idle. The next call starts new ones."""
        self._gpu_workers.release()

    def check_fits(self, model: ExtractingSource) -> None:
        """Raise InputError if the model does not fit on its number of the smallest GPU."""
        card_bytes = self._card_bytes if self.on_gpus() else None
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
        if len(self._gpu_workers):
            return self._gpu_workers.resources
        return self._task_resources if self._tasks else self.resources()

    def _most_workers(self, resources: Resources) -> int:
        fitting = self.slots(resources)
        return max(1, fitting) if self.is_local else self.most_at_once or 2 * fitting + 2

    def check_met(self) -> None:
        """Raise InputError if no node has offered a worker's resources for too long.

        Ray would wait for ever for resources that no node has.
        """
        if self.slots():
            self._unmet_since = None
            return
        wanted, fix = self._shortage()
        if self._unmet_since is None and not self.is_local:
            self._unmet_since = time.monotonic()
            patience = duration(self._execution.wait)
            say(f"No node offers {wanted}. Waiting up to {patience} for one to join (--wait).")
        if self._unmet_since is None or time.monotonic() > self._unmet_since + self._execution.wait:
            raise InputError(f"no node offers {wanted}; {fix}, or add such a node")

    def _shortage(self) -> tuple[str, str]:
        """Return, in words, what no node offers, and what the user can change."""
        wanted = dict(self._wanted_now())
        memory = wanted.pop("memory", 0)
        cpus = f"{self._execution.threads} CPU"
        gpus = wanted.get("GPU", 0)
        if self.slots(wanted):
            return f"{size_text(memory)} of memory for a worker", "ask for more memory"
        if gpus > 1:
            return f"{cpus} and {gpus} GPUs", "change the model's `gpus`"
        return f"{cpus} and a GPU" if gpus else cpus, "change --device or --threads"

    def start_task(
        self, function: Callable[..., Any], *arguments: Any, name: str, weight_bytes: float = 0
    ) -> "ray.ObjectRef[Any]":
        """Start a task on a CPU, and return its result for other calls to take as an argument."""
        options = as_options(self._host_resources(weight_bytes))
        return tasks.start_task(
            function, self.setup, *arguments, keep_worker=not self.is_local, name=name, **options
        )

    def submit(
        self,
        handler: Handler,
        function: Callable[..., Any],
        *arguments: Any,
        name: str,
        trials: Sequence[str] = (),
        whole_gpus: int = 0,
        weight_bytes: float = 0,
    ) -> None:
        """Have a worker call `function(setup, *arguments)`, and the handler take the outcome.

        `name` says what the call does, and `trials` names those that it trains. A call that loads
        a model takes `whole_gpus` on GPUs, and `weight_bytes` more of memory on CPUs.
        """
        call = Call(name, function, arguments, handler, tuple(trials))
        if not self.on_gpus():
            task = self.start_task(function, *arguments, name=name, weight_bytes=weight_bytes)
            self._tasks[task] = call
            self._task_resources = self._host_resources(weight_bytes)
            return
        wanted = self.resources(whole_gpus)
        if wanted != self._gpu_workers.resources:
            self.collect_until(lambda: not len(self._gpu_workers))
            self._gpu_workers.use(wanted)
        self._gpu_workers.submit(call)

    def _open_calls(self) -> int:
        return len(self._tasks) + len(self._gpu_workers)

    def has_room(self) -> bool:
        """Return whether another call may be submitted.

        More calls are queued than can run, which is what tells an autoscaler to grow.
        """
        return self._open_calls() < (self.most_at_once or 2 * self.slots() + 2)

    def _running_trials(self) -> tuple[str, ...]:
        """Return the trials of the calls that are under way. Ray starts the oldest tasks first."""
        calls = [*islice(self._tasks.values(), self.slots()), *self._gpu_workers.running_calls()]
        return tuple(trial for call in calls for trial in call.trials)

    def collect_until(self, condition: Callable[[], bool]) -> None:
        """Hand finished calls to their handlers, which may submit more."""
        while self._open_calls() and not condition():
            self._collect_one([*self._gpu_workers.awaited(), *self._tasks])
        self.on_running(self._running_trials())

    def _collect_one(self, awaited: list["ray.ObjectRef[Any]"]) -> None:
        self.on_running(self._running_trials())
        done, _ = ray.wait(awaited, timeout=_SECONDS_BETWEEN_LOOKS)
        if not done:
            self.check_met()
            self._gpu_workers.dispatch()  # Nodes may have joined meanwhile.
        elif done[0] in self._tasks:
            self._tasks.pop(done[0]).handler(outcome_of(done[0]))
        else:
            self._gpu_workers.collect(done[0])

    def drain(self) -> None:
        self.collect_until(lambda: False)
