"""Timing stacks on a device, for the two numbers of the cost model."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import torch

from orthoray.doctor.planted import planted_split
from orthoray.plan.cards import Card
from orthoray.plan.step_work import Work, step_work
from orthoray.probes.recipe import Recipe, shape_of
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.probes.solvers.replay import stepper_for
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.structures.objective import TREE_DISTANCE
from orthoray.support.devices import launch_kernel
from orthoray.support.products import has_quick_bfloat16, tensor_float_32

WIDTH = 1024
_SENTENCES = 2000
_STEPS = 50
_GPU_TRIALS = 18
_PRODUCT_SIZE = 4096


class Timed(NamedTuple):
    trials: int
    work: Work
    seconds: float
    """The work and the seconds are those of one step."""


def time_stack(device: torch.device, trials: int, width: int = WIDTH) -> Timed:
    """Time the steps of distance probes with full batches, before any column dies."""
    train = planted_split(_SENTENCES, width, device)
    stacked = [Settings(objectives=(TREE_DISTANCE,), seed=seed) for seed in range(trials)]
    recipe = Recipe(rank=192, least_steps=1, pruning_delay=1)
    shape = shape_of(stacked[0], train.used_words([TREE_DISTANCE]), train.lengths, width)
    with torch.no_grad():
        stack = StackedProbes(stacked, [recipe] * trials, train, principal_axes(train.vectors))
        with closing(stepper_for(stack)) as stepper:

            def take_steps() -> None:
                stepper.launch(_STEPS)
                stepper.join()

            seconds = _seconds(take_steps, device)
    work = step_work(stacked[0], shape._replace(recipe=recipe), width, trials)
    return Timed(trials, work, seconds / _STEPS)


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    """Return the time of a second call. The first loads libraries and captures graphs."""
    for _ in range(2):
        started = time.perf_counter()
        work()
        launch_kernel(device)
    return time.perf_counter() - started


def fitted_rates(tiny: Timed, large: Timed) -> tuple[float, float]:
    """Return a kernel's fixed cost and the bytes a second that explain both times.

    The tiny stack moves next to nothing, so its time is the fixed cost. The large one's is taken to
    be a tenth bytes at least, so that noise cannot make the rate negative.
    """
    kernel_seconds = tiny.seconds / tiny.work.kernels
    moving = max(large.seconds - kernel_seconds * large.work.kernels, large.seconds / 10)
    return kernel_seconds, large.work.bytes / moving


@tensor_float_32(False)
def measure_card(device: torch.device) -> tuple[Timed, Card]:
    """Return the time of a usual stack, and the rates that `--dry-run` prices a job with."""
    large = time_stack(device, _GPU_TRIALS)
    rates = fitted_rates(time_stack(device, trials=1, width=32), large)
    half = torch.bfloat16 if has_quick_bfloat16(device) else torch.half
    flops = _product_rate(device, torch.float), _product_rate(device, half)
    properties = torch.cuda.get_device_properties(device)
    return large, Card(properties.name, properties.total_memory, *rates, *flops, is_measured=True)


def _product_rate(device: torch.device, dtype: torch.dtype) -> float:
    matrix = torch.linspace(0, 1, _PRODUCT_SIZE**2).view(_PRODUCT_SIZE, -1).to(device, dtype)
    return 8 * 2 * _PRODUCT_SIZE**3 / _seconds(lambda: [matrix @ matrix for _ in range(8)], device)
