"""Small stacks on noise, for the tests of the step."""

from dataclasses import replace
from functools import partial

import torch

from orthoray.probes.layout import readout_groups, stack_order
from orthoray.probes.recipe import Recipe, recipe_for
from orthoray.probes.rows import PackedRows
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes, principal_axes
from orthoray.probes.solvers.gradients import gradients, summed
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.readouts.gradients import RowInputs
from tests.planted import random_split

LENGTHS = [3, 9, 20, 5, 70, 1, 12, 8, 30, 7] * 4
PAPER_CASES = {
    "joint": {"objectives": ("dep_distance", "dep_depth", "other_depth")},
    "depth": {"objectives": ("dep_depth",)},
    "distance": {"objectives": ("dep_distance",)},
    "linf": {"objectives": ("dep_distance",), "norm": "linf"},
    "joint l3": {"objectives": ("dep_depth", "dep_distance"), "norm": "l3"},
    "linear": {"objectives": ("dep_distance",), "kind": "linear"},
    "scaling": {"objectives": ("dep_depth",), "kind": "scaling"},
}
CASES = PAPER_CASES | {
    "label": {"objectives": ("dep_label",)},
    "labelled tree": {"objectives": ("dep_distance", "dep_label")},
    "polar": {"objectives": ("dep_distance",), "kind": "polar"},
    "head": {"objectives": ("dep_head",)},
    "rotations": {"objectives": ("dep_distance",), "rotations": (0, 1, 0)},
}


def two_structures(lengths=LENGTHS, width=48, masked=0.0):
    split, other = (
        random_split(lengths, width, masked),
        random_split(lengths, width, masked, seed=1),
    )
    return replace(
        split, gold=split.gold | {k.replace("dep_", "other_"): v for k, v in other.gold.items()}
    )


def as_wanted_by(settings, split):
    """The split with labels or heads, or as three treebanks."""
    if any(readout.chooses_heads for readout in settings.readouts.values()):
        heads = torch.tensor(split.trees["dep"].heads).float()
        split = replace(split, gold=split.gold | {"dep_head": heads, "other_head": heads})
    if settings.labelled:
        labels = torch.arange(len(split.vectors)) * 7.0 % 5
        names = {"dep_label": ["a", "b", "root", "c", "d"]}
        split = replace(split, gold=split.gold | {"dep_label": labels}, labels=names)
    return replace(split, sizes=[1, 1, len(split) - 2] if settings.rotations else ())


def on(device, split):
    gold = {name: values.to(device) for name, values in split.gold.items()}
    return replace(split, vectors=split.vectors.to(device), gold=gold)


def varied(options):
    """Trials of one shape that differ in all else: seed, objectives and λ_S."""
    swapped = {"dep": "other", "other": "dep"}
    others = tuple(f"{swapped[o.split('_')[0]]}_{o.split('_')[1]}" for o in options["objectives"])
    others = options["objectives"] if Settings(**options).labelled else others
    sparse = {} if Settings(**options).is_linear else {"lambda_s": 0.3}
    changes = [{}, {"seed": 1, "objectives": others[::-1]}, {"seed": 2} | sparse]
    return [Settings(**options | change) for change in changes]


def stack_of(trials, device="cpu", rank=20, scarcity=0.1):
    split = as_wanted_by(trials[0], two_structures())
    axes = PrincipalAxes(*(t.to(device) for t in principal_axes(split.vectors)))
    rotations = recipe_for(trials[0]).rotations
    scarcity *= trials[0].kind != "scaling"
    recipes = [
        Recipe(rank, 6, 0.1 + trial.seed / 20, 0.14, rotations, scarcity=scarcity)
        for trial in trials
    ]
    return StackedProbes(
        trials, recipes, on(device, split), None if trials[0].kind == "scaling" else axes
    )


def maps(stack):
    """Per trial and objective, V·diag(d²)·Vᵀ: all that predictions under L2 depend on."""
    d = stack.d.values.cpu()
    v = torch.eye(d.shape[2])[None] if stack.v is None else stack.v.values.cpu()
    return (v[:, None] * d[:, :, None].square()) @ v[:, None].mT


def batch_inputs(split, settings, z_of, d, rows=None, parameters=(), weigh=None):
    """What each readout of a stack of one gets for some packed rows, by default all of them."""
    packed = PackedRows(split, settings.targets, Recipe(4), edge_labels=settings.edge_labels)
    rows = torch.arange(len(packed._slots)) if rows is None else torch.tensor(rows)
    groups = readout_groups(settings)
    numbers = torch.tensor([packed.numbers(stack_order(settings.objectives))])
    batch = packed.batch(rows[None], numbers, groups)
    z = z_of(split.vectors[batch.words]).unflatten(1, (len(rows), -1))
    inputs = [
        RowInputs(
            z,
            d[:, group.objectives],
            targets,
            batch.segments,
            settings.p,
            parameters[group.objectives],
            weigh and partial(weigh, group.objectives),
            batch.edges,
        )
        for group, targets in zip(groups, batch.targets, strict=True)
    ]
    return packed, batch, list(zip([group.readout for group in groups], inputs, strict=True))


def on_all_rows(split, settings, v, d, parameters=(), weigh=None):
    """The loss, dV and dd of a batch of every packed row, scaled to a usual batch's."""
    packed, batch, inputs = batch_inputs(
        split, settings, v.__rmatmul__, d[None], None, parameters, weigh
    )
    found = summed([part for pair in inputs for part in gradients(*pair)])
    parts = found.loss, split.vectors[batch.words].mT @ found.words, found.scales
    return [part[0] * packed.per_batch / len(packed._slots) for part in parts]


def relative_error(found, expected):
    return float(
        ((found - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).max()
    )


def through_changes(stack, advance):
    """Train on while a trial leaves, and then while columns die."""
    advance(5)
    advance(4)
    stack.keep_trials([0, 2])
    advance(3)
    stack.d.values[..., 10:] = stack.d.mean[..., 10:] = 0
    stack.step()
    advance(3)
    return stack


def advancing(stepper):
    return lambda steps: (stepper.launch(steps), stepper.join())


def eagerly(stack):
    """Advances the stack as a GraphStepper does, but without a graph."""

    def advance(steps):
        stack.prune(multiple_of=16)
        for _ in range(steps):
            stack.step()

    return advance
