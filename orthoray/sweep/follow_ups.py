"""The work that finished probes lead to: parsing in pairs, and going to unseen treebanks.

Each call's handler is given its layer, which keeps the layer in the window until the call ends.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from orthoray.datasets.dataset import Dataset
from orthoray.plan.stacking import stacks
from orthoray.plan.state import JobState
from orthoray.plan.trials import Pair, Stack, Transfer, Trial
from orthoray.probes.probe import Probe
from orthoray.sweep.layers import Layer
from orthoray.sweep.naming import TaskNames, stack_text
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of, outcomes_of
from orthoray.sweep.worker import adapt_task, pairs_task, transfer_task


class FollowUps:
    """Submits the calls that wait for trained probes, as those probes come in."""

    def __init__(self, state: JobState, pool: Pool, recorder: Recorder, names: TaskNames) -> None:
        self._state = state
        self._pool = pool
        self._recorder = recorder
        self._names = names
        self._pair_of: dict[Trial, Pair] = {}
        self._travelling: set[Trial] = set()
        """The trials whose probes go to unseen treebanks once they are trained."""

    def expect(self, layer: Layer, pairs: list[Pair], travelling: list[Trial]) -> None:
        """Take on these pairs and travelling trials. Those that are trained already go at once."""
        self._pair_of |= {member: pair for pair in pairs for member in pair}
        self._travelling.update(travelling)
        self.after(layer, [*(pair.distance for pair in pairs), *travelling])

    def after(self, layer: Layer, trials: list[Trial]) -> None:
        """Submit what has waited for these trials, if they are finished."""
        self._submit_pairs(layer, trials)
        ready = [
            trial
            for trial in dict.fromkeys(trials)
            if trial in self._travelling and self._state.is_done(trial)
        ]
        self._travelling.difference_update(ready)
        self._submit_transfers(layer, ready)
        self._submit_adaptations(layer, ready)

    def _probes(self, trials: Iterable[Trial]) -> list[Probe]:
        return [Probe.load(self._state.folder.trial_folder(trial.name)) for trial in trials]

    def _submit_pairs(self, layer: Layer, members: list[Trial]) -> None:
        ready: dict[Trial, Pair] = {}
        for member in members:
            pair = self._pair_of.get(member)
            if pair and all(map(self._state.is_done, pair)):
                del self._pair_of[pair.distance], self._pair_of[pair.depth]
                ready[pair.distance] = pair
        for stack in stacks(ready, self._pool.stack_room()):
            pairs = [ready[distance] for distance in stack]
            self._pool.submit(
                partial(self._finish_pairs, layer, pairs),
                pairs_task,
                [self._probes(pair) for pair in pairs],
                *layer.arguments(),
                name=f"parse with {stack_text(stack)}",
            )

    def _finish_pairs(self, _: Layer, pairs: list[Pair], result: Any) -> None:
        if isinstance(result, Exception):
            self._recorder.record_failed_pairs(pairs, failure_of(result))
            return
        for pair, scores in zip(pairs, result, strict=True):
            self._recorder.record_pair(pair, scores)

    def _submit_transfers(self, layer: Layer, trials: list[Trial]) -> None:
        by_target: dict[Dataset, list[Trial]] = defaultdict(list)
        for trial in trials:
            for transfer in self._state.transfers(trial):
                if not self._state.is_scored(transfer):
                    by_target[transfer.target].append(trial)
        for target, unscored in by_target.items():
            for stack in stacks(unscored, self._pool.stack_room()):
                self._pool.submit(
                    partial(self._finish_transfers, layer, stack, target),
                    transfer_task,
                    self._probes(stack),
                    *layer.unseen[target],
                    name=f"score {stack_text(stack)} on {target.name}",
                )

    def _finish_transfers(self, _: Layer, stack: Stack, target: Dataset, result: Any) -> None:
        for trial, outcome in zip(stack, outcomes_of(result, len(stack)), strict=True):
            self._recorder.record_transfer(Transfer(trial, target), outcome)

    def _submit_adaptations(self, layer: Layer, starts: list[Trial]) -> None:
        adapted = (trial for start in starts for trial in self._state.adapted(start))
        unfinished = [trial for trial in adapted if not self._state.is_done(trial)]
        for stack in stacks(unfinished, self._pool.stack_room()):
            adaptation = stack[0].adaptation
            assert adaptation is not None
            self._pool.submit(
                partial(self._finish_adaptations, layer, stack),
                adapt_task,
                self._probes(trial.start for trial in stack),
                adaptation.sentences,
                *layer.unseen[adaptation.target],
                *layer.arguments(stack[0].settings),
                name=self._names.of("adapt", stack),
                trials=[trial.name for trial in stack],
            )

    def _finish_adaptations(self, _: Layer, stack: Stack, result: Any) -> None:
        self._recorder.record_stack(stack, result)
