"""Plugins' readouts, against plain loops over whole sentences. Each breaks an assumption that
holds for a squared Euclidean distance."""

import importlib
import json
import pickle
import runpy
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

import orthoray
from orthoray import InputError, Metric, Parameter, Probe, Readout, register_readout
from orthoray.evaluation.intervals import intervals
from orthoray.evaluation.scores import score_all
from orthoray.evaluation.subspaces import ablations, subspace
from orthoray.probes.plugins import check_readouts
from orthoray.probes.settings import Settings
from orthoray.readouts import registry
from orthoray.readouts.distance import DISTANCE
from orthoray.readouts.head import HEAD
from orthoray.readouts.readout import Internals
from tests import literal
from tests.planted import plant, random_split
from tests.stacks import on_all_rows, stack_of


def cosine_gaps(y):
    unit = torch.nn.functional.normalize(y, dim=-1)
    return 10 * (1 - unit @ unit.mT)


def awkward(y, tilt):
    """Asymmetric and negative, and it reads the sentence's mean, length and order, and y's size."""
    y = y + y.mean(-2, keepdim=True) + y.cumsum(-2) / y.shape[-2]
    return (y[..., :, None, :] - 2 * y[..., None, :, :]).abs().mean(-1) + (y @ tilt)[..., None] - 9


def listwise(predicted, gold):
    return (predicted - predicted.mean(-1, keepdim=True) - gold.nan_to_num()).square()


AWKWARD = Readout(
    "awkward",
    "distances",
    awkward,
    loss=listwise,
    parameters={
        "tilt": Parameter(("rank",), start=lambda shape, random: random.normal(size=shape))
    },
    metrics=[Metric("error", lambda predicted, gold: predicted - gold, higher_is_better=False)],
)
COSINE = Readout("cosine", targets="distances", predict=cosine_gaps)
LOCAL = replace(
    COSINE, name="local", loss=lambda p, gold: (p - gold) ** 2, local=True, prunable=True
)
SHARE = Readout("share", "depths", lambda y: y.square().sum(-1).softmax(-1) * y.shape[-2])
LOCK = threading.Lock()
LENGTHS = [3, 1, 9, 20, 5, 70, 5, 12, 7, 7]


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def split_for(readout, lengths=LENGTHS, masked=0.3):
    split = random_split(lengths, masked=masked)
    heads = torch.tensor(split.trees["dep"].heads).where(
        ~split.gold["dep_depth"].isnan(), torch.nan
    )
    gold = {
        "depths": split.gold["dep_depth"],
        "distances": split.gold["dep_distance"],
        "heads": heads,
    }
    return replace(split, gold=split.gold | {f"dep_{readout.name}": gold[readout.targets]})


def sentences_of(split, readout):
    """Each sentence's vectors and gold values."""
    name = "dep_distance" if readout.pairwise else "dep_depth"
    split = replace(split, gold={name: split.gold[f"dep_{readout.name}"]})
    return [literal.sentence(split, number, name) for number in range(len(split))]


def plain_loss(readout, predicted, gold):
    known = ~gold.isnan()
    if readout.chooses_heads:
        heads = gold.where(gold >= 0, torch.arange(len(gold))).long()
        return torch.nn.functional.cross_entropy(predicted[known], heads[known])
    losses = (
        readout.loss(predicted, gold.nan_to_num())
        if readout.loss
        else (predicted - gold.nan_to_num()).abs()
    )
    return losses[known].mean()


