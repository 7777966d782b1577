"""λ searches under Ray Tune, with the same stacks, object store and output folder as tasks.

To Tune, each worker is one trial, which it places, steps and restarts. `halving.py` says which
candidates stop, and `assignments.py` which worker trains which. Nothing passes through Tune's
storage, so a cluster needs no shared file system.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray import tune

from orthoray.output.records import UnfinishedRecord
from orthoray.plan.costs import MOST_WAITING_TRIALS
from orthoray.plan.goals import CandidateScore, goal_metric
from orthoray.plan.stacking import stacks
from orthoray.plan.state import JobState
from orthoray.plan.timing import PAPER_EPOCHS, training_shape
from orthoray.plan.trials import Search
from orthoray.support.process_settings import log_level
from orthoray.support.progress import say
from orthoray.sweep.assignments import WAIT, Assignments
from orthoray.sweep.cluster.connection import RETRIES
from orthoray.sweep.halving import Halving, History, rungs_for
from orthoray.sweep.layers import Layer
from orthoray.sweep.pace import Pace
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder
from orthoray.sweep.registry import publish, registry
from orthoray.sweep.search_log import search_text
from orthoray.sweep.search_worker import SearchWorker, WorkerConfig
from orthoray.sweep.stacks import Failed, Finished, Running


def run_search(
    search: Search, state: JobState, layer: Layer, pool: Pool, recorder: Recorder, pace: Pace
) -> None:
    """Train a search's open candidates until each has finished, failed or been stopped."""
    halving = _halving(search, state)
    numbers = {search.candidates[number]: number for number in sorted(halving.open)}
    settings = [
        {numbers[trial]: trial.settings for trial in stack}
        for stack in stacks(numbers, pool.stack_room())
    ]
    # On a GPU, one stack may take all of a worker's memory.
    most_held = 1 if pool.on_gpus() else MOST_WAITING_TRIALS
    assignments = Assignments(halving, [list(stack) for stack in settings], most_held)
    workers = min(len(settings), pool.most_at_once or max(1, pool.slots()))
    with log_level(logging.getLogger("ray.tune"), logging.CRITICAL), registry() as name:
        publish(name, "layer", layer.arguments(search.candidates[0].settings))
        for worker in range(workers):
            publish(name, worker, WAIT)
        director = _Director(search, halving, assignments, recorder, pool, pace, name)
        goal = goal_metric(search.rule)
        configs = [
            WorkerConfig(worker, name, pool.setup, goal, settings) for worker in range(workers)
        ]
        _tune(name, configs, director, pool)
    for number in sorted(halving.open):
        recorder.record(search.candidates[number], Failed("the search's workers kept dying"))


def _epochs(search: Search) -> int:
    """Return how many epochs a candidate takes. Under the `paper` solver this is only typical."""
    lowest = search.candidates[0]
    is_fast = lowest.settings.solver == "fast"
    return training_shape(lowest).recipe.epochs if is_fast else PAPER_EPOCHS


def _halving(search: Search, state: JobState) -> Halving:
    """Return the search's state, with what earlier runs have settled."""
    rungs = rungs_for(len(search.candidates), _epochs(search))
    if not rungs:
        say(f"{search_text(search)} has too few values to stop any early.")
    open_candidates = []
    finished: dict[int, History] = {}
    stopped: dict[int, History] = {}
    for number, trial in enumerate(search.candidates):
        history = state.history(search, trial)
        if history is None:
            open_candidates.append(number)
        else:
            (finished if state.is_done(trial) else stopped)[number] = history
    return Halving(search.rule, rungs, open_candidates, finished, stopped)


class _Director(tune.Callback):
    """Records what the workers report, and tells each one what to train next."""

    def __init__(
        self,
        search: Search,
        halving: Halving,
        assignments: Assignments,
        recorder: Recorder,
        pool: Pool,
        pace: Pace,
        registry_name: str,
    ) -> None:
        self._search = search
        self._halving = halving
        self._assignments = assignments
        self._recorder = recorder
        self._pool = pool
        self._pace = pace
        self._registry = registry_name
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
        """Act on a worker's step. Tune starts its next step only after this has returned.

        The updates are taken out of the result, since Tune would keep them, with their probes.
        """
        with self._keeping_errors():
            updates = result.pop("updates")
            if fault := result.pop("fault", None):
                self._pool.faults.note(*fault)
                return
            for number, event in updates:
                if number in self._halving.open:
                    self._take(number, event)
            self._record_stops()
            worker = trial.config["worker"].number
            if not result["done"]:
                publish(self._registry, worker, self._assignments.next_for(worker))
            training = self._assignments.training()
            self._pool.on_running(tuple(self._search.candidates[n].name for n in training))

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        """Give a dead worker's stacks to whichever worker is free first."""
        with self._keeping_errors():
            worker = trial.config["worker"].number
            publish(self._registry, worker, WAIT)
            for number in self._assignments.lose(worker, RETRIES):
                self._take(number, Failed(f"its worker died {RETRIES + 1} times"))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self.on_trial_recover(iteration, trials, trial)

    def _take(self, number: int, event: Running | Finished | Failed) -> None:
        if isinstance(event, Running):
            self._halving.report(number, event.history)
            share = len(event.history) / _epochs(self._search)
            self._pace.reach(self._search.candidates[number], share)
            return
        if isinstance(event, Finished):
            history = [CandidateScore(*score) for score in event.scores["standings"]]
            self._halving.finish(number, history)
        else:
            self._halving.fail(number)
        self._recorder.record(self._search.candidates[number], event)

    def _record_stops(self) -> None:
        for number, history in sorted(self._halving.decide().items()):
            stop = UnfinishedRecord(status="stopped", search=self._search.name)
            stop["standings"] = list(history)
            self._pace.stop(self._search.candidates[number])
            self._recorder.record_unfinished(self._search.candidates[number], stop)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore, which the output folder replaces.


def _tune(name: str, configs: list[WorkerConfig], director: _Director, pool: Pool) -> None:
    trainable = tune.with_resources(SearchWorker, tune.PlacementGroupFactory([pool.resources()]))
    # A worker that found no free CPU until the end then takes over a process, and starts none.
    tuning = tune.TuneConfig(reuse_actors=True, trial_dirname_creator=lambda trial: trial.trial_id)
    most_deaths = (RETRIES + 1) * len(configs[0].stacks)
    with tempfile.TemporaryDirectory(prefix="orthoray-tune-") as storage:
        run = tune.RunConfig(
            name=name,
            storage_path=storage,
            verbose=0,
            callbacks=[director],
            failure_config=tune.FailureConfig(max_failures=most_deaths),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        )
        space = {"worker": tune.grid_search(configs)}
        try:
            tune.Tuner(trainable, param_space=space, tune_config=tuning, run_config=run).fit()
        except tune.TuneError as error:
            raise director.error or error from None
