"""Jobs whose models are copies of each other, blind to the text, or told a language."""

import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file

from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.plan.record import job_record
from tests.architectures import build_architecture
from tests.tiny import build_model


@pytest.fixture
def job(tmp_path, treebank):
    def job(text):
        text += "" if "treebank" in text else f"\ntreebank: {treebank}"
        text += "" if "probes" in text else "\nprobes: dep_depth"
        (tmp_path / "job.yaml").write_text(f"{text}\nlayers: 1\nseeds: 1")
        return tmp_path / "job.yaml"

    return job


@pytest.fixture
def plan(job, tmp_path):
    return lambda text: open_job(job(text), tmp_path / "out")


def test_a_copy_of_a_model_is_refused_whatever_lies_beside_it(plan, models, tmp_path):
    copy = shutil.copytree(models["bert"], tmp_path / "copy")
    (copy / "trainer_state.json").write_text("{}")
    config = json.loads((copy / "config.json").read_text()) | {"transformers_version": "4.2"}
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"models\.b: is the same as a: it has the same weights"):
        plan(f"models: {{a: {models['bert']}, b: {copy}}}")
    other_options = f"models: {{a: {models['bert']}, b: {{model: {copy}, dtype: bfloat16}}}}"
    assert len(plan(other_options).plan.trials) == 2
    (copy / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    assert len(plan(f"models: {{a: {models['bert']}, b: {copy}}}").plan.trials) == 2


@pytest.mark.parametrize("options", [["--dry-run"], []])
def test_the_same_weights_in_another_format_are_refused_before_the_work(
    options, job, cli, models, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    copy = shutil.copytree(models["bert"], tmp_path / "copy")
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    file = job(f"models: {{a: {models['bert']}, b: {copy}}}")
    status, _, error = cli("run", file, "--out", tmp_path / "out", *options)
    assert (status, "has the same weights" in error) == (2, True)


@pytest.mark.parametrize(
    ("seeds", "outcome"),
    [
        ({0: 0, 1: 0, 2: 0, 1000: 1}, {"s1": "s0", "s2": "s0"}),
        ({0: 0, 1000: 1, 143000: 1}, "s143000: is step 143,000, yet has the same weights as s1000"),
        ({1000: 0, 2000: 0, 143000: 1}, "s2000: is step 2,000"),
        ({0: 0, 1: 1, 2: 1}, "s2: is step 2, yet"),
    ],
)
def test_only_the_first_steps_of_a_series_may_be_equal(seeds, outcome, plan, tmp_path):
    folders = {
        f"s{step}": str(build_model(tmp_path / f"checkpoint-{step}", seed=seed))
        for step, seed in reversed(seeds.items())
    }
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            plan(f"models: {folders}")
    else:
        record = job_record(plan(f"models: {folders}"))
        models = record["models"]
        assert sorted(trial["model"] for trial in record["trials"].values()) == sorted(folders)
        assert {
            name: model["same_as"] for name, model in models.items() if "same_as" in model
        } == outcome


def test_a_split_that_is_the_unknown_piece_is_refused_unless_it_is_meant(
    plan, models, treebank, tmp_path
):
    (tmp_path / "test.conllu").write_text(re.sub(r"(?m)^(\d+)\t\S+", r"\1\t猫", generate_conllu(1)))
    text = f"model: {models['bert']}\ntreebank: {{train: {treebank}, test: test.conllu}}"
    with pytest.raises(InputError, match=r"the test split, .*\(100%\).*'猫'.*allow_unknown: true"):
        plan(text)
    assert plan(f"{text}\nallow_unknown: true").plan.trials


def test_each_treebank_is_read_in_its_language_which_is_in_every_name(plan, tmp_path):
    build_architecture(tmp_path / "xlm", "xlm")
    sentences = list(dict.fromkeys(generate_conllu(80).strip().split("\n\n")))
    for name, half in (("a", sentences[::2]), ("b", sentences[1::2])):
        (tmp_path / f"{name}.conllu").write_text("\n\n".join(half) + "\n\n")

    def state(language, *entries):
        probes = ", ".join(f"{{objectives: dep_depth, {entry}}}" for entry in entries)
        return plan(
            f"model: ./xlm\ntreebanks: [a.conllu, b.conllu]\nlanguage: {language}\n"
            f"probes: [{probes}]"
        )

    def names(language, entry):
        found = state(language, entry)
        transfers = [item for trial in found.plan.trials for item in found.transfers(trial)]
        return {item.name for item in (*found.trials(), *transfers)}

    mixed = "{a: en, b: fr}"
    datasets = state(mixed, "weights: pretrained", "weights: random").plan.datasets
    told = [(dataset.name, dataset.vectors["test"].model.options.language) for dataset in datasets]
    assert sorted(told) == [("a", "en")] * 2 + [("b", "fr")] * 2
    assert names("{a: en, b: en}", "train_on: all") == names("en", "train_on: all")
    for entry, new in (
        ("train_on: each", 1),
        ("train_on: all", 1),
        ("train_on: [a], test_on: [b], adapt: [5]", 2),
    ):
        assert len(names(mixed, entry) - names("en", entry)) == new
    assert names(mixed, "train_on: all") != names("fr", "train_on: all")
    with pytest.raises(InputError, match="this model needs one"):
        state("null", "train_on: each")
