import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from orthoray.embeddings.extraction import Extractor, compact
from orthoray.embeddings.loading import load_aligner, load_architecture
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.tokenizer import load_tokenizer
from orthoray.support.errors import InputError
from tests.tiny import FAMILIES, LAYERS, build_model

CPU = torch.device("cpu")
SENTENCES = [
    ["The", "farmer", "quietly", "followed", "unheard-of", "horses", "."],
    ["Yes"],
    ["25 000", "birds", "\u200b"],
    ["[SEP]", "</s>", "<pad>", "猫"],
]
TRICKY = st.sampled_from(["[CLS]", "[SEP]", "</s>", "<s>", "<pad>", "\u200b", "a  b", " ", "猫が"])


@pytest.fixture(scope="module")
def tokenizers(models):
    return {family: (load_tokenizer(m), load_aligner(m)) for family, m in models.items()}


@pytest.mark.parametrize("family", FAMILIES)
def test_pieces_are_those_of_the_running_text(tokenizers, family):
    tokenizer, aligner = tokenizers[family]
    [pieces] = aligner.align(SENTENCES[:1])
    assert pieces.ids == tokenizer(" ".join(SENTENCES[0]))["input_ids"]
    ends = pieces.start + np.cumsum(pieces.counts)
    spelt = [
        "".join(tokenizer.convert_ids_to_tokens(pieces.ids[end - count : end]))
        for count, end in zip(pieces.counts, ends, strict=True)
    ]
    assert [word.replace("##", "").lstrip("Ġ▁") for word in spelt] == SENTENCES[0]


@pytest.mark.parametrize("family", FAMILIES[:4])
@given(words=st.lists(TRICKY | st.text(min_size=1, max_size=5), min_size=1, max_size=6))
def test_any_word_has_pieces_of_its_own_and_shifts_nothing(tokenizers, family, words):
    tokenizer, aligner = tokenizers[family]
    pieces, plain = aligner.align([[*words, "farmer"], ["a", "farmer"]])
    assert len(pieces.counts) == len(words) + 1
    assert min(pieces.counts) >= 1
    last = pieces.start + sum(pieces.counts[:-1])
    assert pieces.ids[last:] == plain.ids[plain.start + plain.counts[0] :]
    framing = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    assert not framing & set(pieces.ids[pieces.start : last])


def test_an_erased_word_gets_the_unknown_piece(tokenizers):
    tokenizer, aligner = tokenizers["bert"]
    [pieces] = aligner.align([["a", "\u200b"]])
    assert (pieces.erased, pieces.ids[-2]) == (1, tokenizer.unk_token_id)


@pytest.mark.parametrize("family", FAMILIES)
def test_batches_and_any_choice_of_layers_equal_one_sentence_at_a_time(models, tokenizers, family):
    model = transformers.AutoModel.from_pretrained(models[family]).eval()
    model = model.encoder if family == "t5" else model
    sentences = tokenizers[family][1].align(SENTENCES)
    expected = []
    for pieces in sentences:
        output = model(input_ids=torch.tensor([pieces.ids]), output_hidden_states=True)
        body = torch.cat(output.hidden_states)[:, pieces.start : pieces.start + sum(pieces.counts)]
        expected += [word.mean(1) for word in body.split(pieces.counts, dim=1)]
    expected = torch.stack(expected, dim=1).detach()

    extractor = Extractor(models[family], CPU)
    for layers in ([0], [1], [LAYERS - 1], [LAYERS], range(LAYERS + 1)):
        for layer, vectors in extractor.word_vectors(sentences, layers).items():
            torch.testing.assert_close(vectors, expected[layer], atol=1e-4, rtol=1e-4)


def test_no_layer_runs_above_the_highest_asked_for(models, tokenizers):
    extractor = Extractor(models["bert"], CPU)
    ran = []
    for number, block in enumerate(extractor.states.blocks):
        block.register_forward_hook(lambda *_, number=number: ran.append(number))
    extractor.word_vectors(tokenizers["bert"][1].align(SENTENCES), [1])
    assert ran == [0]


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_the_longest_sentence_allowed_runs(models, tokenizers, family):
    limit = load_architecture(models[family]).shape.max_pieces
    aligner = tokenizers[family][1]
    candidates = aligner.align([["a", "a" + "." * n] for n in range(110, 130)])
    [longest] = [pieces for pieces in candidates if len(pieces.ids) == limit]
    assert limit == (126 if family == "roberta" else 128)
    assert len(Extractor(models[family], CPU).word_vectors([longest], [1])[1]) == 2


def test_random_weights_repeat_and_differ_from_the_trained(tmp_path, tokenizers):
    folder = build_model(tmp_path, seed=5)
    sentences = tokenizers["bert"][1].align(SENTENCES)
    a, b, trained = (
        Extractor(folder, CPU, ModelOptions(weights)).word_vectors(sentences, [2])[2]
        for weights in ("random", "random", "pretrained")
    )
    assert torch.equal(a, b)
    assert not torch.allclose(a, trained, atol=0.1)


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1, torch.half), (1e6, torch.float), (1e-7, torch.float)]
)
def test_half_precision_only_where_it_holds(scale, dtype):
    assert compact(torch.linspace(-1, 1, 40).view(4, 10) * scale).dtype == dtype


def test_missing_weights_are_not_made_up(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"lack encoder\.layer\.1"):
        Extractor(folder, CPU)
