"""Erasure, against the formulas applied by hand to what transformers gives."""

import pandas as pd
import pytest
import torch
import transformers

import orthoray
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.grammar import generate_conllu
from orthoray.report.erasure import statements
from tests.architectures import save_wordpiece
from tests.language_models import (
    agreement_pairs,
    build_agreeing_model,
    build_language_model,
    probe_of,
    random_basis,
)

LINES = [" ".join("abcdefghijklmnop"[(n * step) % 13] for n in range(9)) for step in range(1, 13)]
BASIS = random_basis()


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(LINES))
    return tmp_path / "text.txt"


def value_of(found, erased, metric):
    return found.table.query(f"erased == {erased!r} and metric == {metric!r}")["value"].item()


@pytest.mark.parametrize(
    ("module", "layer", "options", "method"),
    [
        ("layers.0", 1, {}, "regression"),
        ("layers.0", 1, {}, "orthogonal"),
        ("layers.2", 3, {}, "regression"),  # Before the final norm.
        ("layers.1.self_attn.o_proj", 2, {"site": "attention", "pooling": "last"}, "regression"),
        ("layers.1.mlp", 2, {"site": "mlp", "spacing": "natural", "prefix": "x y "}, "regression"),
    ],
)
def test_the_state_that_the_probe_read_is_erased(tmp_path, text, module, layer, options, method):
    folder = tmp_path / "model"
    model = build_language_model(folder, "llama", tie_last_hidden_states=False)
    prefix = options.get("prefix", "")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor(tokenizer([prefix + line for line in LINES])["input_ids"])
    words = slice(1 + len(prefix.split()), -1)

    def erase(_, __, states):
        centred = (states[:, words] - states[:, words].mean((0, 1))).flatten(0, 1)
        inside = centred @ BASIS
        weights = torch.linalg.lstsq(inside, centred).solution
        removed = inside @ (weights if method == "regression" else BASIS.T)
        states[:, words] -= removed.view(states[:, words].shape)

    def predictions():
        return model(ids).logits[:, words.start - 1 : -2].log_softmax(-1)

    intact = predictions()
    with model.model.get_submodule(module).register_forward_hook(erase):
        changed = predictions()
    losses = [-p.gather(2, ids[:, words, None])[..., 0] for p in (intact, changed)]
    found = orthoray.erase(probe_of(folder, BASIS, layer, **options), text, method=method)
    divergence = float((intact.exp() * (intact - changed)).sum(-1).mean())
    assert value_of(found, "probe", "kl") == pytest.approx(divergence, rel=1e-3)
    assert value_of(found, "none", "loss") == pytest.approx(float(losses[0].mean()), rel=1e-4)
    assert found.sentences["probe"].tolist() == pytest.approx(losses[1].mean(1).tolist(), rel=1e-3)
    assert found.sentences["text"].tolist() == LINES


def test_a_decoder_that_sees_its_answer_is_refused(tmp_path, text):
    build_language_model(tmp_path / "model", "llama", is_causal=False)
    with pytest.raises(orthoray.InputError, match="sees the piece that it is to predict"):
        orthoray.erase(probe_of(tmp_path / "model", BASIS), text)


@pytest.mark.parametrize("name", ["mistral3", "llama4_text"])
def test_a_decoder_in_a_wrapper_is_erased(tmp_path, text, name):
    folder = tmp_path / "model"
    sizes = {"num_key_value_heads": 2, "head_dim": 8}
    if name == "llama4_text":
        build_language_model(folder, name, num_local_experts=2, intermediate_size_mlp=16, **sizes)
    else:
        vision = {"model_type": "pixtral", "hidden_size": 16, "intermediate_size": 16}
        vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}
        config = transformers.Mistral3Config(
            text_config=save_wordpiece(folder) | sizes | {"model_type": "mistral"},
            vision_config=vision | {"image_size": 28, "patch_size": 14},
        )
        transformers.Mistral3ForConditionalGeneration(config).save_pretrained(folder)
    for layer in (1, 3):
        assert value_of(orthoray.erase(probe_of(folder, BASIS, layer), text), "probe", "kl") > 0


