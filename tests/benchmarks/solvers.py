"""The solvers against the paper's equations under autograd, on one layer and the same threads."""

import time
from dataclasses import replace
from itertools import islice

import torch

from orthoray.probes.axes import prepare
from orthoray.probes.data import Split
from orthoray.probes.paper import PaperSolver
from orthoray.probes.settings import Settings
from orthoray.sweep.trial import TrialData, run_trial
from tests.literal import LiteralSolver


def load_layer(plan, layer):
    return {
        name: Split(
            torch.from_numpy(plan.entries["pretrained"][name].read(layer, plan.inputs.kept[name])),
            split.lengths,
            {objective: torch.from_numpy(gold) for objective, gold in split.gold.items()},
            punctuation=split.punctuation,
        )
        for name, split in plan.inputs.corpus.splits.items()
    }


def step_seconds(splits, objective, steps):
    """The baseline's and the `paper` solver's, in turns on the same batches from the start."""
    settings = Settings(objectives=(objective,), solver="paper")
    ours = PaperSolver(settings, splits["train"], splits["dev"])
    baseline = LiteralSolver(settings, splits["train"], ours.matrix, ours.scales)
    totals = [0.0, 0.0]
    for number, batch in enumerate(islice(ours.batches(), steps + 1)):
        for side, solver in enumerate((baseline, ours)):
            started = time.perf_counter()
            solver.step(*batch)
            totals[side] += (time.perf_counter() - started) * (number > 0)
    return [total / steps for total in totals]


def trial(data, **settings):
    """Figures of a whole trial."""
    [outcome] = run_trial(Settings(**settings), data)
    rows = {tuple(row[:3]): row[3] for row in outcome.scores["rows"]}
    return {
        "seconds": rows["", "", "train_seconds"],
        "evaluation": outcome.scores["evaluation_seconds"],
        "steps": outcome.probe.curves["step"][-1],
        "spearman": rows["dep_distance", "dev", "spearman"],
    }


def measure(plan, layer, steps, paper_trial):
    splits = load_layer(plan, layer)
    baselines = {}
    for objective in ("dep_distance", "dep_depth"):
        baselines[objective], ours = step_seconds(splits, objective, steps)
        yield (
            f"`paper`, a step of {objective}",
            f"{1000 * ours:.0f} ms against {1000 * baselines[objective]:.0f} ms: "
            f"{baselines[objective] / ours:.1f}x",
        )

    data = TrialData(splits, None, frozenset(), [])
    started = time.perf_counter()
    prepared = prepare(splits["train"].vectors, splits["dev"].vectors)
    yield "principal axes, once a layer", f"{time.perf_counter() - started:.0f} s"
    fast = trial(replace(data, prepared=prepared), objectives=("dep_distance",))
    share = fast["evaluation"] / (fast["seconds"] + fast["evaluation"])
    yield "`fast`, dep_distance", f"{fast['seconds']:.0f} s, dev ρ {fast['spearman']:.4f}"
    yield "evaluation, every metric", f"{fast['evaluation']:.1f} s: {share:.0%} of that trial"

    paper = paper_trial or trial(data, objectives=("dep_distance",), solver="paper")
    baseline = paper["steps"] * baselines["dep_distance"]
    level = fast["spearman"] >= paper["spearman"] - 0.003
    yield "`paper`, dep_distance", f"{paper['steps']:,} steps, dev ρ {paper['spearman']:.4f}"
    yield (
        "`fast` against the baseline, extrapolated",
        f"{baseline / fast['seconds']:.0f}x" if level else "does not count: ρ is over .003 lower",
    )
