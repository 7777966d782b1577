"""Several models and treebanks, as far as they are planned."""

import shutil

import pytest

from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.job.loading import load_job
from orthoray.plan.costs import CostEstimate
from orthoray.plan.description import describe
from orthoray.plan.execution import Execution

TREEBANKS = "treebanks: {en: en.conllu, es: es.conllu, fr: fr.conllu, pud: pud-test.conllu}\n"


@pytest.fixture
def plan(models, tmp_path):
    for seed, name in enumerate(["en", "es", "fr", "pud-test"]):
        (tmp_path / f"{name}.conllu").write_text(generate_conllu(30, seed))

    def plan(text, *overrides, head=f"model: {models['bert']}\n{TREEBANKS}"):
        (tmp_path / "job.yaml").write_text(f"{head}layers: 1\nseeds: 1\n{text}")
        return open_job(tmp_path / "job.yaml", tmp_path / "out", overrides)

    return plan


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "train_on: [en, es], rotations: each, test_on: all",
            "fr is not trained on, so with several",
        ),
        ("train_on: all, solver: paper", "the paper's protocol trains on one treebank"),
        ("train_on: all, rotations: each, kind: linear", "a linear probe has no rotation"),
        ("test_on: all, adapt: 5, kind: scaling", "a scaling probe has no rotation"),
        ("rotations: each", "a probe on one treebank has one"),
        ("test_on: ALL", "did you mean 'all'"),
        ("adapt: 5", "adapt: takes an unseen treebank"),
        ("test_on: all, adapt: 500", r"has only \d+ training sentences"),
        ("train_on: [en, sp]", "train_on: unknown treebank 'sp'"),
        ("train_on: [en, es]", "treebanks.fr: no probe is trained or tested on it"),
        ("train_on: all, rotations: [[en, es], [fr]]", "pud is trained on, but is in no group"),
        ("train_on: all, rotations: [[en, es], [es, fr, pud]]", "is in two groups"),
        ("train_on: all, rotations: [en, es]", r"or groups of treebanks such as"),
    ],
)
def test_what_means_nothing_is_refused_with_the_reason(plan, entry, message):
    with pytest.raises(InputError, match=message):
        plan(f"probes: [{{objectives: dep_distance, {entry}}}]")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("objectives: dep_label, solver: paper", "has no labels"),
        ("objectives: dep_depth, kind: polar", "takes dep_distance alone"),
        ("objectives: pos_distance, kind: polar", "labels of a tree's edges"),
        ("objectives: dep_label, norm: l1", "a label has no norm"),
    ],
)
def test_nor_can_every_probe_have_labels(plan, entry, message):
    with pytest.raises(InputError, match=message):
        plan(f"probes: [{{{entry}}}]")


def test_a_treebank_without_relations_is_refused(plan, tmp_path):
    rows = [row.split("\t") for row in (tmp_path / "es.conllu").read_text().split("\n")]
    (tmp_path / "es.conllu").write_text(
        "\n".join("\t".join([*r[:7], *"_" * len(r[7:])]) for r in rows)
    )
    assert plan("probes: dep_distance")
    for probe in ("dep_label", "[{kind: polar, objectives: dep_distance}]"):
        with pytest.raises(
            InputError, match=r"treebanks\.es: the train split cannot serve dep_label"
        ):
            plan(f"probes: {probe}")


def test_a_lone_test_file_is_whole_as_a_target_and_split_otherwise(plan):
    state = plan("probes: dep_depth\ntest_on: all")
    assert {k: len(v) for k, v in state.plan.inputs.treebanks["pud"].splits.items()} == {"test": 30}
    assert [len(work.transfers) for work in state.remaining()] == [3, 3, 3]
    assert "9 scorings on unseen treebanks" in describe(CostEstimate(state, Execution()))
    assert len(plan("probes: dep_depth").plan.inputs.treebanks["pud"].splits) == 3


