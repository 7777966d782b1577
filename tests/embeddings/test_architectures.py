"""Each word's vector is that of its sentence run alone, or the model is refused."""

import io
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import lru_cache, partial

import pytest
import sentencepiece
import torch
import transformers

import orthoray
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.loading import load_aligner
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions, Reading
from tests.architectures import (
    ARCHITECTURES,
    NORM_BEFORE_OR_WITHIN,
    POSITIONS,
    SUBLAYERS,
    build_architecture,
    save_wordpiece,
)
from tests.helpers import serving
from tests.tiny import WORDS

CPU = torch.device("cpu")
SENTENCES = [["Yes"], "The dog saw a cat .".split(), "A cat saw the dog .".split(), WORDS[:5]]
REFUSED = {"funnel": "pools its positions", "canine": "pools its positions", "xmod": "needs one"}
REFUSED["xlm"] = "needs one"
WRONG_IF_TAKEN_AT_THEIR_WORD = {"fnet", "convbert", "nystromformer", "mamba", "rwkv"}


@lru_cache(maxsize=1)
def pretrained(folder):
    return transformers.AutoModel.from_pretrained(folder).eval()


def alone(folder, pieces, language=None, **inputs):
    """Per layer, each word's mean piece, by transformers and nothing of ours."""
    model = pretrained(folder)
    if language:
        model.set_default_language(language)
    ids = torch.tensor([pieces.ids])
    network = model
    if model.config.is_encoder_decoder:
        network = model.encoder
    with torch.no_grad():
        states = network(
            ids, attention_mask=torch.ones_like(ids), output_hidden_states=True, **inputs
        ).hidden_states
        if model.config.model_type in ("mamba", "rwkv"):
            states = [model.embeddings(ids), *states[:-2], states[-1]]
    body = slice(pieces.start, pieces.start + sum(pieces.counts))
    return [
        torch.stack([w.mean(0) for w in layer_states[0, body].split(pieces.counts)])
        for layer_states in states
    ]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request, tmp_path_factory):
    """An architecture's name, and the folder of a tiny model of it."""
    return request.param, build_architecture(tmp_path_factory.mktemp("model"), request.param)


@lru_cache(maxsize=1)
def extractor_of(folder):
    return Extractor(folder, CPU)


def test_vectors_are_those_of_each_sentence_alone_or_the_model_is_refused(architecture):
    name, folder = architecture
    checkpoint = find_checkpoint(str(folder))
    if name in REFUSED:
        with pytest.raises(orthoray.InputError, match=REFUSED[name]):
            CachedModel(checkpoint).tried()
        return
    model = CachedModel(checkpoint).tried()
    longest = ["a"] * (min(model.shape.max_pieces, POSITIONS) - 2)
    sentences = model.aligner.align([*SENTENCES, longest])
    layers = model.shape.available
    found = extractor_of(folder).word_vectors(sentences, layers)
    expected = [
        torch.cat(layer_states)
        for layer_states in zip(*(alone(folder, s) for s in sentences), strict=True)
    ]
    torch.testing.assert_close([found[layer] for layer in layers], expected, atol=2e-4, rtol=2e-4)
    assert [model.shape.width_of(layer) for layer in layers] == [
        layer_states.shape[1] for layer_states in expected
    ]
    assert (model.key != checkpoint.key) == (name in WRONG_IF_TAKEN_AT_THEIR_WORD)
    assert CachedModel(checkpoint).key == model.key


def hooked(folder, pieces, names):
    """Per block, each word's mean output of the modules with these names, by hooks of our own."""
    model = pretrained(folder)
    network = model.encoder if model.config.is_encoder_decoder else model
    found = {name: [] for name in names}

    def keep(name, _, __, output):
        states = (output[0] if isinstance(output, tuple) else output).flatten(0, -2)
        found[name].append(torch.stack([states[a:b].mean(0) for a, b in pieces.words]))

    with ExitStack() as hooks, torch.no_grad():
        for path, module in network.named_modules():
            if (name := re.sub(r"^.*?[0-9]+\.", "", path)) in names:
                hooks.enter_context(module.register_forward_hook(partial(keep, name)))
        ids = torch.tensor([pieces.ids])
        network(ids, attention_mask=torch.ones_like(ids))
    return [torch.stack(found[name]) for name in names]


