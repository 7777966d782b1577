"""Running what remains of a plan on Ray, layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, filterfalse
from typing import Any

from orthoray.datasets.dataset import Dataset
from orthoray.plan.costs import CostEstimate
from orthoray.plan.stacking import side_by_side, stacks
from orthoray.plan.state import LayerWork
from orthoray.plan.timing import trial_flops
from orthoray.plan.trials import Pair, Search, Stack, Transfer, Trial
from orthoray.probes.probe import Probe
from orthoray.support.progress import bar
from orthoray.sweep.extraction import fill_cache, first_model
from orthoray.sweep.layers import Layer, LayerWindow
from orthoray.sweep.pool import Pool
from orthoray.sweep.reading import LayerReader
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.worker import adapt_task, pairs_task, stack_task, transfer_task


class Driver:
    """What submits a job's stacks and records their outcomes.

    Making one starts the workers, so that they load while the plan's targets are computed.

    `when_idle` is called where the driver has seconds to spare, and holds no worker up.
    """

    def __init__(
        self,
        costs: CostEstimate,
        own_ray: bool,
        refresh: Callable[[], object],
        when_idle: Callable[[], object],
    ) -> None:
        self._costs, self._state = costs, costs.state
        self._pool = Pool(costs.execution, own_ray, costs.gpu, when_idle)
        self._recorder = Recorder(costs.state.folder, costs.execution.wait, refresh)
        self._when_idle = when_idle
        self._pairs: dict[Trial, Pair] = {}
        self._late_pairs: list[tuple[Layer, Stack]] = []
        """Stacks whose pairs are scored at the end, by workers that would otherwise be idle."""
        self._to_send: set[Trial] = set()
        """Trials whose probes go to unseen treebanks once they are trained."""
        if own_ray:
            self._pool.warm_up(first_model(costs))

    def close(self) -> None:
        self._pool.close()

    def run(self, reader: LayerReader) -> None:
        costs = self._costs
        self._pool.check_met()
        fill = partial(fill_cache, costs, self._pool, self._recorder)
        if costs.shards:
            fill()
        self._window = LayerWindow(costs, self._pool, reader, fill)
        with bar("Training probes", len(costs.trials), _flops(costs.trials)) as advance:
            self._recorder.on_settled = lambda trial: advance(trial_flops(trial))
            for work in costs.work:
                self._run_layer(self._window.take(), work)
            self._when_idle()
            self._drain()

    def _drain(self) -> None:
        """Collect all tasks, and give the late pairs to workers as they run out of stacks."""
        pool = self._pool
        while True:
            pool.collect_until(lambda: bool(self._late_pairs) and pool.has_idle_worker())
            if not self._late_pairs:
                return
            self._submit_pairs(*self._late_pairs.pop())

    def _run_layer(self, layer: Layer, work: LayerWork) -> None:
        """Submit all of a layer's work. The handlers of its tasks keep the layer alive."""
        self._pairs |= {member: pair for pair in work.pairs for member in pair}
        going = dict.fromkeys(
            [*(own.start for own in work.adapted), *(own.trial for own in work.transfers)]
        )
        searched = {
            trial.with_settings(seed=0) for own in work.searches for trial in own.candidates
        }
        planned = set(work.trials)
        self._to_send |= {
            t for t in going if t in planned or t.with_settings(seed=0) not in searched
        }
        lowest = dict.fromkeys(search.candidates[0] for search in work.searches)
        self._submit(layer, [t for t in lowest if not self._state.is_done(t)], watched=True)
        self._submit(layer, [trial for trial in work.trials if trial not in lowest])
        if work.searches:
            self._run_searches(layer, work.searches)
        self._submit_pairs(layer, [distance for distance, _ in work.pairs])
        if work.searches and going:
            chosen = [
                t for t in self._state.chosen() if (t.data, t.layer) == (work.data, work.layer)
            ]
            self._pool.drain()
            self._to_send |= set(going := dict.fromkeys(chosen))
        self._send_to_unseen(layer, going)

    def _run_searches(self, layer: Layer, searches: list[Search]) -> None:
        from orthoray.sweep.tuning import run_search

        self._pool.drain()  # Tune takes over the driver, and every worker's resources.
        self._pool.release_gpus()
        for search in searches:
            if set(self._state.open_candidates(search)) - {search.candidates[0]}:
                run_search(search, self._state, layer, self._pool, self._recorder)
        later = (t for search in searches for t in self._state.confirmations(search))
        self._submit(layer, [t for t in dict.fromkeys(later) if not self._state.is_done(t)])

    def _submit(self, layer: Layer, trials: list[Trial], watched: bool = False) -> None:
        room = self._pool.stack_room()
        groups = side_by_side(stacks(trials, room), room)
        # The longest first, so that workers end together.
        for group in sorted(groups, key=lambda group: _flops(chain(*group)), reverse=True):
            self._pool.collect_until(self._pool.has_room)
            settings = [[trial.settings for trial in stack] for stack in group]
            finish = partial(self._finish, layer, list(chain(*group)))
            data = layer.arguments(*chain(*settings))
            self._pool.submit(finish, stack_task, settings, watched, *data)
            self._window.look_ahead()

    def _finish(self, layer: Layer, stack: Stack, result: Any) -> None:
        for trial, outcome in zip(stack, _outcomes(result, len(stack)), strict=True):
            self._recorder.record(trial, outcome)
        if self._window.all_loaded:
            self._late_pairs.append((layer, stack))
        else:
            self._submit_pairs(layer, stack)
        self._send_to_unseen(layer, stack)

    def _probe(self, trial: Trial) -> Probe:
        return Probe.load(self._state.folder.trial_folder(trial.name))

    def _send_to_unseen(self, layer: Layer, trials: Iterable[Trial]) -> None:
        """Score and adapt, on unseen treebanks, the probes of those trials that are finished."""
        state, room = self._state, self._pool.stack_room()
        ready = [trial for trial in trials if trial in self._to_send and state.is_done(trial)]
        self._to_send.difference_update(ready)
        by_target: dict[Dataset, list[Trial]] = defaultdict(list)
        for trial, target in filterfalse(
            state.is_scored, (t for own in ready for t in state.transfers(own))
        ):
            by_target[target].append(trial)
        for target, stack in ((t, s) for t, own in by_target.items() for s in stacks(own, room)):
            finish = partial(self._finish_transfers, layer, stack, target)
            probes = list(map(self._probe, stack))
            self._pool.submit(finish, transfer_task, probes, *layer.unseen[target])
        adapted = filterfalse(state.is_done, (t for own in ready for t in state.adapted(own)))
        for stack in stacks(adapted, room):
            assert stack[0].adaptation is not None
            (target, sentences), starts = stack[0].adaptation, [self._probe(t.start) for t in stack]
            data = *layer.unseen[target], *layer.arguments(stack[0].settings)
            finish = partial(self._finish, layer, stack)
            self._pool.submit(finish, adapt_task, starts, sentences, *data)

    def _finish_transfers(self, _: Layer, stack: Stack, target: Dataset, result: Any) -> None:
        for trial, outcome in zip(stack, _outcomes(result, len(stack)), strict=True):
            self._recorder.record_transfer(Transfer(trial, target), outcome)

    def _submit_pairs(self, layer: Layer, members: list[Trial]) -> None:
        """Score the pairs of these trials whose two probes are both there."""
        ready: dict[Trial, Pair] = {}
        for member in members:
            if (pair := self._pairs.get(member)) and all(map(self._state.is_done, pair)):
                del self._pairs[pair.distance], self._pairs[pair.depth]
                ready[pair.distance] = pair
        for stack in stacks(ready, self._pool.stack_room()) if ready else ():
            names = [[trial.name for trial in ready[distance]] for distance in stack]
            probes = [list(map(self._probe, ready[distance])) for distance in stack]
            finish = partial(self._finish_pairs, layer, names)
            self._pool.submit(finish, pairs_task, probes, *layer.arguments())

    def _finish_pairs(self, _: Layer, names: list[list[str]], scores: Any) -> None:
        if isinstance(scores, Exception):
            distances = [distance for distance, _ in names]
            return self._recorder.record_failed_pairs(distances, failure_of(scores))
        for pair, uas in zip(names, scores, strict=True):
            self._recorder.retry_on_full_disk(self._state.folder.save_pair, *pair, uas)


def _outcomes(result: Any, count: int) -> list[Any]:
    return [failure_of(result)] * count if isinstance(result, Exception) else list(result)


def _flops(trials: Iterable[Trial]) -> float:
    return sum(map(trial_flops, trials))
