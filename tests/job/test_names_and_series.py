import json

import pytest

from orthoray.job.loading import load_job
from orthoray.support.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(**keys):
        usual = {} if "treebanks" in keys else {"treebank": "data"}
        (tmp_path / "job.yaml").write_text(json.dumps(usual | keys, ensure_ascii=False))
        return load_job(tmp_path / "job.yaml").job

    return load


@pytest.mark.parametrize("name", ["हिन्दी", "தமிழ்", "ไทยที่", "می\u200cشود", "日本語"])
def test_names_may_be_in_any_script(load, name):
    job = load(models={name: "org/a"}, treebanks={name: "data"}, train_on=[name])
    assert [*job.named_models, *job.named_treebanks] == [name, name]
    assert list(load(model="org/a", treebank=f"{name}.conllu").named_treebanks) == [name]


@pytest.mark.parametrize("name", ["\u0301a", "a<b", "a\u202eb", "=a", "a+b"])
def test_other_signs_are_still_no_part_of_a_name(load, name):
    with pytest.raises(InputError, match="cannot be a name"):
        load(models={name: "org/a"})


def test_a_series_is_guessed_only_from_names_that_differ_in_the_step_alone(load):
    models = {
        "a5": "/x/first/checkpoints/checkpoint-5",
        "a10": "/x/first/checkpoints/checkpoint-10",
        "b10": "/x/second/checkpoints/checkpoint-10",
        "small": "/x/all/small-step1",
        "large": "/x/all/large-step2",
        "bert": {"model": "/x/all/bert", "step": 1},
        "gpt": {"model": "/x/all/gpt", "step": 2},
        "o1": {"model": "org/olmo", "revision": "stage1-step1000-tokens5B"},
        "o2": {"model": "org/olmo", "revision": "stage1-step2000-tokens9B"},
        "o3": {"model": "org/olmo", "revision": "stage2-step1000-tokens5B"},
        "half": {"model": "/x/first/checkpoints/checkpoint-5", "dtype": "bfloat16"},
        "v1": {"vectors": "a.npz", "step": 1},
        "v2": {"vectors": "b.npz", "step": 2},
        "final": "org/olmo",
    }
    assert load(models=models).series_points == {
        "a5": ("first/checkpoints", 5),
        "a10": ("first/checkpoints", 10),
        "b10": ("second/checkpoints", 10),
        "small": ("all small", 1),
        "large": ("all large", 2),
        "bert": ("bert", 1),
        "gpt": ("gpt", 2),
        "o1": ("org/olmo stage1", 1000),
        "o2": ("org/olmo stage1", 2000),
        "o3": ("org/olmo stage2", 1000),
        "half": ("checkpoints dtype=bfloat16", 5),
        "v1": ("v1", 1),
        "v2": ("v2", 2),
    }


def test_a_series_may_be_named_for_one_model_or_for_all(load):
    models = {"early": {"model": "org/a", "step": 1}, "late": {"vectors": "b.npz", "step": 2}}
    assert set(load(models=models, series="run").series_points.values()) == {("run", 1), ("run", 2)}
    models["late"]["series"] = "other"
    assert load(models=models, series="run").series_points["late"] == ("other", 2)
    assert load(model="org/a", series="run", step=3).series_points == {"org/a": ("run", 3)}
    with pytest.raises(InputError, match="org/a has no training step"):
        load(model="org/a", series="run")
    with pytest.raises(InputError, match="a and b are both step 1 of run"):
        load(models={"a": "/a/step1", "b": "/b/step1"}, series="run")


def test_a_language_is_given_for_all_treebanks_or_for_each(load):
    treebanks = {"en": "a", "fr": "b"}
    by_treebank = {"en": "en_XX", "fr": "fr_XX"}
    models = {"all": "org/a", "each": {"model": "org/b", "language": by_treebank}}
    models = {f"for {name}": model for name, model in models.items()}
    job = load(models=models, treebanks=treebanks, language="de_DE")
    assert [model.language for model in job.named_models.values()] == ["de_DE", by_treebank]
    with pytest.raises(InputError, match="language: has none for the treebank fr"):
        load(model="org/a", treebanks=treebanks, language={"en": "en_XX"})
    with pytest.raises(InputError, match=r"models\.for each\.language: unknown treebank 'fr'"):
        load(models=models, treebanks={"en": "a"})