def test_a_subspace_that_the_model_uses_is_found_and_one_that_it_ignores_is_not(tmp_path):
    folder = build_agreeing_model(tmp_path / "model")
    (tmp_path / "text.txt").write_text("\n".join(good for good, _ in agreement_pairs()))
    verdicts = []
    for dimensions in ([0, 9], [8, 9]):
        found = orthoray.erase(
            probe_of(folder, torch.eye(32)[:, dimensions]), tmp_path / "text.txt"
        )
        verdicts.append(list(statements(found.table, found.tests))[-1])
    assert ("the model relies" in verdicts[0], "the model relies" in verdicts[1]) == (True, False)


def made_up_result(changes, refit=None):
    rows = [("none", "loss", 3.0, None)]
    names = ["probe", "random", "variance_matched"]
    rows += [(name, "loss_increase", x, None) for name, x in zip(names, changes, strict=True)]
    if refit is not None:
        scores = dict.fromkeys([*names, "none"], 70.0) | {"probe": refit}
        rows += [(name, "refit_uuas", score, 40.0) for name, score in scores.items()]
    table = pd.DataFrame(rows, columns=["erased", "metric", "value", "baseline"])
    table = table.assign(objective="dep_distance", dims=4, variance=0.2, method="regression")
    table = table.assign(ci_low=table["value"] - 0.01, ci_high=table["value"] + 0.01)
    differences = [changes[0] - change for change in changes[1:]]
    tests = pd.DataFrame({"control": names[1:], "difference": differences, "p": 0.001})
    return table, tests.assign(objective="dep_distance")


@pytest.mark.parametrize(
    ("changes", "refit", "verdict"),
    [
        ([-0.1, -0.2, -0.3], None, "all three erasures lowered the loss"),
        ([0.0, -0.2, -0.3], None, "The loss does not clearly rise. The model may still use"),
        ([0.1, 0.2, 0.0], None, "--refit tests"),
        ([0.1, 0.2, 0.0], 57.0, "not shown to be gone"),
        ([0.1, 0.2, 0.0], 34.0, "no evidence that the model needs it"),
        ([0.3, 0.2, 0.0], 57.0, "the model relies on something"),
    ],
)
def test_a_verdict_says_no_more_than_was_shown(changes, refit, verdict):
    assert verdict in list(statements(*made_up_result(changes, refit)))[-1]


