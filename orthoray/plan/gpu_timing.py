"""A job's time on one GPU, by the cost model: each kernel's fixed cost and the bytes it moves.

The formulas follow what `make bench ARGS=counted` counts, and tests hold them to it.
"""

from typing import NamedTuple

from orthoray.embeddings.passes import forward_passes
from orthoray.embeddings.source import ExtractingSource
from orthoray.plan.cards import Card, cards_needed
from orthoray.plan.costs import CostEstimate
from orthoray.plan.stacking import stacks
from orthoray.plan.step_work import scoring_work, step_work
from orthoray.plan.timing import DISK_RATE, PAPER_EPOCHS, training_shape, trial_flops
from orthoray.plan.trials import Stack
from orthoray.support.errors import InputError

_START_UP = 30
_EAGER_STEP = 1e-3
"""The seconds that a step of the `paper` solver is assumed to take. It waits for the host."""


class GpuEstimate(NamedTuple):
    stacks: int
    seconds: float
    cards: int
    """How many the largest model needs while it extracts. Training is priced on one."""


def gpu_estimate(costs: CostEstimate, card: Card) -> GpuEstimate | None:
    """Return the time on such a card, if it can hold a layer and a trial."""
    try:
        room = costs.gpu.stack_room(card.bytes)
    except InputError:
        return None
    found = [stack for work in costs.work for stack in stacks(costs.state.to_train(work), room)]
    seconds = sum(stack_seconds(stack, card) for stack in found)
    for trial, target in (transfer for work in costs.work for transfer in work.transfers):
        width = trial.data.source.shape.width
        seconds += card.seconds(*scoring_work([trial.settings], width, target.words("test")))
    for forward in forward_passes(costs.shards):
        seconds += forward.flops / _rate(forward.shards[0].model, card)
    seconds += (costs.cache_bytes + sum(model.bytes for model in costs.models)) / DISK_RATE
    cards = max((cards_needed(model.bytes, card.bytes) for model in costs.models), default=1)
    return GpuEstimate(len(found), seconds + _START_UP if costs.work else 0, cards)


def _rate(model: ExtractingSource, card: Card) -> float:
    """Return the operations a second. A model on several cards uses one at a time."""
    return card.single_flops if model.options.dtype == "float32" else card.half_flops


def stack_seconds(stack: Stack, card: Card) -> float:
    """Return the time that a stack takes to train and to be scored."""
    first = stack[0]
    data = first.data
    trials = [trial.settings for trial in stack]
    width = data.source.shape.width
    if first.settings.solver == "paper":
        steps = PAPER_EPOCHS * len(first.settings.objectives) * len(data.train_lengths) / 12
        return steps * _EAGER_STEP + trial_flops(first) / card.single_flops
    shape = training_shape(first)
    step = step_work(first.settings, shape, width, len(stack))
    scoring = scoring_work(trials, width, data.words("dev", "test"))
    return shape.recipe.steps(shape.sentences) * card.seconds(*step) + card.seconds(*scoring)
