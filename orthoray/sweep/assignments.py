"""Which worker of a search trains which stack next.

A stack that waits at a rung stays in its worker's memory, and the worker takes another meanwhile.
So any number of workers can carry a search out, and none waits for a worker that has not started.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from orthoray.sweep.halving import Halving


class Assignment(NamedTuple):
    """What a worker does next. Stacks are known by their numbers."""

    train: int | None
    """The stack to train for one more epoch, or None if the worker has to wait."""
    held: tuple[int, ...]
    """The stacks that the worker keeps in its memory. It forgets all others."""
    ended: frozenset[int]
    """The candidates that have finished, failed or been stopped."""
    is_dismissed: bool = False


WAIT = Assignment(None, (), frozenset())


class Assignments:
    """Hands `stacks` of candidates to workers, each of which holds at most `most_held` of them.

    A stack that is forgotten, or whose worker dies, starts again from its first epoch.
    """

    def __init__(self, halving: Halving, stacks: list[list[int]], most_held: int) -> None:
        self._halving = halving
        self._stacks = stacks
        self._most_held = most_held
        self._held: dict[int, list[int]] = defaultdict(list)
        self._training: dict[int, int] = {}
        self._deaths: Counter[int] = Counter()

    def next_for(self, worker: int) -> Assignment:
        unclaimed = self._open_stacks() - {stack for held in self._held.values() for stack in held}
        held = [stack for stack in self._held[worker] if stack in self._open_stacks()]
        train = next(filter(self._may_train, [*held, *sorted(unclaimed)]), None)
        if train is not None and train not in held:
            held = [*held, train][-self._most_held :]
        self._held[worker] = held
        self._training.pop(worker, None)
        if train is not None:
            self._training[worker] = train
        ended = {number for stack in self._stacks for number in stack} - self._halving.open
        return Assignment(train, tuple(held), frozenset(ended), not held and not unclaimed)

    def training(self) -> list[int]:
        """Return the candidates that workers are training now."""
        return [number for stack in self._training.values() for number in self._members(stack)]

    def lose(self, worker: int, retries: int) -> list[int]:
        """Take a dead worker's stacks back, and return the candidates that are out of retries."""
        self._held.pop(worker, None)
        stack = self._training.pop(worker, None)
        if stack is None:
            return []
        self._deaths[stack] += 1
        return self._members(stack) if self._deaths[stack] > retries else []

    def _members(self, stack: int) -> list[int]:
        return [number for number in self._stacks[stack] if number in self._halving.open]

    def _open_stacks(self) -> set[int]:
        return {stack for stack in range(len(self._stacks)) if self._members(stack)}

    def _may_train(self, stack: int) -> bool:
        return any(map(self._halving.may_train, self._stacks[stack]))
