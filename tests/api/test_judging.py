"""Minimal pairs, against plain calls to transformers and in a model whose mechanism is known."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import orthoray
from orthoray import erased, judge
from orthoray.embeddings.checkpoint import open_checkpoint
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.model import CachedModel
from orthoray.report.judgement import erasure_statements
from tests.language_models import (
    agreement_pairs,
    build_agreeing_model,
    build_language_model,
    causal_score,
    masked_score,
    probe_of,
    random_basis,
)

PAIRS = [
    ("The cats sleep.", "The cats sleeps."),
    ("Dogs bark", "A dogs bark"),
    ("It is", "It is not so, she said"),
    ("a", "b"),
    ("The old farmer saw zebras near the big red barn.", "A farmer old saw zebras by a barn red."),
]
CAUSAL = {
    "gpt2": {},
    "opt": {},
    "bloom": {},
    "mamba": {},
    "mistral": {"sliding_window": 4},
    "llama": {"tie_last_hidden_states": False},
}
MASKED = ["bert", "fnet"]


def scores_of(found, condition="none"):
    return found.pairs.loc[found.pairs["erased"] == condition, ["good", "bad"]].to_numpy()


@pytest.mark.parametrize("name", [*CAUSAL, *MASKED])
def test_every_shortcut_gives_what_a_plain_loop_does(name, tmp_path):
    model = build_language_model(tmp_path, name, name in MASKED, **CAUSAL.get(name, {}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)

    def plain(model):
        if name in MASKED:
            return [[masked_score(model, tokenizer, text) for text in pair] for pair in PAIRS]
        return [[causal_score(model, tokenizer(t)["input_ids"][:-1]) for t in p] for p in PAIRS]

    probe = probe_of(tmp_path, random_basis(), layer=2)
    text = [text for pair in PAIRS for text in pair]
    found = judge(tmp_path, PAIRS, probe=probe, text=text)
    np.testing.assert_allclose(scores_of(found), plain(model), atol=1e-3)
    with erased(probe, text) as changed:
        np.testing.assert_allclose(scores_of(found, "probe"), plain(changed), atol=1e-3)
    np.testing.assert_allclose(scores_of(found), plain(changed), atol=1e-3)
    assert np.abs(scores_of(found, "probe") - scores_of(found)).max() > 0.01


def test_an_ordinary_decoder_takes_all_shortcuts(tmp_path):
    build_language_model(tmp_path, "gpt2")
    model = LanguageModel(CachedModel(open_checkpoint(str(tmp_path))), torch.device("cpu"), 2)
    assert model.longest_shared_row and model._can_narrow_head and model._can_replay_blocks


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return build_agreeing_model(tmp_path_factory.mktemp("toy"))


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("method", ["regression", "orthogonal"])
def test_only_regression_erases_agreement_that_has_a_copy(tmp_path, copies, method):
    folder = build_agreeing_model(tmp_path, copies)
    probe = probe_of(folder, torch.eye(32)[:, [0, 9]])
    found = judge(folder, agreement_pairs(), probe=probe, method=method)
    accuracy = found.accuracy.set_index("erased")["accuracy"]
    is_erased = method == "regression" or copies == 1
    assert accuracy[["none", "random", "variance_matched"]].min() > 90
    assert (38 < accuracy["probe"] < 62) if is_erased else accuracy["probe"] == 100
    said = " ".join(erasure_statements(found.overall, found.tests))
    assert ("choices rely" in said, "may still use" in said) == (is_erased, not is_erased)
    shares = found.overall.set_index("erased")["variance"]
    assert shares["variance_matched"] == pytest.approx(shares["probe"], rel=0.01)


def test_a_tie_is_wrong_and_a_repeat_narrows_no_interval(toy):
    pairs = [*agreement_pairs()[:9], ("the zebra runs", "the zebras runs")]
    once, often = (judge(toy, pairs * copies, allow_unknown=True) for copies in (1, 60))
    assert once.accuracy["accuracy"].tolist() == [90]
    assert (once.overall["ties"].item(), often.accuracy["pairs"].item()) == (1, 600)
    pd.testing.assert_frame_equal(*(j.accuracy.drop(columns="pairs") for j in (once, often)))
    assert often.pairs["item"].tolist() == list(range(600))


def test_attachments_are_the_probes_distances(tmp_path):
    build_language_model(tmp_path, "bert", masked=True)
    probe = probe_of(tmp_path, random_basis(), pooling="last")
    pair = {"good": "The key to the cats isn't here.", "bad": "The key to the cats aren't here."}
    by_name = pair | {"word": "isn't", "head": "KEY", "distractor": "cats"}
    by_number = pair | {"word": 6, "head": "2", "distractor": 5.0}
    found = judge(tmp_path, [by_name, pair, by_number], probe=probe)
    [vectors] = orthoray.embed(
        tmp_path, ["The key to the cats is n't here .".split()], 1, pooling="last"
    )
    expected = probe.distances(vectors)[5, [1, 4]].tolist()
    assert found.attachments["item"].tolist() == [0, 2]
    for row in found.attachments[["to_head", "to_distractor"]].to_numpy().tolist():
        assert row == pytest.approx(expected, rel=1e-2)
    for change, cause in [
        ({"head": "dog"}, "no word of the good"),
        ({"head": "THE"}, "1 or 4"),
        ({"head": ""}, "has no `head`"),
        ({"head": "cats"}, "three words"),
    ]:
        with pytest.raises(orthoray.InputError, match=f"item 1: .*{cause}"):
            judge(tmp_path, [pair, by_name | change], probe=probe)


def test_the_command(toy, cli, tmp_path):
    pairs = [
        {"good": good, "bad": bad, "group": "=sum" if n % 2 else "even"}
        | {"word": 3, "head": 2, "distractor": 1}
        for n, (good, bad) in enumerate(agreement_pairs()[:40])
    ]
    file = tmp_path / "pairs.jsonl"
    file.write_text("".join(f"{json.dumps(pair)}\n" for pair in pairs))
    probe_of(toy, torch.eye(32)[:, :2]).save(tmp_path / "probe")
    out = tmp_path / "out"
    status, printed, error = cli("judge", toy, file, "--out", out, "--probe", tmp_path / "probe")
    assert (status, "Judging pairs: 40/40" in error, "nearer its head" in printed) == (0, 1, 1)
    table = pd.read_csv(out / "accuracy.csv")
    assert list(table) == "group erased pairs accuracy ci_low ci_high".split()
    assert table["group"].unique().tolist() == ["even", "'=sum"]
    assert table["erased"].unique().tolist() == ["none", "probe", "random", "variance_matched"]
    assert len(pd.read_csv(out / "pairs.csv")) == 4 * 40

    assert cli("judge", toy, file, "--out", out)[0] == 0
    names = {"pairs.csv", "accuracy.csv", "overall.csv", "accuracy.png", "accuracy.pdf"}
    assert {path.name for path in out.iterdir()} == names, "no table of the earlier run is left"

    file.write_text(f"{json.dumps(pairs[0])}\n{json.dumps(pairs[0] | {'bad': 'the ' * 3000})}\n")
    status, _, error = cli("judge", toy, file, "--out", out)
    assert (status, f"{file}:2: a sentence has 3,001 pieces" in error) == (2, True)

    mine = tmp_path / "pairs.csv"
    mine.write_text("good,bad\nthe noun0 runs,the noun0 run\n")
    status, _, error = cli("judge", toy, mine, "--out", tmp_path)
    assert (status, "pairs.csv is not from orthoray" in error) == (2, True)
