"""Workers on GPUs, each bound to its card.

They are actors, since the worker of a task serves whichever card is free, and so comes to hold a
context on each. The driver queues their calls and retries them itself: Ray would retry an actor's
call on that actor alone, and so on the card that has just failed.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
import torch

from orthoray.support.devices import DeviceFaultError, raise_if_broken
from orthoray.support.errors import RunError, first_line
from orthoray.support.progress import say
from orthoray.sweep.calls import Call, Resources, as_options, outcome_of
from orthoray.sweep.cluster.connection import RETRIES
from orthoray.sweep.faults import FaultLog, Gpu
from orthoray.sweep.worker import Setup, granted_gpus

_MOST_CALLS = 2
"""A worker gets its next call ahead of time, since the driver may be busy when one ends."""
_WORKER_LOST = DeviceFaultError, ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError
"""The errors after which a worker is gone. The last comes when Ray's memory monitor kills it."""


class Greeting(NamedTuple):
    """What a worker reports of its card when it has started."""

    gpu: Gpu
    bytes: int
    """The memory of the card, or 0 if torch cannot use it."""
    obstacle: str | None


class _GpuActor:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def greet(self) -> Greeting:
        devices, obstacle = granted_gpus()
        sizes = [torch.cuda.get_device_properties(device).total_memory for device in devices]
        return Greeting(Gpu.of_this_worker(), min(sizes, default=0), obstacle)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        devices = self._setup.devices()
        try:
            return function(self._setup, *arguments)
        except Exception as error:
            for device in devices:
                raise_if_broken(device, error)
            raise


@dataclass(eq=False)
class _Worker:
    actor: Any
    hello: "ray.ObjectRef[Greeting]"
    greeting: Greeting | None = None
    """This is None until Ray has found the worker a card."""
    calls: dict["ray.ObjectRef[Any]", Call] = field(default_factory=dict)


class GpuWorkers:
    """Workers that all have the same resources, and the calls that wait for them.

    `most` returns how many to ask Ray for. Those that find no card tell an autoscaler to grow.
    """

    def __init__(self, setup: Setup, faults: FaultLog, most: Callable[[Resources], int]) -> None:
        self._setup = setup
        self._faults = faults
        self._most = most
        self.resources: Resources = {}
        self.greetings: dict[Gpu, Greeting] = {}
        self._workers: list[_Worker] = []
        self._queue: deque[Call] = deque()
        self._failed_starts = 0

    def __len__(self) -> int:
        """Return the number of calls that have not ended."""
        return len(self._queue) + sum(len(worker.calls) for worker in self._workers)

    def use(self, resources: Resources) -> None:
        """Give later workers these resources. No call may be open if they are new."""
        if resources != self.resources:
            self.release()
            self.resources = resources

    def release(self) -> None:
        """End all workers, which frees their cards, and forget their calls."""
        self._queue.clear()
        while self._workers:
            ray.kill(self._workers.pop().actor)

    def hire(self, wanted: int) -> None:
        """Ask Ray for workers, until so many can take calls or are starting."""
        able = sum(self._may_work(worker.greeting) for worker in self._workers)
        for _ in range(min(wanted, self._most(self.resources)) - able):
            actor_class: Any = ray.remote(_GpuActor)
            actor = actor_class.options(**as_options(self.resources)).remote(self._setup)
            self._workers.append(_Worker(actor, actor.greet.remote()))

    def _may_work(self, greeting: Greeting | None) -> bool:
        """Return whether a worker can take calls.

        Without `--device cuda`, one whose card is unusable works on its node's CPUs.
        """
        return greeting is None or not (greeting.obstacle and self._setup.require_cuda)

    @property
    def barred_nodes(self) -> set[str]:
        """The nodes on which no worker that has started can work."""
        nodes = {gpu.node for gpu in self.greetings}
        return nodes - {gpu.node for gpu, found in self.greetings.items() if self._may_work(found)}

    @property
    def starting(self) -> int:
        return sum(worker.greeting is None for worker in self._workers)

    def submit(self, call: Call) -> None:
        self._queue.append(call)
        self.dispatch()

    def awaited(self) -> list["ray.ObjectRef[Any]"]:
        """Return what each worker will finish next."""
        greetings = [worker.hello for worker in self._workers if worker.greeting is None]
        return greetings + [next(iter(worker.calls)) for worker in self._workers if worker.calls]

    def running_calls(self) -> list[Call]:
        return [next(iter(worker.calls.values())) for worker in self._workers if worker.calls]

    def collect(self, reference: "ray.ObjectRef[Any]") -> None:
        """Act on one of `awaited` that has finished."""
        [worker] = (
            worker for worker in self._workers if reference in (worker.hello, *worker.calls)
        )
        outcome = outcome_of(reference)
        if worker.greeting is None:
            self._welcome(worker, outcome)
            self.dispatch()
            return
        call = worker.calls.pop(reference)
        fault = getattr(outcome, "cause", None)
        if isinstance(fault, DeviceFaultError):
            self._faults.note(worker.greeting.gpu, str(fault))
            outcome = DeviceFaultError(f"{fault}, the last time on {worker.greeting.gpu}")
        if isinstance(outcome, _WORKER_LOST):
            call.lost_on.append(worker.greeting.gpu)
            self._dismiss(worker)
            if len(call.lost_on) <= RETRIES:
                self._queue.appendleft(call)
                self.dispatch()
                return
        self.dispatch()
        call.handler(outcome)

    def _welcome(self, worker: _Worker, greeting: Greeting | Exception) -> None:
        if isinstance(greeting, Exception):
            self._dismiss(worker)
            self._failed_starts += 1
            if self._failed_starts > RETRIES * self._most(self.resources):
                raise RunError(f"workers on GPUs keep failing to start: {first_line(greeting)}")
            return
        self._failed_starts = 0
        if greeting.obstacle and greeting.gpu not in self.greetings:
            rest = "" if self._setup.require_cuda else ", and its work falls to CPUs"
            say(f"Warning: {greeting.gpu} is left unused{rest}: {greeting.obstacle}.")
        worker.greeting = greeting
        self.greetings[greeting.gpu] = greeting

    def _dismiss(self, worker: _Worker) -> None:
        ray.kill(worker.actor)
        self._workers.remove(worker)
        self._queue.extendleft(reversed(worker.calls.values()))

    def dispatch(self) -> None:
        """Give the waiting calls to workers, each away from the cards that have lost it."""
        self.hire(len(self))
        cards = {
            worker: worker.greeting.gpu
            for worker in self._workers
            if worker.greeting and self._may_work(worker.greeting)
        }
        if not cards:
            return
        for call in list(self._queue):
            elsewhere = [worker for worker, gpu in cards.items() if gpu not in call.lost_on]
            worker = min(elsewhere or cards, key=lambda worker: len(worker.calls))
            # The last call is left to whichever worker is free first.
            if len(worker.calls) < (_MOST_CALLS if len(self._queue) > 1 else 1):
                self._queue.remove(call)
                run = worker.actor.run.options(name=call.name)
                worker.calls[run.remote(call.function, *call.arguments)] = call
