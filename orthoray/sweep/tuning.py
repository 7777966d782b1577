"""λ sweeps under Ray Tune: the same trial function, object store and output folder as tasks.

Nothing passes through Tune's storage, so a cluster needs no shared file system.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from orthoray.job.expansion import Request, SearchRequest
from orthoray.probes.settings import Settings
from orthoray.sweep import shelf
from orthoray.sweep.layers import Layer
from orthoray.sweep.pool import RETRIES, Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.search import Standing, merit
from orthoray.sweep.trial import Failed, Finished, run_trial
from orthoray.sweep.worker import Setup, trial_data

_FIRST_RUNG = 2
"""In epochs. After one, λ_S has hardly begun to act."""

Replays = dict[Request, list[Standing] | None]
"""The trials of one Tune run. One that an earlier run settled has its standings, which are
replayed to put ASHA's rungs back."""


@dataclass(frozen=True)
class _Order:
    number: int
    setup: Setup
    settings: Settings
    watched: bool
    replay: list[Standing] | None


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._events = self._run(config["shelf"], config["order"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        event = next(self._events, None)
        return {"event": event, "done": not isinstance(event, Standing)}

    @staticmethod
    def _run(lender: str, order: _Order) -> Iterator[Standing | Finished | Failed]:
        if order.replay is not None:
            yield from order.replay
            return
        try:
            parts = shelf.borrow(lender, order.number)
            layer = [ray.get(part) if isinstance(part, ray.ObjectRef) else part for part in parts]
            data = trial_data(order.setup.apply(), *layer)
        except (ray.exceptions.RayTaskError, RuntimeError, MemoryError) as error:
            yield failure_of(error)
        else:
            yield from run_trial(order.settings, data, order.watched)


class _GoalScheduler(ASHAScheduler):
    """ASHA on a search's goal, which is relative to the lowest λ's ρ after as many epochs."""

    def __init__(self, search: SearchRequest, reference: list[Standing]) -> None:
        super().__init__(
            metric="merit", mode="max", grace_period=_FIRST_RUNG, reduction_factor=2, max_t=1024
        )
        self._rule, self._reference = search.rule, reference

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        epoch = result["training_iteration"]
        if epoch >= len(self._reference):  # As good as trained: stopping would save nothing.
            return str(TrialScheduler.CONTINUE)
        value = merit(self._rule, result["event"], self._reference[epoch - 1].spearman)
        return super().on_trial_result(tune_controller, trial, result | {"merit": value})


class _Collector(tune.Callback):
    """Takes each outcome out of Tune's result, before Tune would keep it, and records it."""

    def __init__(self, recorder: Recorder, pool: Pool, replays: Replays, search: str) -> None:
        self._recorder, self._pool, self._search = recorder, pool, search
        self._requests = list(replays)
        self.open: Replays = {request: [] for request, old in replays.items() if old is None}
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
        request, event = self._requests[trial.config["order"].number], result.pop("event")
        if (standings := self.open.get(request)) is None:
            return
        if isinstance(event, Standing):  # A trial that lost its worker starts again at epoch 1.
            standings[result["training_iteration"] - 1 :] = [event]
        if result["done"]:
            del self.open[request]
            with self._keeping_errors():
                if isinstance(event, Standing):
                    self._recorder.record_stopped(request, self._search, standings)
                else:
                    self._recorder.record(request, event)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which the output folder replaces.


class Tuning:
    """The sweeps of one layer."""

    def __init__(self, layer: Layer, pool: Pool, recorder: Recorder) -> None:
        self._layer, self._pool, self._recorder = layer, pool, recorder
        self._plan = recorder.plan

    def grid(self, requests: list[Request]) -> None:
        self._tune(dict.fromkeys(requests))

    def search(self, search: SearchRequest) -> None:
        lowest, *others = search.candidates
        self._tune({lowest: self._standings(search, lowest)}, search)
        scheduler = _GoalScheduler(search, self._standings(search, lowest) or [])
        self._tune({other: self._standings(search, other) for other in others}, search, scheduler)

    def _standings(self, search: SearchRequest, request: Request) -> list[Standing] | None:
        record = self._plan.folder.scores(self._plan.name(request))
        record = record or self._plan.stopped(search, request)
        return [Standing(*standing) for standing in record["standings"]] if record else None

    def _tune(
        self,
        replays: Replays,
        search: SearchRequest | None = None,
        scheduler: TrialScheduler | None = None,
    ) -> None:
        pool = self._pool
        search_name = self._plan.search_name(search) if search else ""
        collector = _Collector(self._recorder, pool, replays, search_name)
        if not collector.open:
            return
        orders = [
            _Order(number, pool.setup, request.settings, search is not None, replay)
            for number, (request, replay) in enumerate(replays.items())
        ]
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        with (
            shelf.lend([self._layer.arguments(request.settings) for request in replays]) as lender,
            tempfile.TemporaryDirectory(prefix="orthoray-tune-") as storage,
        ):
            tuner = tune.Tuner(
                tune.with_resources(_Trainable, tune.PlacementGroupFactory([pool.resources()])),
                param_space={"shelf": lender, "order": tune.grid_search(orders)},
                tune_config=tune.TuneConfig(
                    scheduler=scheduler,
                    reuse_actors=True,
                    max_concurrent_trials=pool.most_at_once,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=lender,
                    storage_path=storage,
                    verbose=0,
                    callbacks=[collector],
                    failure_config=tune.FailureConfig(max_failures=RETRIES),
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                ),
            )
            try:
                tuner.fit()
            except tune.TuneError as error:
                raise collector.error or error from None
        for request in collector.open:
            self._recorder.record(request, Failed(f"its worker died {RETRIES + 1} times"))
