"""Poolings, prefixes and texts as they are written, against plain calls to transformers."""

import os
from itertools import accumulate, pairwise

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import orthoray
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.written_text import Multiword
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.loading import load_aligner
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.tokenizer import load_tokenizer
from tests.architectures import build_architecture
from tests.embeddings.test_architectures import slow_tokenizer

FAMILIES = ("bert", "roberta", "gpt2", "t5")
WORDS = ["The", "farmer", "quietly", "followed", "unheard", "horses", "."]
POOLINGS = {"mean": lambda s: s.mean(0), "first": lambda s: s[0], "last": lambda s: s[-1]}
TRICKY = st.sampled_from(["[SEP]", "</s>", "<s>", "\u200b", "猫が", "the", "far", "mer", "'"])


@pytest.fixture(scope="module")
def plain(models):
    """Per family, its tokenizer and network as transformers loads them, and our aligner."""

    def load(family):
        network = transformers.AutoModel.from_pretrained(models[family]).eval()
        network = network.encoder if family == "t5" else network
        return load_tokenizer(models[family]), network, load_aligner(models[family])

    return {family: load(family) for family in FAMILIES}


def by_transformers(plain, text, spans, pooling):
    tokenizer, network, _ = plain
    encoded = tokenizer(text, return_offsets_mapping=True)
    with torch.no_grad():
        ids = torch.tensor([encoded["input_ids"]])
        states = network(input_ids=ids, output_hidden_states=True).hidden_states[2][0]
    starts, ends = torch.tensor(encoded["offset_mapping"]).T
    return torch.stack([POOLINGS[pooling](states[(starts < b) & (ends > a)]) for a, b in spans])


