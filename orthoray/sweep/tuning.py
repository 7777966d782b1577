"""λ searches under Ray Tune: the same stacks, object store and output folder as tasks.

To Tune, a stack is one trial. Nothing passes through its storage, so a cluster needs no shared
file system.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import tune

from orthoray.output.records import UnfinishedRecord
from orthoray.plan.stacking import stacks
from orthoray.plan.state import JobState
from orthoray.plan.trials import Search
from orthoray.probes.settings import Settings
from orthoray.support.devices import DeviceFaultError, raise_if_broken
from orthoray.support.process_settings import log_level
from orthoray.support.progress import say
from orthoray.sweep.cluster.connection import RETRIES
from orthoray.sweep.faults import Gpu
from orthoray.sweep.halving import Halving
from orthoray.sweep.layers import Layer
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.registry import look_up, publish, registry
from orthoray.sweep.stacks import Failed, Running, Updates, run_stack
from orthoray.sweep.worker import Setup, trial_data


@dataclass(frozen=True)
class _StackConfig:
    registry: str
    setup: Setup
    trials: dict[int, Settings]
    """By their numbers among the search's candidates."""


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._stack: _StackConfig = config["stack"]
        self._settled: set[int] = set()
        self._is_broken = False
        self._updates = self._run(self._stack, self._settled)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        if self._is_broken:  # The driver has heard why. Tune retries the stack in a new process.
            os._exit(1)
        self._settled.update(look_up(self._stack.registry, "settled"))
        try:
            updates = next(self._updates, None)
        except DeviceFaultError as error:
            self._is_broken = True
            return {"updates": [], "fault": (Gpu.of_this_worker(), str(error)), "done": False}
        return {"updates": list((updates or {}).items()), "done": updates is None}

    @staticmethod
    def _run(stack: _StackConfig, settled: set[int]) -> Iterator[Updates]:
        # A stack that lost its worker starts again, without the trials that had ended.
        trials = {number: trial for number, trial in stack.trials.items() if number not in settled}
        device = torch.device("cpu")
        try:
            device = stack.setup.apply()
            parts = look_up(stack.registry, "layer")
            layer = [ray.get(part) if isinstance(part, ray.ObjectRef) else part for part in parts]
            data = trial_data(device, *layer)
        except (ray.exceptions.RayTaskError, RuntimeError, ArithmeticError, MemoryError) as error:
            raise_if_broken(device, error)
            yield dict.fromkeys(trials, failure_of(error))
        else:
            yield from run_stack(trials, data, watched=True, stopped=settled)


class _Collector(tune.Callback):
    """Takes the updates out of Tune's result, before Tune would keep it, and acts on it."""

    def __init__(
        self, search: Search, state: JobState, recorder: Recorder, pool: Pool, registry_name: str
    ) -> None:
        self._search, self._recorder = search, recorder
        self._pool, self._registry = pool, registry_name
        found = {n: state.history(search, trial) for n, trial in enumerate(search.candidates)}
        reference = found.pop(0) or []
        settled = {number: history for number, history in found.items() if history is not None}
        self._halving = Halving(search.rule, reference, settled)
        if obstacle := self._halving.obstacle:
            lowest = search.candidates[0].name
            say(f"ASHA is off for the search from {lowest}, since {obstacle}. All its values run.")
        self.open = {number: search.candidates[number] for number in found if number not in settled}
        self.error: Exception | None = None

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Tune passes on only its text.
            self.error = error
            raise

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        with self._keeping_errors():
            self._pool.check_met()

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        """Record the trials that ended, and publish those that ASHA stops.

        Tune asks the stack for its next epoch only after this, so it sees the stops in time.
        """
        with self._keeping_errors():
            if fault := result.pop("fault", None):
                self._pool.faults.note(*fault)
            for number, event in sorted(result.pop("updates"), key=lambda item: item[0]):
                if number not in self.open:
                    continue
                if not isinstance(event, Running):
                    self._recorder.record(self.open.pop(number), event)
                elif self._halving.stops(number, event.history):
                    stop = UnfinishedRecord(status="stopped", search=self._search.name)
                    stop["standings"] = list(event.history)
                    self._recorder.record_unfinished(self.open.pop(number), stop)
            self.publish_settled()

    def publish_settled(self) -> None:
        numbers = set(range(len(self._search.candidates)))
        publish(self._registry, "settled", numbers - set(self.open))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which the output folder replaces.


def run_search(
    search: Search, state: JobState, layer: Layer, pool: Pool, recorder: Recorder
) -> None:
    """Settle the open candidates. The lowest λ, which the others are held against, has run."""
    with log_level(logging.getLogger("ray.tune"), logging.CRITICAL), registry() as name:
        collector = _Collector(search, state, recorder, pool, name)
        collector.publish_settled()
        publish(name, "layer", layer.arguments(search.candidates[0].settings))
        numbers = {trial: number for number, trial in collector.open.items()}
        configs = [
            _StackConfig(name, pool.setup, {numbers[trial]: trial.settings for trial in stack})
            for stack in stacks(numbers, pool.stack_room())
        ]
        _tune(name, configs, collector, pool)
    for trial in collector.open.values():
        recorder.record(trial, Failed(f"its worker died {RETRIES + 1} times"))


def _tune(name: str, configs: list[_StackConfig], collector: _Collector, pool: Pool) -> None:
    trainable = tune.with_resources(_Trainable, tune.PlacementGroupFactory([pool.resources()]))
    how = tune.TuneConfig(reuse_actors=True, max_concurrent_trials=pool.most_at_once)
    how.trial_dirname_creator = lambda trial: trial.trial_id
    with tempfile.TemporaryDirectory(prefix="orthoray-tune-") as storage:
        run = tune.RunConfig(
            name=name,
            storage_path=storage,
            verbose=0,
            callbacks=[collector],
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        )
        space = {"stack": tune.grid_search(configs)}
        try:
            tune.Tuner(trainable, param_space=space, tune_config=how, run_config=run).fit()
        except tune.TuneError as error:
            raise collector.error or error from None
