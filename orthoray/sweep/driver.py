"""Running what remains of a plan on Ray, layer by layer."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from orthoray.output.progress import Activity
from orthoray.plan.costs import CostEstimate
from orthoray.plan.stacking import side_by_side, stacks
from orthoray.plan.state import LayerWork
from orthoray.plan.timing import trial_flops
from orthoray.plan.trials import Search, Stack, Trial
from orthoray.support.progress import bar, say
from orthoray.sweep.extraction import fill_cache, first_model
from orthoray.sweep.follow_ups import FollowUps
from orthoray.sweep.layers import Layer, LayerWindow
from orthoray.sweep.naming import TaskNames
from orthoray.sweep.pace import Pace
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder
from orthoray.sweep.search_log import verdict
from orthoray.sweep.worker import stack_task


class Driver:
    """Submits a job's stacks, and records their outcomes.

    Making one starts the workers, so that they load while the plan's targets are computed.
    `refresh` is called every few minutes, to bring the report up to date. `save_job` is called
    whenever a search has found its winner, since the job then has more trials.
    """

    def __init__(
        self,
        costs: CostEstimate,
        is_local: bool,
        refresh: Callable[[], object],
        save_job: Callable[[], object],
        activity: Activity,
    ) -> None:
        self._costs = costs
        self._state = costs.state
        self._save_job = save_job
        self._activity = activity
        self._pool = Pool(costs.execution, is_local, costs.gpu, costs.worker_bytes)
        self._pool.on_running = partial(setattr, self._activity, "running")
        self._recorder = Recorder(costs.state.folder, costs.execution.wait, refresh)
        self._names = TaskNames(len(costs.trials))
        self._follow_ups = FollowUps(self._state, self._pool, self._recorder, self._names)
        self._window = LayerWindow(costs, self._pool, self._fill_cache)
        if is_local:
            self._pool.warm_up(first_model(costs))

    def close(self) -> None:
        self._pool.close()

    def run(self) -> None:
        costs = self._costs
        self._activity.phase = "waiting for a node"
        self._pool.check_met()
        if costs.shards:
            self._activity.phase = "extracting vectors"
            self._fill_cache()
        self._activity.phase = "training probes"
        with bar("Training probes", len(costs.trials), _flops(costs.trials)) as advance:
            self._pace = Pace(advance, self._activity)
            self._recorder.on_settled = self._pace.settle
            for work in costs.work:
                self._run_layer(self._window.take(), work)
            self._pool.drain()
        self._activity.expected_end = time.monotonic()

    def _fill_cache(self) -> None:
        fill_cache(self._costs, self._pool, self._recorder)

    def _run_layer(self, layer: Layer, work: LayerWork) -> None:
        """Submit all of a layer's work. The handlers of its calls keep the layer alive."""
        # Among these, a search's lowest λ stands in for its winner, which is not known yet.
        travelling = [trial.start for trial in work.adapted]
        travelling += [transfer.trial for transfer in work.transfers]
        searched = {trial.cell for search in work.searches for trial in search.candidates}
        planned = set(work.trials)
        certain = [trial for trial in travelling if trial in planned or trial.cell not in searched]
        self._follow_ups.expect(layer, work.pairs, certain)
        candidates = {trial for search in work.searches for trial in search.candidates}
        self._submit(layer, [trial for trial in work.trials if trial in candidates], watched=True)
        self._submit(layer, [trial for trial in work.trials if trial not in candidates])
        if not work.searches:
            return
        self._run_searches(layer, work.searches)
        if travelling:
            self._pool.drain()  # A call that is under way must not be submitted again.
            chosen = self._state.chosen()
            here = [
                trial for trial in chosen if (trial.data, trial.layer) == (work.data, work.layer)
            ]
            self._follow_ups.expect(layer, [], here)

    def _run_searches(self, layer: Layer, searches: list[Search]) -> None:
        from orthoray.sweep.tuning import run_search

        self._pool.drain()  # Tune takes over the driver, and every worker's resources.
        self._pool.release_gpus()
        for search in searches:
            if self._state.open_candidates(search):
                run_search(search, self._state, layer, self._pool, self._recorder, self._pace)
            say(verdict(search, self._state))
            self._recorder.retry_on_full_disk(self._save_job)
        later = dict.fromkeys(chain.from_iterable(map(self._state.confirmations, searches)))
        self._submit(layer, [trial for trial in later if not self._state.is_done(trial)])

    def _submit(self, layer: Layer, trials: list[Trial], watched: bool = False) -> None:
        """Have workers train these trials. If they are `watched`, each epoch is scored on dev."""
        room = self._pool.stack_room()
        groups = side_by_side(stacks(trials, room), room)
        # The longest go first, so that the workers end together.
        for group in sorted(groups, key=lambda group: _flops(chain(*group)), reverse=True):
            self._pool.collect_until(self._pool.has_room)
            together = list(chain(*group))
            self._pool.submit(
                partial(self._finish, layer, together),
                stack_task,
                [[trial.settings for trial in stack] for stack in group],
                watched,
                *layer.arguments(*(trial.settings for trial in together)),
                name=self._names.of("train", together),
                trials=[trial.name for trial in together],
            )
            self._window.look_ahead()

    def _finish(self, layer: Layer, stack: Stack, result: Any) -> None:
        self._recorder.record_stack(stack, result)
        self._follow_ups.after(layer, stack)


def _flops(trials: Iterable[Trial]) -> float:
    return sum(map(trial_flops, trials))
