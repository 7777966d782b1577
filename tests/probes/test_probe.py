import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import orthoray
from orthoray import InputError, Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.training import linear_probe
from tests.planted import plant

JOINT = Settings(objectives=("dep_depth", "dep_distance"))


@pytest.fixture
def probe():
    torch.manual_seed(0)
    return Probe(JOINT, torch.linalg.qr(torch.randn(8, 3)).Q, torch.rand(2, 3))


def test_predictions_are_the_papers_equations(probe):
    h, v, d = torch.randn(5, 8), probe.rotation, probe.scaling
    expected = (d["dep_distance"] * ((h[:, None] - h) @ v)).square().sum(-1)
    torch.testing.assert_close(probe.distances(h), expected)
    torch.testing.assert_close(probe.distances(h[None]), expected[None])
    torch.testing.assert_close(probe.depths(h), (d["dep_depth"] * (h @ v)).square().sum(-1))


def test_a_linear_map_and_its_decomposition_agree():
    matrix, h = torch.randn(8, 5), torch.randn(4, 8)
    probe = linear_probe(Settings(objectives=("depth",), kind="linear"), matrix, torch.ones(5))
    torch.testing.assert_close(probe.depths(h), (h @ matrix).square().sum(-1))


def test_saving_and_loading(probe, tmp_path):
    probe.origin = {"model": "some/model", "layer": 3}
    probe.save(tmp_path)
    loaded = Probe.load(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), probe.state_dict(), rtol=0, atol=0)
    assert (loaded.settings, loaded.origin) == (JOINT, probe.origin)
    with pytest.raises(InputError, match="width 8, not 9; it was fitted on some/model"):
        loaded.depths(torch.zeros(2, 9))


def test_damaged_and_newer_probes_are_refused(probe, tmp_path):
    probe.save(tmp_path)
    (tmp_path / "probe.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="is damaged"):
        Probe.load(tmp_path)
    (tmp_path / "probe.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(InputError, match="upgrade orthoray"):
        Probe.load(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no targets"),
        ({"heads": [[0, 1]]}, "has 1 sentences and vectors has 2"),
        ({"heads": [[0, 1], [2, 1]]}, "sentence 1: is no tree"),
        ({"depths": [[0, 1], [0, 1, 2]]}, "sentence 1: 2 words need shape"),
        ({"depths": [[0, 1], [0, -1]]}, "not negative"),
        ({"distances": [[[0, 1], [2, 0]]] * 2}, "symmetric"),
        ({"heads": [[0, 1]] * 2, "lamda_s": 1}, "did you mean 'lambda_s'"),
        ({"heads": [[0, 1]] * 2, "kind": "linear"}, "no rotation for objectives to share"),
        ({"heads": [[0, 1]] * 2, "dev": [5]}, "sentences 0-1"),
        *(
            ({"heads": [[0, 1]] * 2, "dev": d}, "dev: name some")
            for d in (1, 1.5, "a", [0.5], [-1], [True])
        ),
        ({"heads": [[0, 1]] * 2, "depths": {"dep": [[0, 1]] * 2}}, "dep_depth: is given twice"),
        ({"depths": [[0, 1], None]}, "depth, sentence 1: is NoneType"),
        ({"depths": [[0, 1], [0, None]]}, "NaN and not None"),
        ({"depths": [[np.nan] * 2, [0, 1]]}, "dev: its sentences have no target of depth"),
        ({"heads": [[0, 1], [0, 1.5]]}, "sentence 1: is no tree"),
        ({"vectors": [torch.ones(2, 3), None]}, "vectors, sentence 1: is NoneType"),
        ({"vectors": None}, "vectors: is NoneType"),
    ],
)
def test_fit_refuses_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        orthoray.fit(**{"vectors": [torch.ones(2, 3)] * 2} | arguments)


def test_dev_may_be_numbers_a_mask_or_a_share():
    planted, mask = plant(20), np.arange(20) % 5 == 0
    ways = [0, 5, 10, 15], mask, mask.tolist(), torch.tensor(mask), 0.2, range(0, 20, 5), [0, 1]
    *same, other = (
        orthoray.fit(planted.vectors, heads=planted.heads(), dev=d).curves for d in ways
    )
    assert all(curves == same[0] != other for curves in same)


def test_probes_take_numpy_arrays(probe):
    h = np.random.default_rng(0).normal(size=(5, 8))[::-1]
    expected = torch.tensor(h.copy())
    assert torch.equal(probe.distances(h), probe.distances(expected))
    assert torch.equal(probe.depths(h.tolist()), probe.depths(expected))
    assert torch.equal(probe(h, "dep_depth"), probe(expected, "dep_depth"))


def test_fit_from_heads_parses():
    planted = plant()
    probe = orthoray.fit(planted.vectors, heads=planted.heads())
    scores = orthoray.score(probe, planted.vectors[::10], heads=planted.heads()[::10])
    assert scores["dep_distance"]["uas_with_punctuation"] > 99
    assert scores["dep_depth"]["root_accuracy_with_punctuation"] == 100


def test_heavy_libraries_are_imported_only_when_needed():
    code = """
import sys, orthoray.cli
assert not {"torch", "numpy", "pydantic"} & set(sys.modules)
import orthoray, torch
orthoray.Probe, orthoray.fit([torch.eye(2)] * 2, depths=[[0, 1]] * 2)
assert not {"ray", "mlflow", "transformers"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