def assert_equal_as_cached(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("prefix", ["", "Parse this: ", "Parse:\n\n", "</s>", "猫: "])
def test_the_input_after_a_prefix_is_that_of_the_one_text(plain, family, prefix):
    tokenizer, _, aligner = plain[family]
    for spacing in ("words", "natural"):
        [pieces] = aligner.reading(spacing, prefix).align([WORDS])
        assert pieces.ids == tokenizer(prefix + " ".join(WORDS))["input_ids"]
        spelt = ("".join(tokenizer.convert_ids_to_tokens(pieces.ids[a:b])) for a, b in pieces.words)
        assert [word.replace("##", "").lstrip("Ġ▁") for word in spelt] == WORDS


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("pooling", POOLINGS)
def test_each_pooling_after_a_prefix_equals_a_plain_call(models, plain, family, pooling):
    prefix = "Parse this: "
    ends = accumulate((len(word) + 1 for word in WORDS), initial=len(prefix) - 1)
    expected = by_transformers(plain[family], prefix + " ".join(WORDS), pairwise(ends), pooling)
    found, _ = orthoray.embed(models[family], [WORDS, ["Yes"]], 2, pooling=pooling, prefix=prefix)
    assert_equal_as_cached(found, expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_written_text_and_a_graphs_spans_equal_a_plain_call(models, plain, family):
    french = Sentence(
        ["Le", "far", "mer", "de", "le", "chat", "."],
        misc=["_", "SpaceAfter=No", "_", "_", "_", "SpaceAfter=No", "_"],
        multiwords=(Multiword(3, 4, "du"),),
    )
    spans = [(0, 2), (3, 6), (6, 9), (10, 12), (10, 12), (13, 17), (17, 18)]
    text = "The old farmer saw the horses."
    nodes = ((19, 29), (4, 14), (8, 14))
    graph = Sentence([text[a:b] for a, b in nodes], text=text, spans=nodes, edges=())
    found = orthoray.embed(models[family], [french, graph], 2, spacing="natural")
    written = by_transformers(plain[family], "Le farmer du chat.", spans, "mean")
    assert_equal_as_cached(found, [written, by_transformers(plain[family], text, nodes, "mean")])
    assert torch.equal(orthoray.embed(models[family], [french, graph], 2)[1], found[1])


def test_words_that_share_pieces_are_counted(plain):
    tokenizer, _, aligner = plain["gpt2"]
    assert tokenizer.tokenize(" th") == ["Ġth"]
    sentence = Sentence("a t h de le".split(), text="a th du", multiwords=(Multiword(3, 4, "du"),))
    [pieces] = aligner.reading("natural", "").align([sentence])
    assert (pieces.straddled, pieces.uncut) == (2, 2)
    assert pieces.words[1] == pieces.words[2]
    assert pieces.words[3] == pieces.words[4]


@pytest.mark.parametrize("family", FAMILIES)
@given(
    words=st.lists(TRICKY | st.text("ab é\u0301\u200b", min_size=1).filter(str.strip), max_size=5),
    glue=st.sampled_from(["", " "]),
    prefix=st.sampled_from(["", "</s>", "[CLS] a "]),
)
def test_any_written_word_has_a_piece_and_spells_no_special_one(plain, family, words, glue, prefix):
    tokenizer, _, aligner = plain[family]
    sentence = Sentence([*words, "farmer"], text=glue.join(words) + " farmer")
    for spacing in ("words", "natural"):
        [pieces] = aligner.reading(spacing, prefix).align([sentence])
        assert all(0 <= first < end <= len(pieces.ids) for first, end in pieces.words)
        last = tokenizer.convert_ids_to_tokens(pieces.ids[slice(*pieces.words[-1])])
        assert "".join(last).replace("##", "").lstrip("Ġ▁") == "farmer"
        framing = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        if tokenizer.unk_token_id is not None or not pieces.erased:
            assert not framing & set(pieces.ids[pieces.start : pieces.words[-1][1]])


def test_a_tokenizer_without_offsets_takes_a_prefix_and_refuses_written_text(tmp_path):
    folder = slow_tokenizer(build_architecture(tmp_path, "roberta"), "PhobertTokenizer")
    aligner = load_aligner(folder)
    [pieces] = aligner.reading("words", "A cat ").align([["The", "dog"]])
    assert pieces.ids == load_tokenizer(folder)("A cat The dog")["input_ids"]
    assert pieces.words == [(5, 8), (8, 10)]
    with pytest.raises(orthoray.InputError, match="does not say which characters"):
        aligner.reading("natural", "").align([["The", "dog"]])


def test_the_model_reads_the_text_of_real_treebanks(data, plain):
    """A byte-level tokenizer's pieces spell its input again."""
    tokenizer, _, aligner = plain["gpt2"]
    folders = {file.parent for file in data.glob("*/*/*.conllu*")}
    checked = 0
    for file in (min(folder.glob("*.conllu*"), key=os.path.getsize) for folder in folders):
        sentences = [sentence for sentence in read_sentences(file)[:100] if sentence.text]
        aligned = aligner.reading("natural", "").align(sentences)
        read = (tokenizer.decode(pieces.ids) for pieces in aligned)
        equal = sum(text == sentence.text for text, sentence in zip(read, sentences, strict=True))
        assert equal >= 0.99 * len(sentences), file
        checked += len(sentences)
    assert checked > 500


def test_every_option_is_in_the_key_whole_and_defaults_are_not(models):
    checkpoint = find_checkpoint(str(models["gpt2"]))
    choices = {
        "site": ["attention", "mlp"],
        "pooling": ["first", "last"],
        "spacing": ["natural"],
        "prefix": ["猫：", "狗：", "mlp", "a", "A", "a ", "a" * 300, "a" * 301],
    }
    options = [ModelOptions(**{key: value}) for key, values in choices.items() for value in values]
    keys = {CachedModel(checkpoint, chosen).key.lower() for chosen in options}
    assert len(keys - {checkpoint.key}) == len(options)
    assert CachedModel(checkpoint).key == checkpoint.key


def test_an_entrys_key_has_all_that_the_model_reads(models):
    def key(spacing, **columns):
        model = CachedModel(find_checkpoint(str(models["gpt2"])), ModelOptions(spacing=spacing))
        return model.vectors("test", [Sentence(["a", "b"], **columns)]).key

    assert key("words", text="ab") == key("words", text="a b")
    assert key("natural", text="ab") != key("natural", text="a b")
    graphs = [("a b c", ((0, 1), (2, 3))), ("a b d", ((0, 1), (2, 3))), ("a b b", ((0, 1), (4, 5)))]
    assert len({key("words", text=text, spans=spans) for text, spans in graphs}) == 3