def test_the_erased_model_follows_padding_and_a_cache(tmp_path):
    build_language_model(tmp_path, "llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    ids = tokenizer(LINES[0], add_special_tokens=False, return_tensors="pt")["input_ids"]
    with orthoray.erased(probe_of(tmp_path, BASIS), LINES) as model:
        seen = []
        with model.model.layers[1].register_forward_pre_hook(lambda _, x: seen.append(x[0])):
            whole = model(ids).logits[0]
        inside = seen[0][0] @ BASIS
        assert inside[1:].std(0).max() < 1e-4 < (inside[0] - inside[1]).norm()
        cache = transformers.DynamicCache()
        model(ids[:, :4], cache=cache, use_cache=True)
        rest = model(ids[:, 4:], cache=cache, use_cache=True).logits[0]
        torch.testing.assert_close(rest, whole[4:], atol=1e-4, rtol=0)
        padded = torch.nn.functional.pad(ids, (3, 0))
        found = model(padded, attention_mask=(padded > 0).long()).logits[0, 3:]
        torch.testing.assert_close(found, whole, atol=1e-4, rtol=0)
        options = {"max_new_tokens": 4, "do_sample": False, "eos_token_id": None}
        with_cache, without = (model.generate(ids, use_cache=c, **options) for c in (True, False))
        assert torch.equal(with_cache, without)
    with pytest.raises(orthoray.InputError, match="give more text"):
        orthoray.erased(probe_of(tmp_path, BASIS), "a b c").__enter__()


def test_a_refit_finds_nothing_where_the_structure_was_erased(tmp_path, cli):
    """A word's depth in these chains is its letter, which the model's embeddings hold twice."""
    model = build_language_model(tmp_path / "model", "llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    letters = "abcdefg"
    embeddings = model.model.embed_tokens.weight
    embeddings[tokenizer.convert_tokens_to_ids(list(letters))] = 0
    embeddings[tokenizer.convert_tokens_to_ids(list(letters)), :2] = torch.arange(7.0)[:, None]
    model.save_pretrained(tmp_path / "model")
    generator = torch.manual_seed(0)
    for name, count in (("train", 40), ("test", 30)):
        lines = []
        for _ in range(count):
            depths = torch.randperm(7, generator=generator).tolist()
            for n, depth in enumerate(depths, 1):
                head = depths.index(depth - 1) + 1 if depth else 0
                lines.append(f"{n}\t{letters[depth]}\t_\tX\t_\t_\t{head}\tdep\t_\t_")
            lines.append("")
        (tmp_path / f"{name}.conllu").write_text("\n".join(lines) + "\n")
    probe_of(tmp_path / "model", torch.eye(32)[:, :1], layer=0).save(tmp_path / "probe")
    found = orthoray.erase(
        tmp_path / "probe",
        tmp_path / "test.conllu",
        method="orthogonal",
        refit=tmp_path / "train.conllu",
    )
    assert value_of(found, "probe", "refit_uuas") == value_of(found, "none", "refit_uuas") == 100
    options = ["--out", tmp_path / "out", "--refit", tmp_path / "train.conllu"]
    status, printed, _ = cli("erase", tmp_path / "probe", tmp_path / "test.conllu", *options)
    table = pd.read_csv(tmp_path / "out/erasure.csv")
    assert (status, "A new probe's UUAS" in printed) == (0, True)
    assert table.query("erased == 'probe' and metric == 'refit_uuas'")["value"].item() < 50


@pytest.mark.parametrize(
    ("name", "line", "questions"),
    [
        ("a.ptb", "(S (NP (D {}) (N b)) (V c))", 3),
        ("a.jsonl", '{{"text": "x {} y b z", "nodes": [[6, 7], [2, 3]], "edges": [[0, 1]]}}', 4),
        ("a.txt", "{} b, c", 4),
    ],
)
def test_every_kind_of_file_is_read(tmp_path, name, line, questions):
    build_language_model(tmp_path / "model", "gpt2")
    (tmp_path / name).write_text("".join(f"{line.format(letter)}\n" for letter in "defgd"))
    found = orthoray.erase(probe_of(tmp_path / "model", BASIS), tmp_path / name)
    assert found.sentences["pieces"].tolist() == [questions] * 4
    assert value_of(found, "probe", "kl") > 0


def test_the_command(models, cli, tmp_path):
    treebank = tmp_path / "a.conllu"
    treebank.write_text(generate_conllu(20))
    build_language_model(tmp_path / "model", "bert", masked=True)
    probe_of(tmp_path / "model", BASIS).save(tmp_path / "probe")
    options = [treebank, "--out", tmp_path / "out", "--device", "cpu", "--sentences", "9"]
    status, out, error = cli("erase", tmp_path / "probe", *options)
    assert (status, "masked words in 9 sentences" in out, "Erasing: " in error) == (0, True, True)
    assert "The intact model's loss is" in out
    table = pd.read_csv(tmp_path / "out/erasure.csv")
    assert list(table)[:8] == "objective erased dims metric value ci_low ci_high variance".split()
    assert table["erased"].unique().tolist() == ["probe", "random", "variance_matched", "none"]
    by_sentence = pd.read_csv(tmp_path / "out/erasure_sentences.csv")
    sentences = read_sentences(treebank)
    texts = [sentences[number - 1].written().text for number in by_sentence["sentence"]]
    assert (len(by_sentence), by_sentence["text"].tolist()) == (9, texts)
    assert (tmp_path / "out/erasure.png").exists()
    for family in ("bert", "t5"):
        probe_of(models[family], random_basis(24)).save(tmp_path / family)
        status, _, error = cli("erase", tmp_path / family, *options)
        assert (status, "language-model head" in error) == (2, True)