def test_each_site_is_what_a_hook_sees_or_is_refused(architecture):
    name, folder = architecture
    if name in REFUSED:
        return
    if name not in SUBLAYERS:
        with pytest.raises(orthoray.InputError, match=r"has no attention and MLP sites, since \w"):
            CachedModel(find_checkpoint(str(folder)), ModelOptions(site="mlp")).tried()
        return
    sentences = load_aligner(folder).align(SENTENCES)
    readings = [Reading(s, "mean", k) for s in ("attention", "mlp") for k in (1, 2, 3)]
    readings += [Reading("residual", "mean", k) for k in (0, 1, 2)]
    found = extractor_of(folder).read(sentences, readings)
    attention, mlp, stream = torch.stack([found[reading] for reading in readings]).split(3)
    by_sentence = [hooked(folder, pieces, SUBLAYERS[name]) for pieces in sentences]
    expected = [torch.cat(site, dim=1) for site in zip(*by_sentence, strict=True)]
    torch.testing.assert_close([attention, mlp], expected, atol=2e-4, rtol=2e-4)
    adds_up = torch.allclose(stream[:2] + attention[:2] + mlp[:2], stream[1:], atol=1e-4)
    assert adds_up == (name in NORM_BEFORE_OR_WITHIN)


def test_a_model_with_a_module_per_language_takes_one(tmp_path):
    [pieces] = load_aligner(build_architecture(tmp_path, "xmod")).align(SENTENCES[1:2])
    for language in ("en_XX", "fr_XX"):
        [found] = orthoray.embed(tmp_path, SENTENCES[1:2], 3, language=language)
        torch.testing.assert_close(found, alone(tmp_path, pieces, language)[3], atol=4e-3, rtol=0)


def sentencepiece_model(folder, file, tokenizer):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS), model_writer=model, vocab_size=60, minloglevel=2
    )
    (folder / file).write_bytes(model.getvalue())
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer}))


def test_mbart_from_a_sentencepiece_model_gets_its_language_tag(tmp_path):
    sentencepiece_model(
        build_architecture(tmp_path, "mbart"), "sentencepiece.bpe.model", "MBartTokenizer"
    )
    for language in ("en_XX", "fr_XX"):
        model = CachedModel(find_checkpoint(str(tmp_path)), ModelOptions(language=language))
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, src_lang=language)
        [pieces] = model.aligner.align(SENTENCES[1:2])
        assert pieces.ids == tokenizer(" ".join(SENTENCES[1]))["input_ids"]
        closing = tokenizer.convert_ids_to_tokens(pieces.ids[sum(pieces.counts) :])
        assert closing == ["</s>", language]
    with pytest.raises(orthoray.InputError, match="did you mean 'fr_XX'"):
        orthoray.embed(tmp_path, SENTENCES, 1, language="fr-XX")
    with pytest.raises(orthoray.InputError, match=r"needs one; add the key, one of ar_AR, "):
        orthoray.embed(tmp_path, SENTENCES, 1)


def test_xlm_gets_the_embedding_of_its_language(tmp_path):
    [pieces] = load_aligner(build_architecture(tmp_path, "xlm")).align(SENTENCES[1:2])
    for row, language in enumerate(["en", "fr"]):
        [found] = orthoray.embed(tmp_path, SENTENCES[1:2], 3, language=language)
        expected = alone(tmp_path, pieces, langs=torch.full((1, len(pieces.ids)), row))[3]
        torch.testing.assert_close(found, expected, atol=4e-3, rtol=0)


def test_xlm_cuts_words_by_the_rules_of_their_language(tmp_path):
    slow_tokenizer(build_architecture(tmp_path, "xlm"), "XLMTokenizer")
    english, romanian = (
        load_aligner(tmp_path, language).align([["cât"]])[0] for language in ("en", "ro")
    )
    assert romanian.ids == load_aligner(tmp_path, "ro").align([["cat"]])[0].ids != english.ids


def _llama4(**sizes):
    text = sizes | {"num_key_value_heads": 2, "num_local_experts": 2, "intermediate_size_mlp": 16}
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28}
    widths = "intermediate_size vision_output_dim projector_input_dim projector_output_dim"
    vision |= dict.fromkeys(widths.split(), 16)
    config = transformers.Llama4Config(text_config=text | {"head_dim": 8}, vision_config=vision)
    return transformers.Llama4ForConditionalGeneration(config)


