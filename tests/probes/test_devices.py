import numpy as np
import pytest
import torch

import orthoray
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.loading import load_aligner
from orthoray.probes.axes import prepare
from orthoray.probes.data import Split
from orthoray.probes.fast import FastSolver
from orthoray.probes.manifold import Adam
from orthoray.probes.paper import PaperSolver
from orthoray.probes.recipe import recipe_for
from orthoray.probes.settings import Settings
from tests.planted import plant, random_split

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CASES = [
    {"objectives": ("dep_depth", "dep_distance")},
    {"objectives": ("dep_distance",), "norm": "linf"},
    {"objectives": ("dep_distance",), "kind": "linear"},
    {"objectives": ("dep_depth",), "kind": "scaling"},
]


def moved(thing, device):
    if isinstance(thing, torch.Tensor):
        return thing.to(device)
    if isinstance(thing, dict):
        return {key: moved(value, device) for key, value in thing.items()}
    if isinstance(thing, FastSolver | Split | Adam):
        thing.__dict__.update(moved(thing.__dict__, device))
    return thing


def solver_on(device, settings):
    """A function that takes a training step there. Setting up may read data; it is done first."""
    split = random_split([3, 9, 20, 5])
    assert split.weights
    if settings.solver == "paper":
        solver = PaperSolver(settings, moved(split, device), split)
        return lambda: solver.step(len(settings.objectives) - 1, np.arange(4))
    prepared = None if settings.kind == "scaling" else prepare(split.vectors, split.vectors)
    solver = FastSolver(settings, split, split, prepared, recipe_for(settings))
    assert solver.train.weights
    moved(solver, device)
    return lambda: solver.step(np.arange(4))


@pytest.mark.parametrize("solver", ["fast", "paper"])
@pytest.mark.parametrize("options", CASES)
def test_steps_make_no_tensor_elsewhere_and_never_wait_for_the_device(options, solver):
    """A meta tensor refuses to meet a CPU tensor, and has no value for the host to read."""
    step = solver_on("meta", Settings(solver=solver, **options))
    assert {step().device.type for _ in range(2)} == {"meta"}


@cuda
@pytest.mark.parametrize("solver", ["fast", "paper"])
@pytest.mark.parametrize("options", CASES)
def test_cuda_steps_equal_the_cpus(options, solver):
    steps = [solver_on(device, Settings(solver=solver, **options)) for device in ("cpu", "cuda")]
    for _ in range(5):
        assert float(steps[1]()) == pytest.approx(float(steps[0]()), rel=1e-2)


@cuda
def test_cuda_scores_equal_the_cpus():
    planted, scores = plant(), []
    for device in ("cpu", "cuda"):
        vectors = [matrix.to(device) for matrix in planted.vectors]
        probe = orthoray.fit(vectors, heads=planted.heads())
        scores.append(orthoray.score(probe, vectors, heads=planted.heads())["dep_distance"])
    assert scores[1] == pytest.approx(scores[0], abs=0.02, rel=0.01)


@cuda
def test_cuda_vectors_equal_the_cpus(models):
    pieces = load_aligner(models["bert"]).align([["The", "farmer", "slept"], ["Yes"]])
    on_cpu, on_gpu = (
        Extractor(models["bert"], torch.device(device)).word_vectors(pieces, [1, 3])
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-3, rtol=1e-3)
