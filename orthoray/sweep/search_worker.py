"""The actor that Ray Tune runs for a search. It trains what the driver assigns to it."""

import os
import time
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import ray
import torch
from ray import tune

from orthoray.probes.settings import Settings
from orthoray.support.devices import DeviceFaultError, raise_if_broken
from orthoray.sweep.assignments import Assignment
from orthoray.sweep.faults import Gpu
from orthoray.sweep.recorder import failure_of
from orthoray.sweep.registry import look_up
from orthoray.sweep.stacks import TrialData, Updates, run_stack
from orthoray.sweep.worker import Setup, trial_data

_SECONDS_BETWEEN_ASKS = 0.1


@dataclass(frozen=True)
class WorkerConfig:
    number: int
    registry: str
    """The name of the registry that has the layer, and this worker's assignment."""
    setup: Setup
    goal: str | None
    stacks: list[dict[int, Settings]]
    """All stacks of the search, each with its trials by their numbers among the candidates."""


class SearchWorker(tune.Trainable):
    """Each step trains one stack for one epoch, and returns the updates of its trials."""

    def setup(self, config: dict[str, Any]) -> None:
        self._config: WorkerConfig = config["worker"]
        self._runs: dict[int, Generator[Updates, None, None]] = {}
        self._ended: set[int] = set()
        self._is_broken = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        if self._is_broken:  # The driver has heard why. Tune starts a new process.
            os._exit(1)
        assignment: Assignment = look_up(self._config.registry, self._config.number)
        self._ended.update(assignment.ended)
        for stack in self._runs.keys() - assignment.held:
            self._runs.pop(stack).close()
        if assignment.train is None:
            time.sleep(_SECONDS_BETWEEN_ASKS)
            return {"updates": [], "done": assignment.is_dismissed}
        if assignment.train not in self._runs:
            self._runs[assignment.train] = self._run(self._config.stacks[assignment.train])
        try:
            return {"updates": list(next(self._runs[assignment.train]).items()), "done": False}
        except DeviceFaultError as error:
            self._is_broken = True
            return {"updates": [], "fault": (Gpu.of_this_worker(), str(error)), "done": False}

    def _run(self, stack: dict[int, Settings]) -> Generator[Updates, None, None]:
        trials = {number: trial for number, trial in stack.items() if number not in self._ended}
        device = torch.device("cpu")
        try:
            device = self._config.setup.apply()
            data = self._data
        except (ray.exceptions.RayTaskError, RuntimeError, ArithmeticError, MemoryError) as error:
            raise_if_broken(device, error)
            yield dict.fromkeys(trials, failure_of(error))
        else:
            yield from run_stack(trials, data, watched=True, stopped=self._ended)

    @cached_property
    def _data(self) -> TrialData:
        parts = look_up(self._config.registry, "layer")
        layer = [ray.get(part) if isinstance(part, ray.ObjectRef) else part for part in parts]
        return replace(trial_data(self._config.setup.apply(), *layer), goal=self._config.goal)