@pytest.mark.parametrize(
    "readout",
    [
        COSINE,
        LOCAL,
        AWKWARD,
        SHARE,
        HEAD,
        replace(HEAD, name="autograd", internals=Internals()),
        replace(HEAD, name="whole", internals=Internals(), local=False),
        replace(DISTANCE, name="euclid", internals=Internals()),
    ],
    ids=lambda readout: readout.name,
)
def test_the_gradients_over_all_rows_are_those_of_a_loop_over_whole_sentences(readout):
    if readout is not HEAD:
        register_readout(readout)
    is_cut = not readout.needs_whole_sentences
    split = split_for(readout, [min(n, 60) for n in LENGTHS] if is_cut else LENGTHS)
    v, d = (0.3 * normal(6, 4)).requires_grad_(), normal(1, 4).requires_grad_()
    values = {name: normal(4) for name in readout.parameters}
    losses = [
        plain_loss(readout, readout.predict(h @ v * d, **values), gold)
        for h, gold in sentences_of(split, readout)
        if not gold.isnan().all()
    ]
    expected = torch.stack(losses).mean()
    stacked = [{name: tensor[None] for name, tensor in values.items()}]
    settings = Settings(objectives=(f"dep_{readout.name}",))
    found = on_all_rows(split, settings, v.detach(), d.detach(), stacked)
    wanted = [expected, *torch.autograd.grad(expected, [v, d])]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-3)


def mean_spearman(predict, sentences):
    by_length = {}
    for h, gold in sentences:
        known = ~gold.isnan()
        if 5 <= len(h) <= 50 and len(gold[known].unique()) > 1:
            by_length.setdefault(len(h), []).append(spearmanr(predict(h)[known], gold[known])[0])
    return np.mean([np.mean(values) for values in by_length.values()])


@pytest.mark.parametrize("readout", [COSINE, LOCAL, AWKWARD, SHARE], ids=lambda r: r.name)
def test_scores_are_those_of_a_loop_over_the_probes_predictions(readout):
    register_readout(readout)
    name, split = (
        f"dep_{readout.name}",
        split_for(readout, [3, 1, 5, 9, 5, 12, 7, 7, 9, 14, 13], masked=0.1),
    )
    split.vectors.add_(1)
    sentences, probes = sentences_of(split, readout), []
    for rank in (6, 5):
        scales = normal(1, rank).abs() * (torch.arange(rank) != 1)
        parameters = {name: {key: normal(rank) for key in readout.parameters}}
        basis = torch.linalg.qr(normal(6, rank)).Q
        probes.append(Probe(Settings(objectives=(name,)), basis, scales, parameters=parameters))

    for probe, scored in zip(probes, score_all(probes, split, ablate=True), strict=True):
        found, values = scored.scores[name], probe.readout_parameters()
        assert found["spearman"] == pytest.approx(mean_spearman(probe.predict, sentences), abs=2e-3)
        losses = [plain_loss(readout, probe.predict(h), gold).nan_to_num() for h, gold in sentences]
        assert found["loss"] == pytest.approx(float(np.mean(losses)), rel=1e-4)
        masks = [
            np.isin(range(probe.scales.shape[1]), kept)
            for kept in ablations(probe, name)["spearman_drop50"]
        ]
        halves = [
            mean_spearman(
                lambda h, m=mask, p=probe, v=values: readout.predict(p(h) * torch.tensor(m), **v),
                sentences,
            )
            for mask in masks
        ]
        assert found["spearman_drop50"] == pytest.approx(np.mean(halves), abs=4e-3)
        assert ("uuas" in found) == readout.pairwise
        if readout.metrics:
            errors = torch.cat([(probe.predict(h) - gold).flatten() for h, gold in sentences])
            assert found["error"] == pytest.approx(float(errors.nanmean()), rel=1e-4)
            [(low, high)] = intervals(scored.sentences.only([(name, "error")]))
            assert low < found["error"] == pytest.approx((low + high) / 2)
            assert high < -1, "a mean has no bounds"


def test_a_trial_does_not_depend_on_the_others_in_its_stack(monkeypatch):
    register_readout(AWKWARD)
    monkeypatch.setattr("tests.stacks.two_structures", lambda: split_for(AWKWARD, LENGTHS * 2))
    trials = [Settings(objectives=("dep_awkward", "dep_depth"), seed=seed) for seed in range(2)]
    both, alone = stack_of(trials, rank=3), stack_of(trials[1:], rank=3)
    for _ in range(3):
        both.step()
        alone.step()
    torch.testing.assert_close(both.d.values[1:], alone.d.values, atol=1e-4, rtol=1e-3)
    tilts = [stack.parameters[1].values["tilt"][-1] for stack in (both, alone)]
    torch.testing.assert_close(*tilts, atol=1e-4, rtol=1e-3)