def test_names_follow_content_and_not_the_jobs_names_or_order(plan, models):
    def names(treebanks, groups):
        text = f"probes: dep_depth\ntrain_on: all\nrotations: {groups}"
        return [
            t.name
            for t in plan(text, head=f"model: {models['bert']}\ntreebanks: {treebanks}\n").trials()
        ]

    first = names("{a: en.conllu, b: es.conllu, c: fr.conllu}", "[[a, b], [c]]")
    assert first == names("[fr.conllu, es.conllu, en.conllu]", "{groups: [[fr], [es, en]]}")
    assert first != names("[fr.conllu, es.conllu, en.conllu]", "[[fr, en], [es]]")


def test_memory_follows_the_window_and_not_the_layers(plan):
    few, many = (
        CostEstimate(
            plan("probes: dep_depth\ntrain_on: all", f"layers={layers}"), Execution(workers=1)
        )
        for layers in ("0-1", "0-3")
    )
    assert few.store_bytes(1) == pytest.approx(many.store_bytes(1), rel=0.05)
    assert (
        few.layer_bytes
        == many.layer_bytes
        > 3 * CostEstimate(plan("probes: dep_depth"), Execution()).layer_bytes
    )


def test_a_model_that_cannot_be_loaded_or_is_there_twice_is_named(plan, models, tmp_path):
    shutil.copytree(models["bert"], tmp_path / "copy")
    for other, message in (
        ("./none", r"models\.b: .*config\.json"),
        ("./copy", "models.b: is the same as a"),
    ):
        with pytest.raises(InputError, match=message):
            plan("", head=f"models: {{a: {models['bert']}, b: {other}}}\ntreebank: en.conllu\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: a\nmodels: [b]\ntreebank: t", "model: stands beside models"),
        ("models: [a/x]\nrevision: main\ntreebank: t", "revision: belongs to one model"),
        ("models: [a/x, a/x]\ntreebank: t", "two would be named a/x"),
        (
            "models: {a: {model: x, revison: y}}\ntreebank: t",
            ":1: models.a.revison: unknown key 'revison'; did you",
        ),
        ("models: {=1+1: x}\ntreebank: t", "cannot be a name"),
        ("model: a\ntreebanks: {all: t}", "cannot be a name"),
        ("model: a\ntreebanks: {es: t}\nwordnets: {spa: w}", "wordnets: unknown treebank 'spa'"),
        ("model: a\ntreebank: t\nplugins: missing.py", "plugins: .*missing.py: FileNotFoundError"),
        ("model: a\ntreebank: t\nplugins: broken.py", "broken.py:2: ZeroDivisionError"),
    ],
)
def test_errors_in_the_file(tmp_path, text, message):
    (tmp_path / "broken.py").write_text("import math\n1 / 0")
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_job(tmp_path / "job.yaml")


def test_revisions_have_steps_and_an_override_of_model_replaces_models(tmp_path):
    items = (
        "{model: a/x, revision: step1000}, {model: a/x, revision: step_20k, dtype: float16}, a/x"
    )
    (tmp_path / "job.yaml").write_text(f"models: [{items}]\ntreebank: t\ndtype: bfloat16")
    found = load_job(tmp_path / "job.yaml").job.named_models
    assert {name: (own.training_step, own.dtype) for name, own in found.items()} == {
        "a/x@step1000": (1000, "bfloat16"),
        "a/x@step_20k": (20_000, "float16"),
        "a/x": (None, "bfloat16"),
    }
    assert list(load_job(tmp_path / "job.yaml", ["model=b/y"]).job.named_models) == ["b/y"]


def test_treebanks_are_the_same_only_if_they_are_in_every_column(plan, models, tmp_path):
    head = f"model: {models['bert']}\ntreebanks: [en.conllu, other.conllu]\n"
    text = (tmp_path / "en.conllu").read_text()
    for old, new in (("\tdet\t", "\tamod\t"), ("\tsee\t", "\tsaw\t")):
        (tmp_path / "other.conllu").write_text(text.replace(old, new))
        assert len({trial.name for trial in plan("", head=head).trials()}) == 4
    (tmp_path / "other.conllu").write_text(text)
    with pytest.raises(InputError, match=r"treebanks\.other: is the same as en"):
        plan("", head=head)
