"""Dividing a layer's trials into stacks, by their shape and a device's memory."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

from orthoray.plan.cards import H100
from orthoray.plan.step_work import step_work
from orthoray.plan.trials import Stack, Trial
from orthoray.probes.recipe import columns, recipe_for
from orthoray.probes.settings import Settings

T = TypeVar("T")
MOST_TRIALS = 72
"""The largest stack. A larger one is no quicker by the trial, and loses more when a worker dies."""
_MOST_SIDE_BY_SIDE = 4
_BATCH_WORDS = 2**11
_SCORED_WORDS = 2**15


def stacked_bytes(settings: Settings, width: int) -> float:
    """Return the GPU memory that a `fast` trial adds to its stack, for steps and for scoring."""
    rank = columns(settings, width)
    is_pairwise = bool(settings.pairwise)
    matrices = 0 if settings.map == "scaling" else 4 + 4 * recipe_for(settings).rotations
    rotation = matrices * width * rank
    step = rotation + _BATCH_WORDS * (width + (4 + 2 * len(settings.objectives)) * rank)
    # A graph keeps its memory while the stack is scored.
    return 4.0 * (2 * step + _SCORED_WORDS * (3 * rank + 1500 * is_pairwise))


def stacks(trials: Iterable[Trial], room: float) -> list[Stack]:
    """Return stacks of at most `room` bytes, or of one trial. A `paper` trial is always alone."""
    by_shape: dict[Hashable, Stack] = defaultdict(list)
    for trial in trials:
        alone = trial.settings.solver == "paper" or not room
        # The seed picks the sentences that a probe is adapted on.
        adapting = trial.adaptation and (
            trial.adaptation,
            trial.settings.seed,
            trial.settings.targets,
        )
        by_shape[trial if alone else (trial.data.shape(trial.settings), adapting)].append(trial)
    found = []
    for alike in by_shape.values():
        fitting = int(room // _bytes(alike[:1]))
        found += even_parts(alike, max(1, min(fitting, MOST_TRIALS)))
    return found


def side_by_side(found: list[Stack], room: float) -> list[list[Stack]]:
    """Return the stacks in groups that one worker runs at the same time, within `room` bytes.

    A stack is small if its kernels' fixed cost is more than the time of their work, as it is for
    a few lexical trials. Such kernels leave most of a GPU idle. Any other stack runs alone.
    """
    groups: list[list[Stack]] = []
    small: list[Stack] = []
    for stack in found:
        if not room or not _is_small(stack):
            groups.append([stack])
            continue
        if not 0 < len(small) < _MOST_SIDE_BY_SIDE or sum(map(_bytes, [*small, stack])) > room:
            small = []
            groups.append(small)
        small.append(stack)
    return groups


def _is_small(stack: Stack) -> bool:
    data = stack[0].data
    settings = stack[0].settings
    if settings.solver == "paper":
        return False
    work = step_work(settings, data.shape(settings), data.source.shape.width, len(stack))
    return H100.seconds(work.kernels, 0) > H100.seconds(0, work.bytes)


def _bytes(stack: Stack) -> float:
    return len(stack) * stacked_bytes(stack[0].settings, stack[0].data.source.shape.width)


def even_parts(items: list[T], most: int) -> list[list[T]]:
    """Return the items in order, in as few parts of at most `most` as can be, all of like size."""
    count = -(-len(items) // most)
    return [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]