def stretched_roots(y, stretch):
    """Grows as the root of d, and is so small that d must start far from 1."""
    return (
        stretch * 0.2 * ((y[..., :, None, :] - y[..., None, :, :]).square().sum(-1) + 1e-4).sqrt()
    )


@pytest.mark.parametrize("kind", ["orthogonal", "linear"])
def test_a_readout_without_gradients_finds_planted_trees_and_is_saved(kind, tmp_path):
    parameters = {"stretch": Parameter(start=1.0)}
    register_readout(Readout("root", "distances", stretched_roots, parameters=parameters))
    planted = plant(60, width=12)
    given = {"vectors": planted.vectors, "heads": planted.heads()}
    with torch.inference_mode():
        probe = orthoray.fit(**given, objectives=["dep_root"], kind=kind)
    scores = orthoray.score(probe, **given)
    assert scores["dep_root"]["uuas_with_punctuation"] > 90
    assert probe.readout_parameters()["stretch"] != 1
    basis = subspace(probe, "dep_root")
    torch.testing.assert_close(basis.T @ basis, torch.eye(basis.shape[1]), atol=1e-4, rtol=0)
    probe.save(tmp_path)
    assert orthoray.score(Probe.load(tmp_path), **given) == scores


def test_the_paper_solver_takes_a_readout_without_parameters():
    register_readout(COSINE)
    register_readout(AWKWARD)
    planted = plant(10, width=8)
    probe = orthoray.fit(
        planted.vectors, heads=planted.heads(), objectives=["dep_cosine"], solver="paper"
    )
    losses = probe.curves["train_loss"]
    assert losses[-1] < losses[0]
    for objective in ("dep_awkward", "dep_head"):
        with pytest.raises(ValueError, match="use `solver: fast`"):
            Settings(objectives=(objective,), solver="paper")
    with pytest.raises(ValueError, match="a cosine has no norm"):
        Settings(objectives=("dep_cosine",), norm="l1")


PLUGIN = '''
import orthoray, helpers_of_mine
from pathlib import Path
Path(__file__).with_name("ran").touch()
POWER = 2
OTHER = 1

class Gaps:
    def __call__(self, y, shift=0.5):
        """Some words."""
        return helpers_of_mine.scaled(y @ y.mT + shift) ** POWER

orthoray.register_readout(orthoray.Readout("mine", "distances", Gaps()))
'''
HELPERS = "FACTOR = 3\ndef scaled(x):\n    return FACTOR * x\n"


@pytest.fixture
def run_plugin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(old="", new="", name="mine.py"):
        (tmp_path / name).write_text(PLUGIN.replace(old, new))
        (tmp_path / "helpers_of_mine.py").write_text(HELPERS.replace(old, new))
        sys.modules.pop("helpers_of_mine", None)
        importlib.invalidate_caches()
        runpy.run_path(str(tmp_path / name))
        return Settings(objectives=("dep_mine",)).plugin_code

    yield run
    sys.modules.pop("helpers_of_mine", None)


def test_the_hash_follows_all_that_a_readout_uses_and_nothing_else(run_plugin):
    usual = run_plugin()
    for edit in [("Some words", "More\n\nwords"), ("OTHER = 1", "# A comment.\n\nOTHER = 2")]:
        assert run_plugin(*edit, name="moved.py") == usual
    edits = [("POWER = 2", "POWER = 4"), ("0.5", "0.6"), ("+ shift", "- shift"), ("= 3", "= 4")]
    edits += [("* x", "+ x"), ("Gaps())", "Gaps(), local=True)")]
    assert len({str(usual), *(str(run_plugin(*edit)) for edit in edits)}) == len(edits) + 1
    assert Settings(objectives=("dep_depth", "dep_head")).plugin_code == []


