"""What a layer of jobs/paper.yaml asks of a GPU, counted without one. The seconds are modelled.

No column is taken to die, and stacks that run side by side get no credit for it, so the count is on
the high side. The vectors are random: nothing that is counted depends on their values.
"""

from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from orthoray.api.running import open_job
from orthoray.plan.cards import H100
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.gpu_timing import stack_seconds
from orthoray.plan.stacking import stacks
from orthoray.probes.probe import Probe
from orthoray.probes.recipe import fitted_recipe
from orthoray.probes.solvers.axes import principal_axes
from orthoray.probes.solvers.fast import _DevLoss
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.probes.solvers.training import StackWeights
from orthoray.sweep.stacks import TrialData, _evaluate
from tests.counting import Count, Counter, as_on_an_h100, count_step
from tests.helpers import ROOT
from tests.stacks import on

GOLD_LEVELS = 16
"""About how many different gold values a block has, which Kendall's τ asks the device for."""


class Answering(TorchDispatchMode):
    """Gives the host stand-in values when it reads `meta` tensors, as scoring does."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if args and isinstance(args[0], torch.Tensor) and args[0].is_meta:
            if operation is torch.ops.aten._local_scalar_dense.default:
                return args[0].dtype != torch.bool and GOLD_LEVELS
            if kwargs.get("device") == torch.device("cpu"):
                return torch.zeros(args[0].shape, dtype=args[0].dtype)
        return operation(*args, **kwargs)


def counted(function, *arguments):
    all_true = patch("torch.fx.experimental._config.meta_nonzero_assume_all_nonzero", True)
    with all_true, Answering(), Counter() as counter:
        function(*arguments)
    return counter.count


def count_stack(trials, data):
    """The counts of a stack's steps, of its dev losses and of its scoring."""
    train, first = data.splits["train"], trials[0]
    width = train.vectors.shape[1]
    recipes = [fitted_recipe(t, train.used_words(t.targets), train.lengths, width) for t in trials]
    stack = StackedProbes(trials, recipes, train, None if first.map == "scaling" else data.axes)
    probes = [
        Probe(trial, None if stack.v is None else stack.v.values[index], stack.d.values[index] + 1)
        for index, trial in enumerate(trials)
    ]
    steps = Count().add(count_step(stack), stack.steps)

    dev = data.splits["dev"].only({name for trial in trials for name in trial.objectives})
    with Answering():
        dev_loss = _DevLoss(on("meta", dev.only_words_with_targets()))

    def epoch_ends():
        v = stack.v and stack.rotations(data.axes.directions.to("meta"))
        dev_loss(trials, StackWeights(v, stack.d.values, [{}] * len(first.objectives)), 0)

    dev_losses = Count().add(counted(epoch_ends), recipes[0].epochs)
    splits = {name: on("meta", split) for name, split in data.splits.items()}
    scoring = counted(_evaluate, probes, TrialData(splits, None, data.controls, data.examples))
    return steps, dev_losses, scoring


def measure(options, scratch):
    state = open_job(ROOT / "jobs/paper.yaml", scratch, ["layers=17", *options.overrides])
    dataset, costs = state.plan.datasets[0], CostEstimate(state, Execution())
    corpus, width = dataset.targets.corpus, dataset.source.shape.width
    splits = {
        name: corpus.split(name, torch.randn(dataset.words(name), width).half())
        for name in corpus.splits
    }
    data = TrialData(
        splits, principal_axes(splits["train"].vectors), corpus.controls, corpus.examples
    )
    found = stacks(costs.trials, costs.gpu.stack_room(H100.bytes))
    totals = {"training steps": Count(), "dev losses": Count(), "scoring": Count()}
    with as_on_an_h100():
        for stack in found:
            counts = count_stack([trial.settings for trial in stack], data)
            for total, count in zip(totals.values(), counts, strict=True):
                total.add(count)
    for name, count in totals.items():
        yield (
            f"{name}, in a layer's {len(found)} stacks",
            "1,500,000 kernels" * (name == "training steps"),
            f"{count.kernels:,.0f} kernels, {count.bytes / 1e9:,.0f} GB, "
            f"{count.flops / 1e12:.1f} TFLOP: {count.seconds:.1f} s, modelled",
        )
    seconds = sum(count.seconds for count in totals.values())
    yield "that layer on an H100", "14.5 s", f"{seconds:.1f} s, modelled"
    estimate = sum(stack_seconds(stack, H100) for stack in found)
    yield "`--dry-run`'s formula for it", "within a fifth", f"{estimate:.1f} s"
