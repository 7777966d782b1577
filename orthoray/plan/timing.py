"""Rough run times on a CPU, for --dry-run, the progress bar and the order of trials."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from orthoray.datasets.dataset import TrainingSet
from orthoray.embeddings.passes import forward_passes
from orthoray.plan.costs import CostEstimate
from orthoray.plan.trials import Trial
from orthoray.probes.recipe import ADAPTING, LEADING_AXES, WIDEST_EXACT, StackShape, columns

_SURVIVING = 0.8
_SURVIVING_SHRINKAGE = 0.5
"""The share of its columns that a `fast` probe has on average, without and with shrinkage."""
PAPER_EPOCHS = 20
"""The epochs that dep_distance takes on EWT. The protocol has no fixed number."""
_START_UP = 20
DISK_RATE = 1e9
"""The bytes that a disk is assumed to read in a second."""


def scoring_flops(trial: Trial, words: int) -> float:
    return 3e5 * len(trial.settings.objectives) * words


def _transfer_flops(costs: CostEstimate) -> list[float]:
    transfers = (transfer for work in costs.work for transfer in work.transfers)
    return [scoring_flops(trial, target.words("test")) for trial, target in transfers]


def trial_flops(trial: Trial) -> float:
    """Return a trial's work, with all else counted as the matrix product of equal time."""
    dataset = trial.data
    settings = trial.settings
    sentences = len(dataset.train_lengths)
    words = dataset.words("train")
    width = dataset.source.shape.width
    objectives = len(settings.objectives)
    rank = columns(settings, width)
    projection = 0 if settings.map == "scaling" else 4 * width * rank
    pairwise = 400 if settings.norm == "l2" else 10_000
    losses = rank * (pairwise * settings.pairwise + 100 * (objectives - settings.pairwise))
    scoring = scoring_flops(trial, dataset.words("dev", "test"))
    if settings.solver == "paper":
        step = 3 * width**3 * settings.penalised + 100 * width**2 + 3e7
        epoch = words * (projection * objectives + losses) + sentences / 12 * objectives * step
        return PAPER_EPOCHS * epoch + scoring
    shape = training_shape(trial)
    if trial.adaptation:
        scoring = scoring_flops(trial, trial.adaptation.target.words("test"))
    step = (7 * rank + 150) * projection / 4 + 3e7 * objectives
    step += shape.words / shape.recipe.batches(shape.sentences) * (projection + losses)
    surviving = _SURVIVING_SHRINKAGE if shape.recipe.scarcity else _SURVIVING
    return shape.recipe.steps(shape.sentences) * step * surviving + scoring


def training_shape(trial: Trial) -> StackShape:
    """Return the shape of a `fast` trial, on its training split or on what it adapts to."""
    shape = trial.data.shape(trial.settings)
    if trial.adaptation is None:
        return shape
    target, count = trial.adaptation
    words = round(count * target.targets.lengths["train"].mean())
    return shape._replace(words=words, sentences=count, recipe=ADAPTING)


def _axes_flops(data: TrainingSet) -> float:
    """Return the work of finding a layer's principal axes and turning its words to them."""
    width = data.source.shape.width
    words = data.words("train")
    found = width if width <= WIDEST_EXACT else LEADING_AXES
    decomposition = 30 * found**3
    if found == width:
        return decomposition + width**2 * (2 * words + min(words, 2**15))
    turning = 4 * (words + width) + 12 * min(words, 2**13) + 30 * found
    return decomposition + width * found * turning


def job_seconds(costs: CostEstimate) -> float:
    """Return the time on this machine's CPU, from its measured rate of matrix products."""
    if not costs.work:
        return 0
    passes = [forward.flops for forward in forward_passes(costs.shards)]
    trials = [*map(trial_flops, costs.trials), *_transfer_flops(costs)]
    axes = [_axes_flops(work.data) for work in costs.work if work.needs_own_vectors]
    flops = sum(max([sum(tasks) / costs.workers, *tasks]) for tasks in (passes, axes, trials))
    reading = sum(model.bytes for model in costs.models) / DISK_RATE
    return _START_UP + reading + flops / (0.75 * _product_rate() * costs.execution.threads)


def _product_rate() -> float:
    """Return the operations a second on one thread."""
    matrix = np.ones((768, 768), np.float32)
    times = []
    with threadpool_limits(1):
        for _ in range(5):
            started = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times)
