"""Each word's vector is that of its sentence run alone, or the model is refused."""

import io
import json
import sys
from functools import lru_cache

import pytest
import sentencepiece
import torch
import transformers

import orthoray
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.loading import load_aligner, load_architecture
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import ModelOptions
from tests.architectures import ARCHITECTURES, POSITIONS, build_architecture
from tests.tiny import WORDS

CPU = torch.device("cpu")
SENTENCES = [["Yes"], "The dog saw a cat .".split(), "A cat saw the dog .".split(), WORDS[:5]]
REFUSED = {"funnel": "pools its positions", "canine": "pools its positions", "xmod": "needs one"}
WRONG_IF_TAKEN_AT_THEIR_WORD = {"fnet", "convbert", "nystromformer", "mamba"}


@lru_cache(maxsize=1)
def pretrained(folder):
    return transformers.AutoModel.from_pretrained(folder).eval()


def alone(folder, pieces, language=None):
    """Per layer, each word's mean piece, by transformers and nothing of ours."""
    model = pretrained(folder)
    if language:
        model.set_default_language(language)
    ids, network = torch.tensor([pieces.ids]), model
    if model.config.is_encoder_decoder:
        network = model.encoder
    with torch.no_grad():
        states = network(
            ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
        ).hidden_states
        if model.config.model_type == "mamba":
            states = [model.embeddings(ids), *states[:-2], states[-1]]
    body = slice(pieces.start, pieces.start + sum(pieces.counts))
    return [torch.stack([w.mean(0) for w in own[0, body].split(pieces.counts)]) for own in states]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_vectors_are_those_of_each_sentence_alone_or_the_model_is_refused(name, tmp_path):
    checkpoint = find_checkpoint(str(build_architecture(tmp_path, name)))
    if name in REFUSED:
        with pytest.raises(orthoray.InputError, match=REFUSED[name]):
            CachedModel(checkpoint).inspect()
        return
    model = CachedModel(checkpoint).inspect()
    longest = ["a"] * (min(model.shape.max_pieces, POSITIONS) - 2)
    sentences, layers = model.aligner.align([*SENTENCES, longest]), range(model.shape.layers + 1)
    found = Extractor(tmp_path, CPU).word_vectors(sentences, layers)
    expected = [
        torch.cat(own) for own in zip(*(alone(tmp_path, s) for s in sentences), strict=True)
    ]
    torch.testing.assert_close([found[layer] for layer in layers], expected, atol=2e-4, rtol=2e-4)
    assert [model.shape.width_of(layer) for layer in layers] == [own.shape[1] for own in expected]
    assert (model.key != checkpoint.key) == (name in WRONG_IF_TAKEN_AT_THEIR_WORD)
    assert CachedModel(checkpoint).key == model.key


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
    for language in (None, "fr_XX"):
        model = CachedModel(find_checkpoint(str(tmp_path)), ModelOptions(language=language))
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tmp_path, src_lang=language or "en_XX"
        )
        [pieces] = model.aligner.align(SENTENCES[1:2])
        assert pieces.ids == tokenizer(" ".join(SENTENCES[1]))["input_ids"]
        assert tokenizer.convert_ids_to_tokens(pieces.ids[sum(pieces.counts) :]) == [
            "</s>",
            language or "en_XX",
        ]
        assert ("is told that the text is en_XX" in model.notice) == (language is None)
    with pytest.raises(orthoray.InputError, match="did you mean 'fr_XX'"):
        load_architecture(tmp_path, "fr-XX")


def slow_tokenizer(folder, name):
    letters = sorted(set("".join(WORDS)) | set("AY"))
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name}))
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
    assert (pieces.counts, pieces.unknown) == ([3, 2, 3, 1, 3, 1], 0)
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
