"""A word's pieces are those of the checkpoint's own tokenizer file."""

import io
import json

import numpy as np
import pytest
import sentencepiece
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

import orthoray
from orthoray.embeddings.cache import Entry
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.loading import load_aligner
from orthoray.embeddings.model import CachedModel
from orthoray.storage.documents import with_checksum
from orthoray.support.files import digest
from tests.architectures import build_architecture
from tests.tiny import WORDS, wordpiece

TEXT = "the cat saw Wham! in 1984 and The Café"
SENTENCES = st.lists(
    st.sampled_from(TEXT.split()) | st.text("aThéW!1984", min_size=1, max_size=6),
    min_size=1,
    max_size=5,
)


def byte_pairs():
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator([TEXT], trainer)
    return core


def without_tokenizer(folder, architecture="bert"):
    folder.mkdir(exist_ok=True)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=400, **sizes)
    config.save_pretrained(folder)
    return folder


def saved(folder, core, architecture="gpt2", **settings):
    core.save(str(without_tokenizer(folder, architecture) / "tokenizer.json"))
    if settings:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def split_digits(folder):
    core = byte_pairs()
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+| ?[^ ]"), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    return saved(folder, core, tokenizer_class="GPT2Tokenizer"), core


def lowercasing(folder):
    core = byte_pairs()
    core.normalizer = normalizers.Lowercase()
    return saved(folder, core, tokenizer_class="GPT2Tokenizer"), core


def with_dropout(folder):
    core = byte_pairs()
    core.model.dropout = 0.5
    return saved(folder, core, "llama", tokenizer_class="PreTrainedTokenizerFast"), byte_pairs()


def padding_with_a_character(folder):
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "!"}
    return saved(folder, byte_pairs(), "llama", **settings), byte_pairs()


def cased_file(folder):
    return saved(folder, wordpiece()[0], "bert"), wordpiece()[0]


def cased_list(folder):
    core = wordpiece()[0]
    core.model.save(str(without_tokenizer(folder)))
    return folder, core


CASES = [split_digits, lowercasing, with_dropout, padding_with_a_character, cased_file, cased_list]


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    folder, core = request.param(tmp_path_factory.mktemp("tokenizer"))
    return folder, core, load_aligner(folder)


@given(words=SENTENCES)
def test_the_pieces_are_those_of_the_file(case, words):
    _, core, aligner = case
    for sentence in (TEXT.split(), words):
        [pieces] = aligner.align([sentence])
        assert pieces.ids == core.encode(" ".join(sentence)).ids


def earlier_entry(folder, sentences):
    """Store an entry under its plain key, as format 1 of the cache had it, and open it anew."""
    model = CachedModel(find_checkpoint(str(folder)))
    plain = model.folder / digest([1, sentences])
    counts = dict.fromkeys(("pieces", "erased", "unknown"), [0] * len(sentences))
    plain.mkdir(parents=True, exist_ok=True)
    (plain / "entry.json").write_text(with_checksum({"format": 1, **counts}))
    return Entry(model, sentences), plain


def test_vectors_of_other_pieces_are_not_reused(case):
    sentences = [TEXT.split()]
    entry, plain = earlier_entry(case[0], sentences)
    assert entry.folder != plain
    entry.save()
    again = Entry(entry.model, sentences)
    assert (again.key, again.pieces.tolist()) == (entry.key, [len(case[1].encode(TEXT).ids)])


@pytest.mark.parametrize("build", [split_digits, padding_with_a_character, cased_list])
def test_vectors_of_the_right_pieces_keep_their_key(build, tmp_path):
    entry, plain = earlier_entry(build(tmp_path)[0], [["the", "cat", "saw"]])
    assert entry.folder == plain


@pytest.mark.parametrize(
    ("vocabulary", "settings", "expected"),
    [
        (["the", "cafe"], None, ["the", "cafe"]),
        (["the", "café"], None, ["the", "café"]),
        (["the", "The", "Café", "cafe"], None, ["The", "Café"]),
        (["the", "The", "Café", "cafe"], {"do_lower_case": True}, ["the", "cafe"]),
    ],
)
def test_a_bare_vocabulary_says_whether_case_and_accents_stay(
    vocabulary, settings, expected, tmp_path
):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", *vocabulary]
    (without_tokenizer(tmp_path) / "vocab.txt").write_text("\n".join(vocabulary))
    if settings:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    [pieces] = load_aligner(tmp_path).align([["The", "Café"]])
    assert [vocabulary[piece] for piece in pieces.ids[1:-1]] == expected


def with_sentencepiece(folder, file, kind, **settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS),
        model_writer=model,
        vocab_size=200 if kind == "bpe" else 60,
        model_type=kind,
        minloglevel=2,
    )
    (without_tokenizer(folder) / file).write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_saved_sampling_is_off(tmp_path):
    settings = {"tokenizer_class": "BertGenerationTokenizer"}
    settings["sp_model_kwargs"] = {"enable_sampling": True, "alpha": 0.01, "nbest_size": -1}
    file = with_sentencepiece(tmp_path, "spiece.model", "unigram", **settings)
    assert load_aligner(tmp_path).align([WORDS])[0].ids == file.encode(" ".join(WORDS))


def test_a_class_that_cuts_otherwise_than_its_sentencepiece_file_is_refused(tmp_path):
    with_sentencepiece(tmp_path, "spiece.model", "bpe", tokenizer_class="T5Tokenizer")
    with pytest.raises(orthoray.InputError, match=r"T5Tokenizer cuts .*spiece.model into"):
        load_aligner(tmp_path)


def test_a_character_that_pads_is_no_unknown_word_and_an_undeclared_unknown_piece_is(tmp_path):
    folder, _ = padding_with_a_character(tmp_path / "padded")
    assert load_aligner(folder).align([["!", "cat", "!"]])[0].unknown == []
    folder = saved(tmp_path / "bare", wordpiece()[0], "llama", tokenizer_class="TokenizersBackend")
    assert load_aligner(folder).align([["a", "猫"]])[0].unknown == [1]


def test_a_piece_beyond_the_embeddings_is_refused_with_its_word(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(build_architecture(tmp_path, "bert"))
    tokenizer.add_tokens("yak")
    tokenizer.save_pretrained(tmp_path)
    assert np.isfinite(orthoray.embed(tmp_path, [["the", "dog"]], 1)[0].numpy()).all()
    with pytest.raises(orthoray.InputError, match=r"the word 'yak' the piece .* only \d+ embed"):
        orthoray.embed(tmp_path, [["the", "yak"]], 1)


@pytest.mark.parametrize("architecture", ["bert", "gpt2", "llama", "t5"])
def test_a_folder_without_a_tokenizer_says_so(architecture, tmp_path):
    with pytest.raises(orthoray.InputError, match="save the tokenizer there too"):
        orthoray.embed(without_tokenizer(tmp_path, architecture), [["a"]], 1)
