"""λ sweeps under Ray Tune: the same trial function, object store and output folder as tasks.

Nothing passes through Tune's storage, so a cluster needs no shared file system. Data is not given
by `tune.with_parameters`, which would pin each layer for the driver's life.
"""

import logging
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orthoray.job.expansion import Request, SearchRequest
from orthoray.probes.settings import Settings
from orthoray.sweep.layers import Layer
from orthoray.sweep.pool import RETRIES, Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.search import Standing, merit
from orthoray.sweep.trial import Failed, Finished, run_trial
from orthoray.sweep.worker import Setup, trial_data

_FIRST_RUNG = 2
"""In epochs. After one, λ_S has hardly begun to act."""


@dataclass(frozen=True)
class _Order:
    setup: Setup
    settings: Settings
    layer: tuple[Any, ...]
    watched: bool
    replay: list[Standing] | None
    """Of a trial settled in an earlier run: its standings, which put ASHA's rungs back."""


class _Shelf:
    """Lends references to Tune's actors. In a trial's config, they would be pinned for good."""

    def __init__(self, orders: list[_Order]) -> None:
        self._orders = orders

    def order(self, number: int) -> _Order:
        return self._orders[number]


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._events = self._run(config["shelf"], config["number"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        event = next(self._events, None)
        return {"event": event, "done": not isinstance(event, Standing)}

    @staticmethod
    def _run(shelf: str, number: int) -> Iterator[Standing | Finished | Failed]:
        order: _Order = ray.get(ray.get_actor(shelf).order.remote(number))
        if order.replay is not None:
            yield from order.replay
            return
        try:
            layer = [ray.get(p) if isinstance(p, ray.ObjectRef) else p for p in order.layer]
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

    def __init__(
        self, recorder: Recorder, requests: list[Request], settled: set[Request], search: str | None
    ) -> None:
        self._recorder, self._requests, self._search = recorder, requests, search
        self.settled = settled
        self.error: OSError | None = None
        self._standings: dict[Request, list[Standing]] = {}

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        request, event = self._requests[trial.config["number"]], result.pop("event")
        if request in self.settled:
            return
        if isinstance(event, Standing):
            earlier = self._standings.get(request, [])[: result["training_iteration"] - 1]
            self._standings[request] = [*earlier, event]
        if result["done"]:
            self.settled.add(request)
            try:
                self._settle(request, event)
            except OSError as error:
                self.error = error
                raise

    def _settle(self, request: Request, event: Standing | Finished | Failed) -> None:
        if not isinstance(event, Standing):
            return self._recorder.record(request, event)
        plan = self._recorder.plan
        record = {
            "status": "stopped",
            "search": self._search,
            "standings": self._standings[request],
        }
        self._recorder.patiently(partial(plan.folder.save_unfinished, plan.name(request), record))
        self._recorder.on_settled(request)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which the output folder replaces.


class _Watchdog(tune.Callback):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.error: Exception | None = None

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        try:
            self._pool.check_met()
        except Exception as error:
            self.error = error
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {}


class Tuning:
    """The sweeps of one layer."""

    def __init__(self, layer: Layer, pool: Pool, recorder: Recorder) -> None:
        self._layer, self._pool, self._recorder = layer, pool, recorder
        self._plan = recorder.plan

    def grid(self, requests: list[Request]) -> None:
        if requests:
            self._tune(dict.fromkeys(requests))

    def search(self, search: SearchRequest) -> None:
        lowest = search.candidates[0]
        if not self._plan.is_done(lowest):
            self._tune({lowest: None}, search)
        replays = {request: self._standings(search, request) for request in search.candidates}
        if None in (replays[request] for request in search.candidates[1:]):
            reference = replays.pop(lowest) or []
            settled_first = dict(sorted(replays.items(), key=lambda item: item[1] is None))
            self._tune(settled_first, search, _GoalScheduler(search, reference))

    def _standings(self, search: SearchRequest, request: Request) -> list[Standing] | None:
        record = self._plan.folder.scores(self._plan.name(request))
        record = record or self._plan.stopped(search, request)
        return [Standing(*standing) for standing in record["standings"]] if record else None

    def _tune(
        self,
        replays: dict[Request, list[Standing] | None],
        search: SearchRequest | None = None,
        scheduler: TrialScheduler | None = None,
    ) -> None:
        setup, watched = self._pool.setup, search is not None
        orders = [
            _Order(setup, r.settings, self._layer.arguments(r.settings), watched, replay)
            for r, replay in replays.items()
        ]
        name = f"orthoray-{uuid.uuid4().hex}"
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        shelf = (
            ray.remote(_Shelf)
            .options(name=name, num_cpus=0, scheduling_strategy=here)
            .remote(orders)
        )
        settled = {request for request, replay in replays.items() if replay is not None}
        search_name = self._plan.search_name(search) if search else None
        collector = _Collector(self._recorder, list(replays), settled, search_name)
        watchdog = _Watchdog(self._pool)
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        try:
            with tempfile.TemporaryDirectory(prefix="orthoray-tune-") as storage:
                tune.Tuner(
                    tune.with_resources(
                        _Trainable, tune.PlacementGroupFactory([self._pool.resources()])
                    ),
                    param_space={"shelf": name, "number": tune.grid_search(range(len(orders)))},
                    tune_config=tune.TuneConfig(
                        scheduler=scheduler,
                        reuse_actors=True,
                        max_concurrent_trials=self._pool.most_at_once,
                    ),
                    run_config=tune.RunConfig(
                        name=name,
                        storage_path=storage,
                        verbose=0,
                        callbacks=[collector, watchdog],
                        failure_config=tune.FailureConfig(max_failures=RETRIES),
                        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    ),
                ).fit()
        except tune.TuneError as error:
            raise collector.error or watchdog.error or error from None
        finally:
            ray.kill(shelf)
        for request in replays.keys() - collector.settled:
            self._recorder.record(request, Failed(f"its worker died {RETRIES + 1} times"))
