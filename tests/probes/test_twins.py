"""Hand-derived gradients and steps against autograd on the paper's equations."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from orthoray.probes.blocks import blocks
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.fitting import fit_one
from orthoray.probes.solvers.gradients import gradients
from orthoray.probes.solvers.manifold import newton_schulz_, qr_, tangent
from orthoray.probes.solvers.paper import PaperSolver, batch_gradients, orthogonality
from orthoray.probes.solvers.parameters import AdamClock, Trained
from orthoray.probes.solvers.training import DivergedError, SplitLoss, StackWeights
from orthoray.readouts import distance
from orthoray.support.arrays import sentence_sums
from orthoray.support.products import gram, product
from tests import literal
from tests.planted import random_split
from tests.stacks import batch_inputs, on_all_rows, two_structures

LENGTHS = [3, 1, 9, 20, 5, 2, 17, 8, 12, 4, 6, 7, 5]
BOTH = ("dep_depth", "dep_distance")


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


each_norm = pytest.mark.parametrize("norm", ["l1", "l2", "l3", "linf"])
each_mask = pytest.mark.parametrize("masked", [0, 0.4])


@each_norm
@each_mask
@pytest.mark.parametrize("name", BOTH)
def test_loss_and_gradients(name, norm, masked, monkeypatch):
    monkeypatch.setattr(distance, "_CHUNK", 200)
    monkeypatch.setattr("orthoray.probes.blocks._MOST_PADDING", {"cpu": 100})
    settings = Settings(objectives=(name,), norm=norm)
    split, numbers = random_split(LENGTHS, masked=masked), np.array([6, 0, 1, 3, 8, 2])
    v, d = (0.3 * normal(6, 4)).requires_grad_(), normal(4).requires_grad_()
    expected = literal.data_loss(v, d, split, numbers, name, settings.p)
    dv, dd = torch.autograd.grad(expected, [v, d])

    v, d, batch = v.detach(), d.detach(), list(blocks(split, numbers))
    x = split.vectors_of(np.concatenate([block.packed_words for block in batch]))
    found = batch_gradients(settings, name, batch, x @ v, d)
    weights = StackWeights(v[None, None], d[None, None], [{}])
    [total] = SplitLoss(split.of_sentences(numbers)).total([settings], weights)
    assert len(batch) > 1
    torch.testing.assert_close([total / len(numbers), found.loss], [expected] * 2)
    torch.testing.assert_close([x.T @ found.words, found.scales], [dv, dd], atol=1e-4, rtol=1e-4)


@each_norm
@each_mask
@pytest.mark.parametrize(
    "objectives",
    [BOTH[:1], BOTH[1:], ("dep_depth", "other_depth", "other_distance", "dep_distance")],
)
def test_a_stacks_loss_and_gradients_over_all_rows_are_the_whole_splits(objectives, norm, masked):
    """So packing, favouring short sentences and leaving out idle words change no expectation."""
    split = two_structures([*LENGTHS, 40], 6, masked)
    settings = Settings(objectives=objectives, norm=norm)
    p = settings.p
    v, d = (0.3 * normal(6, 4)).requires_grad_(), normal(len(objectives), 4).requires_grad_()
    used = np.flatnonzero(sentence_sums(split.used_words(objectives), split.lengths))
    expected = torch.stack(
        [literal.data_loss(v, d[i], split, used, name, p) for i, name in enumerate(objectives)]
    )
    weights, norms = torch.arange(2.0, len(objectives) + 2), torch.zeros(len(objectives))
    [dv] = torch.autograd.grad(expected @ weights, v, retain_graph=True)
    [dd] = torch.autograd.grad(expected.sum(), d)

    def weigh(group, which, found):
        norms[group][which] = found.flatten()
        return weights[group][None, which, None]

    found = on_all_rows(split, settings, v.detach(), d.detach(), weigh=weigh)
    torch.testing.assert_close(found, [expected.sum(), dv, dd], atol=1e-4, rtol=1e-4)
    assert norms.all()


@pytest.mark.parametrize("readout", ["depth", "distance"])
def test_the_norms_that_weigh_joint_objectives_are_those_of_their_gradients(readout):
    split, names, norms = two_structures(LENGTHS, 6), (f"dep_{readout}", f"other_{readout}"), []
    settings, d = Settings(objectives=names), normal(1, 2, 6)
    for only in torch.eye(2):
        weigh = partial(lambda w, _, __, found: norms.append(found) or w[None, :, None], only)
        *_, [inputs] = batch_inputs(split, settings, torch.clone, d, [0, 1], weigh=weigh)
        [(_, dz, *_)] = gradients(*inputs)
        torch.testing.assert_close(dz.norm(), norms[-1].flatten() @ only)


@pytest.mark.parametrize("objective", BOTH)
def test_dealing_long_sentences_into_parts_leaves_the_expected_loss_alone(objective):
    split, v, d = random_split([65, 130, 200] * 8, masked=0.01), normal(6, 4), normal(1, 4)
    found, *_ = on_all_rows(split, Settings(objectives=(objective,)), v, d)
    expected = literal.data_loss(v, d[0], split, range(len(split)), objective)
    assert float(found) == pytest.approx(float(expected), rel=0.02)


@pytest.mark.parametrize("name", ["dso", "dso_squared", "so"])
def test_orthogonality_penalty(name):
    v = (torch.eye(8) + 0.1 * normal(8, 8)).requires_grad_()
    expected = literal.penalty(v, name)
    expected.backward()
    value, gradient, _ = orthogonality(v.detach(), name)
    torch.testing.assert_close([value, gradient], [expected, v.grad])
    assert not orthogonality(torch.eye(8), name)[1].any()


@pytest.mark.parametrize(
    "options",
    [
        {"objectives": BOTH, "lambda_s": 0.1},
        {"objectives": BOTH, "penalty": "so", "lambda_o": 0.5, "norm": "l3"},
        {"objectives": BOTH[1:], "kind": "linear"},
        {"objectives": BOTH[:1], "kind": "scaling", "lambda_s": 0.1},
    ],
)
@pytest.mark.parametrize("dead", [0, 4])
def test_the_paper_solver_takes_the_papers_steps(options, dead):
    settings, split = Settings(solver="paper", **options), random_split(LENGTHS * 4, masked=0.1)
    solver = PaperSolver(settings, split, split)
    for d in solver.scales if settings.kind != "linear" else ():
        d[:dead] = 0
    if dead and settings.kind == "orthogonal":  # At V = I, Adam would blow up mere rounding.
        solver.matrix += 0.05 * normal(6, 6)
    twin = literal.LiteralSolver(settings, split, solver.matrix, solver.scales)
    for batch in solver.batches():
        torch.testing.assert_close(solver.step(*batch), twin.step(*batch), atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(solver.scales, twin.scales, atol=1e-4, rtol=1e-3)
    if solver.matrix is not None:
        torch.testing.assert_close(solver.matrix, twin.v, atol=1e-4, rtol=1e-3)


def test_the_paper_schedule_keeps_the_best_and_stops_after_three_bad_epochs(monkeypatch):
    dev_losses = iter([5, 4, 4.5, 3, 2.99995, 3.5, 3.2, 1])
    monkeypatch.setattr(PaperSolver, "dev_loss", lambda _: next(dev_losses))
    split = random_split(LENGTHS)
    solver = PaperSolver(Settings(objectives=BOTH[:1], solver="paper"), split, split)
    history = [(e.figures["rate"], solver.matrix.clone(), e.probe()) for e in solver.epochs()]
    assert [rate for rate, *_ in history] == pytest.approx([0.02] * 3 + [2e-3, 2e-3, 2e-4, 2e-5])
    assert torch.equal(history[-1][2].basis, history[3][1])


@pytest.mark.parametrize("objective", BOTH)
def test_the_paper_solver_says_that_it_has_diverged(objective):
    split = random_split(LENGTHS * 3)
    split.vectors.mul_(1e25)
    with pytest.raises(DivergedError):
        fit_one(Settings(objectives=(objective,), solver="paper"), split, split)


def test_leaving_out_idle_words_leaves_the_loss_alone():
    split, v, d = random_split(LENGTHS, masked=0.6), normal(6, 4), normal(2, 4)
    assert split.only_words_with_targets().lengths.sum() < 0.6 * split.lengths.sum()
    weights = StackWeights(v[None, None], d[None], [{}, {}])
    [total] = SplitLoss(split).total([Settings(objectives=BOTH)], weights)
    means = [literal.data_loss(v, d[n], split, range(len(split)), BOTH[n]) for n in range(2)]
    torch.testing.assert_close(total, sum(means) * len(split))


@pytest.mark.parametrize("solver", ["fast", "paper"])
@pytest.mark.parametrize("objective", BOTH)
def test_a_probe_does_not_depend_on_the_targets_of_other_probes(objective, solver):
    sparse = random_split(LENGTHS, masked=0.7)
    alone = replace(sparse, gold={objective: sparse.gold[objective]})
    dense = random_split(LENGTHS).gold["dep_depth"]
    among_others = replace(sparse, gold=alone.gold | {"pos_depth": dense})
    settings = Settings(objectives=(objective,), solver=solver)
    first, second = (fit_one(settings, s, s) for s in (alone, among_others))
    assert first.curves == second.curves
    assert torch.equal(first.scales, second.scales)


def test_distances_hold_far_from_the_origin():
    y = normal(2, 7, 5)
    torch.testing.assert_close(
        Probe(Settings(objectives=BOTH[1:]), None, torch.ones(1, 5)).distances(y + 3000),
        torch.cdist(y, y) ** 2,
        atol=0.01,
        rtol=0,
    )


def test_the_manifold_steps():
    v = torch.linalg.qr(normal(12, 5)).Q
    step = tangent(v[None], normal(5, 12).T.contiguous()[None])[0]
    torch.testing.assert_close(v.T @ step, -step.T @ v)
    for alive in (torch.ones(5, dtype=bool), torch.arange(5) != 2):
        moved = v + 0.01 * step
        u, _, vh = torch.linalg.svd(moved[:, alive], full_matrices=False)
        q, r = torch.linalg.qr(moved[:, alive])
        for retract, expected in ((newton_schulz_, u @ vh), (qr_, q * r.diagonal().sign())):
            found = moved.clone()
            retract(found[None], alive[None, None])
            torch.testing.assert_close(found[:, alive], expected)
            assert not found[:, ~alive].any()


def test_the_fused_step_is_adam_with_a_rate_for_each_entry():
    rates, start = torch.tensor([0.1, 0.03])[:, None, None], normal(2, 3, 4)
    fused, plain = Trained.at(start.clone(), rates), [trial.clone() for trial in start]
    groups = [{"params": [p], "lr": float(r) / 2} for p, r in zip(plain, rates, strict=True)]
    adam = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=False)
    for updates, gradient in enumerate(normal(5, 2, 4, 3).mT * 1e-6, 1):
        fused.descend(gradient, AdamClock(torch.tensor(0.5), torch.tensor(float(updates))))
        plain[0].grad, plain[1].grad = gradient.contiguous()
        adam.step()
    torch.testing.assert_close(fused.values, torch.stack(plain))


@pytest.mark.parametrize("threads", [1, 2])
def test_products(threads, monkeypatch):
    monkeypatch.setattr("orthoray.support.products._USE_NUMPY", True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    a = normal(9, 1031)
    torch.testing.assert_close([gram(a), product(a.T, a)], [a.T @ a] * 2)