WRAPPED = {
    "llama4": _llama4,
    "question": lambda **sizes: transformers.DPRQuestionEncoder(transformers.DPRConfig(**sizes)),
    "context": lambda **sizes: transformers.DPRContextEncoder(transformers.DPRConfig(**sizes)),
    "reader": lambda **sizes: transformers.DPRReader(transformers.DPRConfig(**sizes)),
    "tuples": lambda **sizes: transformers.BertModel(
        transformers.BertConfig(**sizes, return_dict=False)
    ),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_model_is_found_in_its_wrapper_and_whatever_it_was_saved_to_return(name, tmp_path):
    torch.manual_seed(0)
    model = WRAPPED[name](**save_wordpiece(tmp_path)).eval()
    model.save_pretrained(tmp_path)
    [pieces] = load_aligner(tmp_path).align([["a", "b", "c"]])
    with torch.no_grad():
        output = model(torch.tensor([pieces.ids]), output_hidden_states=True, return_dict=True)
    [found] = orthoray.embed(tmp_path, [["a", "b", "c"]], "all")
    torch.testing.assert_close(
        found, torch.cat(output.hidden_states)[:, 1:-1], atol=1e-5, rtol=2e-3
    )
    if name == "llama4":
        erasable = LanguageModel(CachedModel(find_checkpoint(str(tmp_path))), CPU, 1)
        batch = erasable.batch_of([erasable.loss_row(pieces, 0)])
        expected = output.logits[batch.asked].log_softmax(-1)
        torch.testing.assert_close(list(erasable.log_probabilities(batch)), [expected])


def test_no_architecture_asks_the_hub_for_kernels(tmp_path):
    folder = build_architecture(tmp_path / "model", "gpt_neo")
    config = json.loads((folder / "config.json").read_text())
    config["attn_implementation"] = "kernels-community/flash-attn2"
    (folder / "config.json").write_text(json.dumps(config))
    code = f"import orthoray; orthoray.embed({str(folder)!r}, [['a']], 1)"
    with serving(tmp_path) as (address, requests):
        hub = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path / "home")}
        subprocess.run([sys.executable, "-c", code], env=os.environ | hub, check=True)
    assert requests == []


UNCHANGED = {"do_lowercase_and_remove_accent": False}


def slow_tokenizer(folder, name):
    letters = sorted(set("".join(WORDS)) | set("AY"))
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": name, **UNCHANGED})
    )
    if name == "PhobertTokenizer":
        pieces = [*letters, *(f"{letter}@@" for letter in letters), "do@@"]
        (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
        (folder / "bpe.codes").write_text("d o 1\n")
    else:
        pieces = ["<pad>", "<s>", "</s>", "<unk>", *letters, *(f"{c}</w>" for c in letters), "do"]
        (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(pieces)}))
        (folder / "merges.txt").write_text("d o 1\n")
    return folder


@pytest.mark.parametrize(
    ("model", "name"), [("roberta", "PhobertTokenizer"), ("flaubert", "FlaubertTokenizer")]
)
def test_tokenizers_without_a_fast_version(tmp_path, model, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        slow_tokenizer(build_architecture(tmp_path, model), name)
    )
    [pieces] = load_aligner(tmp_path).align(SENTENCES[1:2])
    assert not tokenizer.is_fast
    assert pieces.ids == tokenizer(" ".join(SENTENCES[1]))["input_ids"]
    assert (pieces.counts, pieces.unknown) == ([3, 2, 3, 1, 3, 1], [])
    [found] = orthoray.embed(tmp_path, SENTENCES[1:2], 2)
    torch.testing.assert_close(found, alone(tmp_path, pieces)[2], atol=4e-3, rtol=0)


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    slow_tokenizer(build_architecture(tmp_path, "flaubert"), "FlaubertTokenizer")
    monkeypatch.setitem(sys.modules, "sacremoses", None)
    with pytest.raises(
        orthoray.InputError, match=r"needs a package.*sacremoses.*install it with pip"
    ):
        load_aligner(tmp_path)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_model_runs_in_half_precision(models, dtype):
    extractor = Extractor(models["bert"], CPU, ModelOptions(dtype=dtype))
    assert {p.dtype for p in extractor.states.network.parameters()} == {getattr(torch, dtype)}
    half, full = (
        orthoray.embed(models["bert"], SENTENCES, 2, dtype=d)[1] for d in (dtype, "float32")
    )
    assert 0 < (half - full).abs().max() < 0.1
