"""Rough run times, for --dry-run, the progress bar and the order of trials."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from orthoray.probes.recipe import columns, recipe_for
from orthoray.probes.settings import Settings, is_distance
from orthoray.sweep.needs import Needs
from orthoray.sweep.plan import Plan

_SURVIVING = 0.8
"""The share of its columns that a `fast` probe has, on average over its training."""
_PAPER_EPOCHS = 20
"""What dep_distance takes on EWT; the protocol has no fixed number."""
_START_UP = 30


def trial_flops(plan: Plan, settings: Settings) -> float:
    """A trial's work, with all that is not a product counted as the product of equal time."""
    sentences, words = len(plan.inputs.sentences["train"]), plan.inputs.words("train")
    width, objectives = plan.shape.width, len(settings.objectives)
    rank = columns(settings, width)
    projection = 0 if settings.kind == "scaling" else 4 * width * rank
    pairwise = 400 if settings.norm == "l2" else 10_000
    losses = sum(rank * (pairwise if is_distance(name) else 100) for name in settings.objectives)
    scoring = 3e5 * objectives * plan.inputs.words("dev", "test")
    if settings.solver == "paper":
        step = 3 * width**3 * settings.penalised + 100 * width**2 + 3e7
        epoch = words * (projection * objectives + losses) + sentences / 12 * objectives * step
        return _PAPER_EPOCHS * epoch + scoring
    share = max(plan.inputs.coverage[name] for name in settings.objectives)
    recipe = recipe_for(settings).for_data(sentences, share)
    step = (7 * rank + 150) * projection / 4 + 3e7 * objectives
    step += share * words / recipe.batches(sentences) * (projection + losses)
    return recipe.steps(sentences) * step * _SURVIVING + scoring


def job_seconds(needs: Needs) -> float:
    """On this machine's CPU, from its measured rate of matrix products."""
    if not needs.work:
        return 0
    plan, workers = needs.plan, needs.workers
    shards = [shard.flops for shard in needs.shards]
    trials = [trial_flops(plan, request.settings) for request in needs.trials]
    axes = 2.3 * plan.shape.width**2 * plan.inputs.words("train") * len(needs.work)
    flops = sum(max([sum(tasks) / workers, *tasks]) for tasks in (shards, trials)) + axes / workers
    return _START_UP + flops / (0.75 * _product_rate() * needs.execution.threads)


def _product_rate() -> float:
    """Operations a second on one thread."""
    matrix = np.ones((768, 768), np.float32)
    times = []
    with threadpool_limits(1):
        for _ in range(5):
            started = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times)
