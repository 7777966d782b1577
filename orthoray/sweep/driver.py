"""Running what remains of a plan on Ray, layer by layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ray

from orthoray.errors import RunError
from orthoray.job.expansion import Request
from orthoray.probes.probe import Probe
from orthoray.progress import bar
from orthoray.sweep.embedding import fill_cache
from orthoray.sweep.layers import Layer, LayerWindow
from orthoray.sweep.needs import Needs
from orthoray.sweep.plan import LayerWork
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.timing import trial_flops
from orthoray.sweep.worker import pair_task, trial_task


class Driver:
    def __init__(self, needs: Needs, own_ray: bool, refresh: Callable[[], object]) -> None:
        self._needs, self._plan = needs, needs.plan
        self._pool = Pool(needs.execution, own_ray, needs.gpu_trial_bytes)
        self._recorder = Recorder(needs.plan, needs.execution.wait, refresh)
        self._pairs: dict[Request, tuple[Request, Request]] = {}

    def run(self) -> None:
        needs = self._needs
        self._pool.check_met()
        fill_cache(needs, self._pool, self._recorder)
        window = LayerWindow(needs, self._pool)
        expected = sum(map(self._cost, needs.trials))
        with bar("Training probes", len(needs.trials), expected) as advance:
            self._recorder.on_settled = lambda request: advance(self._cost(request))
            for key, work in needs.work.items():
                self._run_layer(window.load(key), work)
            self._pool.drain()

    def _cost(self, request: Request) -> float:
        return trial_flops(self._plan, request.settings)

    def _run_layer(self, layer: Layer, work: LayerWork) -> None:
        """Returns once all is submitted. The handlers of its tasks keep the layer alive."""
        self._pairs |= {member: pair for pair in work.pairs for member in pair}
        self._submit(layer, work.plain)
        if work.grid or work.searches:
            from orthoray.sweep.tuning import Tuning

            self._pool.drain()  # Tune takes over the driver, and every worker.
            tuning = Tuning(layer, self._pool, self._recorder)
            tuning.grid(work.grid)
            for search in work.searches:
                tuning.search(search)
            later = (r for search in work.searches for r in self._plan.confirmations(search))
            self._submit(layer, [r for r in dict.fromkeys(later) if not self._plan.is_done(r)])
        for distance, _ in work.pairs:
            self._pool.collect_until(self._pool.has_room)
            self._submit_pair(layer, distance)

    def _submit(self, layer: Layer, requests: list[Request]) -> None:
        # The longest first, so that workers end together.
        for request in sorted(requests, key=lambda r: -self._cost(r)):
            self._pool.collect_until(self._pool.has_room)
            task = self._pool.start(
                trial_task, request.settings, *layer.arguments(request.settings)
            )
            self._pool.watch(task, partial(self._finish, layer, request))

    def _finish(self, layer: Layer, request: Request, task: Any) -> None:
        try:
            outcome = ray.get(task)
        except ray.exceptions.RayError as error:
            outcome = failure_of(error)
        self._recorder.record(request, outcome)
        self._submit_pair(layer, request)

    def _submit_pair(self, layer: Layer, member: Request) -> None:
        pair = self._pairs.get(member)
        if pair is not None and all(map(self._plan.is_done, pair)):
            del self._pairs[pair[0]], self._pairs[pair[1]]
            distance, depth = (self._plan.name(request) for request in pair)
            probes = (
                Probe.load(self._plan.folder.trial_folder(name)) for name in (depth, distance)
            )
            task = self._pool.start(pair_task, *probes, *layer.arguments())
            self._pool.watch(task, partial(self._finish_pair, layer, distance, depth))

    def _finish_pair(self, _: Layer, distance: str, depth: str, task: Any) -> None:
        try:
            uas = ray.get(task)
        except ray.exceptions.RayError as error:
            raise RunError(f"parsing with {distance} failed: {failure_of(error).cause}") from None
        self._recorder.patiently(partial(self._plan.folder.save_pair, distance, depth, uas))
