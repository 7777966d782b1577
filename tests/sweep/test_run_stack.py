"""Stacks of many trials, as a GPU runs them, on a CPU and without Ray."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from orthoray.probes.recipe import Recipe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.support import devices
from orthoray.sweep import stacks
from orthoray.sweep.stacks import Failed, Finished, Running, TrialData, run_stack, run_together
from tests.elsewhere import elsewhere
from tests.stacks import CASES, as_wanted_by, on, two_structures, varied

TRIALS = {
    number: Settings(objectives=(f"{name}_depth",), seed=number)
    for number, name in zip((3, 4, 7, 9), ("dep", "other", "dep", "dep"), strict=True)
}


@pytest.fixture
def data():
    split = two_structures([5, 9, 6, 12], 8)
    splits = dict.fromkeys(("train", "dev", "test"), split)
    return TrialData(splits, None, frozenset(["other_depth"]), [])


def outcomes(stack):
    found = [
        (n, event)
        for updates in stack
        for n, event in updates.items()
        if type(event) is not Running
    ]
    assert len(found) == len(dict(found)), "a trial ends once"
    return dict(found)


def rows(outcome):
    return {tuple(row[:3]): row[3] for row in outcome.scores["rows"] if row[2] != "train_seconds"}


@pytest.fixture
def sizes(monkeypatch):
    """The number of trials in each step."""
    found, step = [], StackedProbes.step
    monkeypatch.setattr(StackedProbes, "step", lambda s: found.append(len(s.d.values)) or step(s))
    return found


def test_whole_trials_end_together_as_they_do_alone(data, sizes):
    together = outcomes(run_together(TRIALS, data))
    assert set(sizes) == {4}
    sizes.clear()
    alone = outcomes(run_stack(TRIALS, data))
    assert set(sizes) == {1}, "on a CPU, no bit may depend on a trial's company"
    for number, settings in TRIALS.items():
        assert together[number].probe.settings == settings
        assert rows(together[number]) == pytest.approx(rows(alone[number]), abs=1e-3)
    assert [("other_depth", "train", "loss") in rows(o) for o in together.values()] == [0, 1, 0, 0]


def test_a_trial_that_diverges_fails_alone(data, sizes):
    healthy = outcomes(run_together(TRIALS, data))
    data.splits["train"].gold["other_depth"][:] = 3e38
    sizes.clear()
    found = outcomes(run_together(TRIALS, data))
    assert found.pop(4).cause.startswith("DivergedError")
    assert set(sizes) == {4, 3}
    for number, outcome in found.items():
        assert rows(outcome) == pytest.approx(rows(healthy[number]), abs=1e-3)


@pytest.mark.parametrize(("room", "ending"), [(2, Finished), (1, Finished), (0, Failed)])
def test_a_stack_is_halved_until_it_fits(data, monkeypatch, room, ending):
    tried, evaluate = [], stacks._evaluate

    def greedy(probes, data):
        tried.append(len(probes))
        torch.empty(2**60 if len(probes) > room else 1, dtype=torch.uint8)
        return evaluate(probes, data)

    monkeypatch.setattr(stacks, "_evaluate", greedy)
    found = outcomes(run_together(TRIALS, data))
    assert tried == ([4, 2, 2] if room == 2 else [4, 2, 1, 1, 2, 1, 1])
    assert {number: type(outcome) for number, outcome in found.items()} == dict.fromkeys(
        TRIALS, ending
    )
    assert ending is Finished or "allocate" in found[3].cause


def test_a_fault_that_breaks_the_device_fails_no_trial_and_is_not_halved(data, sizes, monkeypatch):
    def fault(*_):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(stacks, "_evaluate", fault)
    monkeypatch.setattr(devices, "launch_kernel", fault)
    with pytest.raises(devices.DeviceFaultError, match="illegal memory access"):
        outcomes(run_together(TRIALS, data))
    assert set(sizes) == {4}


def test_stacks_side_by_side_launch_their_epochs_in_turn_and_end_as_they_do_alone(
    data, sizes, monkeypatch
):
    monkeypatch.setattr(Recipe, "steps", lambda *_: 4)
    apart = [{number: TRIALS[number] for number in numbers} for numbers in ([3, 4, 7], [9])]
    alone = outcomes(run_stack(TRIALS, data))
    sizes.clear()
    with elsewhere() as device:
        splits = {name: on(device, split) for name, split in data.splits.items()}
        found = outcomes(stacks.run_side_by_side(apart, replace(data, splits=splits)))
    assert sizes == [3, 1] * 4
    for number, outcome in alone.items():
        assert rows(found[number]) == pytest.approx(rows(outcome), abs=0.01)


def test_a_stopped_trial_leaves_and_the_others_go_on(data, sizes):
    unwatched, stopped, heard = outcomes(run_together(TRIALS, data)), set(), {}
    steps = len(sizes)
    sizes.clear()
    for updates in filter(None, run_together(TRIALS, data, watched=True, stopped=stopped)):
        heard |= updates
        if type(heard[7]) is Running and len(heard[7].history) == 2:
            stopped.add(7)
    assert len(heard.pop(7).history) == 2
    assert sizes == [4] * (steps // 2) + [3] * (steps // 2), "it leaves after 2 epochs of 4"
    for number, outcome in heard.items():
        assert rows(outcome) == pytest.approx(rows(unwatched[number]), abs=1e-3)
        last = outcome.scores["standings"][-1]
        assert last.main == pytest.approx(
            rows(outcome)[*TRIALS[number].objectives, "dev", "spearman"]
        )


def test_a_watched_trial_reports_the_searchs_goal(data):
    [outcome] = outcomes(
        run_stack({3: TRIALS[3]}, replace(data, goal="loss"), watched=True)
    ).values()
    last = outcome.scores["standings"][-1]
    assert last.goals == {"loss": pytest.approx(-rows(outcome)["dep_depth", "dev", "loss"])}


@pytest.mark.parametrize(
    "name", ["joint", "linear", "scaling", "linf", "labelled tree", "polar", "head", "rotations"]
)
def test_on_another_device_a_stack_stays_whole_and_scores_as_on_the_cpu(name, sizes, monkeypatch):
    monkeypatch.setattr(Recipe, "steps", lambda *_: 16)  # Steps are slow there.
    split, trials = two_structures([5, 9, 6, 12], 8), dict(enumerate(varied(CASES[name])[:2]))
    trees = {"dep": split.trees["dep"]._replace(names=np.array(["a", "b"] * 16))}
    split = replace(as_wanted_by(trials[0], split), trees=trees, is_tallied=True)

    def run(device):
        splits = dict.fromkeys(("train", "dev", "test"), on(device, split))
        data = TrialData(splits, None, frozenset(["other_depth"]), [] if split.sizes else [0, 1])
        return outcomes(run_stack(trials, data, watched=True))

    with elsewhere() as device:
        found = run(device)
    assert set(sizes) == {2}
    for number, expected in run("cpu").items():
        assert rows(found[number]) == pytest.approx(rows(expected), abs=0.01), found[number]
        assert found[number].scores["trees"] == expected.scores["trees"]
        assert found[number].probe.scales.is_cpu
