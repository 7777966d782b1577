import numpy as np
import pytest
import torch

import orthoray
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.loading import load_aligner
from orthoray.evaluation.scores import score_all
from orthoray.plan.cards import card_to_price
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.paper import PaperSolver
from orthoray.probes.solvers.replay import GraphStepper
from orthoray.probes.solvers.stack import StackedProbes
from orthoray.support.products import tensor_float_32
from orthoray.sweep.stacks import Finished, TrialData, run_stack
from tests.counting import moved
from tests.planted import plant
from tests.stacks import (
    CASES,
    PAPER_CASES,
    advancing,
    eagerly,
    maps,
    on,
    relative_error,
    stack_of,
    through_changes,
    two_structures,
    varied,
)

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
each_case = pytest.mark.parametrize("options", CASES.values(), ids=CASES)
each_paper_case = pytest.mark.parametrize("options", PAPER_CASES.values(), ids=PAPER_CASES)


def paper_step_on(device, options):
    """A function that takes a training step there. Setting up may read data; it is done first."""
    split = two_structures([3, 9, 20, 5], width=6)
    there = on(device, split)
    there.__dict__["weights"] = moved(split.weights, device)
    solver = PaperSolver(Settings(solver="paper", **options), there, split)
    return lambda: solver.step(len(options["objectives"]) - 1, np.arange(4))


@each_case
@pytest.mark.parametrize("rank", [20, 40], ids=["thin", "wide"])
def test_a_stacks_step_makes_no_tensor_elsewhere_and_never_waits_for_the_device(options, rank):
    """A meta tensor refuses to meet a CPU tensor, and has no value for the host to read."""
    stack = moved(stack_of(varied(options), rank=rank), "meta")
    held = stack.d.values, stack.v and stack.v.values, stack.summed_loss
    stack.step()
    assert stack.summed_loss.is_meta
    now = stack.d.values, stack.v and stack.v.values, stack.summed_loss
    assert all(a is b for a, b in zip(held, now, strict=True)), "a graph needs writes in place"


@each_paper_case
def test_nor_does_a_step_of_the_paper_solver(options):
    step = paper_step_on("meta", options)
    assert {step().device.type for _ in range(2)} == {"meta"}


@cuda
@each_paper_case
def test_cuda_steps_of_the_paper_solver_equal_the_cpus(options):
    steps = [paper_step_on(device, options) for device in ("cpu", "cuda")]
    for _ in range(5):
        assert float(steps[1]()) == pytest.approx(float(steps[0]()), rel=1e-2)


@cuda
@each_case
@pytest.mark.parametrize("rank", [20, 40], ids=["thin", "wide"])
def test_a_cuda_graph_equals_eager_steps_and_follows_the_cpu(options, rank):
    on_cpu, eager, replayed = (stack_of(varied(options), d, rank) for d in ("cpu", "cuda", "cuda"))
    start, stepper = maps(on_cpu), GraphStepper(replayed)
    advancing(stepper)(8)
    for _ in range(8):
        eager.step()
        on_cpu.step()
    assert (stepper.warning, stepper._graph is not None) == ("", True)
    stepper.close()
    assert torch.equal(maps(replayed), maps(eager))
    assert relative_error(maps(replayed) - start, maps(on_cpu) - start) < 0.2
    torch.testing.assert_close(replayed.summed_loss.cpu(), on_cpu.summed_loss, rtol=0.01, atol=0)


@cuda
def test_a_cuda_graph_is_captured_again_when_trials_and_columns_go():
    eager, replayed = (stack_of(varied(CASES["distance"]), "cuda") for _ in range(2))
    through_changes(eager, eagerly(eager))
    through_changes(replayed, advancing(stepper := GraphStepper(replayed)))
    stepper.close()
    assert replayed.d.values.shape == (2, 1, 16)
    assert torch.equal(maps(replayed), maps(eager))


