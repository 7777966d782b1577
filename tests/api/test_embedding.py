import json
from types import SimpleNamespace

import pytest
import torch

import orthoray
from orthoray.api.file_vectors import file_vectors
from orthoray.api.probed_model import ModelChoice
from orthoray.api.running import open_job
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.passes import forward_passes
from orthoray.sweep import extraction
from tests.architectures import build_architecture


def test_embed_gives_the_vectors_that_a_job_got(reference, models):
    dataset = open_job(reference[1], reference[0].folder).plan.datasets[0]
    words = [sentence.forms for sentence in dataset.sentences["train"]]
    found, stacked = (orthoray.embed(models["bert"], words, layer) for layer in (2, "all"))
    assert [part.shape for part in found] == [(len(part), 24) for part in words]
    assert torch.equal(torch.cat(found), torch.from_numpy(dataset.read(2)["train"]).float())
    assert torch.equal(stacked[3][2], found[3])


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        (["A string."], {}, "number 0 is no list of words"),
        ([["a"], []], {}, "number 1 is no list of words"),
        ([["a"] * 200], {}, "sentence 1 has 202 pieces"),
        ([["a"]], {"layer": 4}, "has layers 0-3, not 4"),
        ([["a"]], {"revision": "main"}, "is a local folder"),
        ([["a"]], {"dtype": "int8"}, "unknown dtype"),
        ([["a"]], {"site": "atention"}, "did you mean 'attention'"),
    ],
)
def test_embed_refuses_bad_input(models, sentences, options, message):
    with pytest.raises(orthoray.InputError, match=message):
        orthoray.embed(models["bert"], sentences, **{"layer": 1} | options)


def test_a_models_sites_and_poolings_come_from_one_pass_and_stay_with_their_probes(
    train, models, treebank, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    passes = []
    store = extraction._store
    monkeypatch.setattr(
        extraction, "_store", lambda group, *rest: passes.extend(group) or store(group, *rest)
    )
    choices = {"mlp": {"site": "mlp"}, "last": {"site": "attention", "pooling": "last"}}
    shared = {"spacing": "natural", "prefix": "猫: "}
    job = {
        "models": {name: {"model": str(models["gpt2"]), **keys} for name, keys in choices.items()},
        "treebank": str(treebank),
        "layers": 2,
        "seeds": 1,
        "probes": [{"objectives": "dep_distance", "weights": w} for w in ("pretrained", "random")],
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job | shared))
    results = train(tmp_path / "job.yaml", tmp_path / "out")
    assert [len(forward.readings) for forward in passes] == [2] * 6  # Three splits, and a twin.

    state = open_job(tmp_path / "job.yaml", tmp_path / "out")
    assert len(state.plan.trials) == 4
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "empty"))
    for trial in state.plan.trials:
        [dataset] = trial.data.members
        keys = choices[dataset.model] | shared | {"weights": dataset.source.options.weights}
        sentences = dataset.sentences["test"]
        cached = torch.from_numpy(dataset.read(2)["test"]).float()
        assert torch.equal(torch.cat(orthoray.embed(models["gpt2"], sentences, 2, **keys)), cached)
        probe = orthoray.Probe.load(results.folder / "trials" / trial.name)
        assert keys.items() < probe.origin.items()
        again = file_vectors(probe, ModelChoice(), sentences, treebank).read(torch.device("cpu"))
        assert torch.equal(torch.from_numpy(again).float(), cached)


def test_a_gpu_extracts_several_shards_at_once_unless_they_have_many_layers():
    def sizes(layers, on_gpus):
        model = SimpleNamespace(options=ModelOptions())
        shards = [
            SimpleNamespace(model=model, input_key=split, number=number, layers=range(layers))
            for split in "ab"
            for number in range(10)
        ]
        return [len(group) for group in extraction._groups(forward_passes(shards), on_gpus)]

    assert (sizes(1, True), sizes(8, True)) == ([5] * 4, [3, 3, 4] * 2)
    assert sizes(1, False) == sizes(25, True) == sizes(49, True) == [1] * 20


def test_a_job_probes_a_narrower_last_layer_in_half_precision(train, write_job, tmp_path):
    text = "layers: 2-3\nseeds: 1\nprobes: dep_depth\ndtype: bfloat16"
    results = train(
        write_job(tmp_path, text, build_architecture(tmp_path / "opt", "opt")), tmp_path / "out"
    )
    probes = [
        orthoray.Probe.load(results.folder / "trials" / name) for name in results.job["trials"]
    ]
    assert [(probe.width, probe.origin["dtype"]) for probe in probes] == [
        (32, "bfloat16"),
        (16, "bfloat16"),
    ]