def test_a_readout_reaches_a_worker_that_has_none_of_its_files(run_plugin, tmp_path):
    code, y = run_plugin(), normal(3, 4)
    expected = registry.readout_named("mine").predict(y)
    sent = pickle.dumps(registry.pack_plugins())
    registry._plugins.clear()
    del sys.modules["helpers_of_mine"]
    for path in tmp_path.glob("*.py"):
        path.unlink()
    registry.receive_plugins(pickle.loads(sent))
    assert torch.equal(registry.readout_named("mine").predict(y), expected)
    assert Settings(objectives=("dep_mine",)).plugin_code == code


def test_a_saved_probe_names_its_plugin_and_never_runs_it(run_plugin, tmp_path):
    run_plugin()
    probe, h = Probe(Settings(objectives=("dep_mine",)), torch.eye(4), normal(1, 4)), normal(3, 4)
    expected = probe.distances(h)
    probe.save(tmp_path / "probe")
    registry._plugins.clear()
    (tmp_path / "ran").unlink()

    loaded = Probe.load(tmp_path / "probe")
    assert loaded.plugins == {"mine": "mine.py"}
    assert torch.equal(loaded(h), probe(h)) and loaded.selected().all()
    loaded.save(tmp_path / "copy")
    cards = [json.loads((tmp_path / name / "probe.json").read_text()) for name in ("probe", "copy")]
    assert cards[0] == cards[1]
    with pytest.raises(InputError, match=r"from the plugin 'mine.py'.*--plugin"):
        loaded.distances(h)
    assert not (tmp_path / "ran").exists()
    run_plugin("POWER = 2", "POWER = 4")
    with pytest.raises(InputError, match="has other code"):
        loaded.distances(h)
    run_plugin()
    assert torch.equal(loaded.distances(h), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predict": lambda y: y.sum(-1)}, "its distances need"),
        ({"predict": lambda y: y @ y}, r"raised RuntimeError at .*test_readouts.py:\d+"),
        ({"predict": lambda y: (y @ y.mT).log()}, "predicts NaN"),
        ({"predict": lambda y: (y @ y.mT).detach()}, "has no gradient"),
        ({"predict": lambda y: (y[..., None, :, 0] - y[..., :1]).square().sqrt()}, "not finite"),
        ({"loss": lambda predicted, gold: (predicted - gold).mean()}, "do not average"),
        ({"shift_invariant": True}, "remove shift_invariant"),
        ({"additive": True}, "remove additive"),
        *(
            ({"predict": awkward, "parameters": AWKWARD.parameters, flag: True}, f"remove {flag}")
            for flag in ("local", "symmetric", "prunable", "rotation_invariant")
        ),
        ({"predict": lambda y, lock=LOCK: y}, "be sent"),
    ],
)
def test_a_faulty_readout_is_refused_before_the_work(changes, message):
    register_readout(replace(COSINE, **changes))
    with pytest.raises(InputError, match=message):
        check_readouts(["dep_cosine"])


@pytest.mark.parametrize(
    "readout", [*registry.readouts(), COSINE, LOCAL, AWKWARD], ids=lambda r: r.name
)
def test_sound_readouts_keep_their_promises(readout):
    register_readout(replace(readout, name="copy"))
    check_readouts(["dep_copy"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(COSINE, name="my_cosine"), "lower-case letters"),
        (lambda: replace(COSINE, targets="distance"), "did you mean 'distances'"),
        (lambda: replace(COSINE, parameters={"a": 1.0}), "orthoray.Parameter"),
        (lambda: Parameter(("rank", 2)), "last position"),
        (lambda: replace(COSINE, metrics=[Metric("uuas", listwise)]), "no other metric has"),
        (lambda: replace(AWKWARD, metric="error"), "must be one of spearman"),
        (lambda: register_readout(replace(COSINE, name="depth")), "is built in"),
        (lambda: register_readout(cosine_gaps), "takes an orthoray.Readout"),
        (lambda: check_readouts(["dep_distanse"]), "dep_distanse: unknown readout"),
        (lambda: orthoray.fit([[[1]]] * 2, depths=[[1]] * 2, objectives=["x"]), "unknown readout"),
    ],
)
def test_a_bad_declaration_or_an_unknown_name_is_an_error(make, message):
    with pytest.raises(InputError, match=message):
        make()