@cuda
def test_if_cuda_cannot_capture_the_step_it_runs_eagerly_with_a_warning(monkeypatch):
    planted, step = plant(30), StackedProbes.step
    vectors = [matrix.cuda() for matrix in planted.vectors]
    expected = orthoray.fit(vectors, heads=planted.heads())
    monkeypatch.setattr(StackedProbes, "step", lambda s: (step(s), s.summed_loss.sum().item()))
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        found = orthoray.fit(vectors, heads=planted.heads())
    assert torch.equal(found.scales, expected.scales)
    monkeypatch.undo()
    assert torch.equal(orthoray.fit(vectors, heads=planted.heads()).scales, expected.scales)


@cuda
def test_a_cuda_fit_equals_the_cpus_and_its_rotation_is_exact():
    planted, scores = plant(), []
    for device in ("cpu", "cuda"):
        vectors = [matrix.to(device) for matrix in planted.vectors]
        with tensor_float_32(True):
            probe = orthoray.fit(vectors, heads=planted.heads())
        scores.append(orthoray.score(probe, vectors, heads=planted.heads())["dep_distance"])
        basis = probe.basis.cpu()
        assert probe.basis.device.type == device
        torch.testing.assert_close(basis.T @ basis, torch.eye(basis.shape[1]), rtol=0, atol=1e-5)
    assert scores[1] == pytest.approx(scores[0], abs=0.02, rel=0.01)


@cuda
def test_a_cuda_fit_does_not_depend_on_an_offset():
    planted = plant()
    vectors, gold = [matrix.cuda() + 300 for matrix in planted.vectors], planted.distances()
    probe = orthoray.fit(vectors, distances=gold, lambda_s=0.02)
    assert orthoray.score(probe, vectors, distances=gold)["distance"]["spearman_offdiag"] > 0.93
    assert probe.selected().sum() == 7


@cuda
def test_cuda_scores_equal_the_cpus_even_if_the_caller_allows_tf32():
    torch.manual_seed(0)
    split, settings = two_structures(masked=0.1), Settings(objectives=("dep_depth", "dep_distance"))
    probes = [Probe(settings, torch.randn(48, rank), torch.rand(2, rank)) for rank in (5, 16)]
    with tensor_float_32(True):
        on_cpu, on_gpu = (score_all(probes, on(d, split), ablate=True) for d in ("cpu", "cuda"))
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        for name in settings.objectives:
            assert found.scores[name] == pytest.approx(expected.scores[name], rel=2e-6, abs=1e-5)


@cuda
def test_a_stack_that_cuda_cannot_hold_is_halved(monkeypatch):
    split, sizes, step = on("cuda", two_structures()), set(), StackedProbes.step

    def greedy(stack):
        sizes.add(len(stack.d.values))
        if len(stack.d.values) > 2:
            torch.empty(2**42, device="cuda")
        step(stack)

    monkeypatch.setattr(StackedProbes, "step", greedy)
    trials = {seed: Settings(objectives=("dep_depth",), seed=seed) for seed in range(4)}
    data = TrialData(dict.fromkeys(("train", "dev", "test"), split), None, frozenset(), [])
    outcomes = [type(o) for news in run_stack(trials, data) for o in news.values()]
    assert (sizes, outcomes) == ({4, 2}, [Finished] * 4)


@cuda
def test_the_doctor_passes_this_card_and_keeps_its_rates(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path))
    status, out, _ = cli("doctor", "--device", "cuda")
    assert status == 0, out
    assert card_to_price().name == torch.cuda.get_device_name()


@cuda
def test_cuda_vectors_equal_the_cpus(models):
    pieces = load_aligner(models["bert"]).align([["The", "farmer", "slept"], ["Yes"]])
    on_cpu, on_gpu = (
        Extractor(models["bert"], torch.device(device)).word_vectors(pieces, [1, 3])
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=1e-3, check_device=False)
