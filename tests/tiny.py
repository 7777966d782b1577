"""Tiny models, with real tokenizers of each family, built here so that no test needs the hub."""

import string

import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from orthoray.corpus.grammar import generate_conllu

WORDS = sorted({row.split("\t")[1] for row in generate_conllu(300).split("\n") if "\t" in row})
LAYERS = 3
WIDTH = 24
FAMILIES = ("bert", "roberta", "gpt2", "t5", "albert")


def wordpiece():
    characters = string.ascii_letters + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *WORDS[::2]]
    pieces = dict.fromkeys(pieces + [f"##{char}" for char in characters] + ["##ed", "##er", "##ly"])
    core = Tokenizer(models.WordPiece({p: i for i, p in enumerate(pieces)}, unk_token="[UNK]"))
    core.normalizer = normalizers.BertNormalizer(lowercase=False)
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    frame = [("[CLS]", 2), ("[SEP]", 3)]
    core.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", special_tokens=frame)
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    return core, names


def _byte_pairs(framed):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([" ".join(WORDS)], trainer)
    if not framed:  # As GPT-2 is often set up: no padding token, and padding on the left.
        return core, {"eos_token": "</s>", "padding_side": "left"}
    frame = [("<s>", 0), ("</s>", 2)]
    core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=frame)
    return core, {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>"}


def _unigram():
    pieces = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), ("▁", -2.0)]
    pieces += [(f"▁{word}", -3.0) for word in WORDS[::2]]
    pieces += [(char, -5.0) for char in string.ascii_letters + string.punctuation]
    core = Tokenizer(models.Unigram(pieces, unk_id=2))
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return core, {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


def build_model(folder, family="bert", seed=0, change=None):
    """Save a random model. `change` may alter its weights first."""
    if family in ("bert", "albert"):
        core, names = wordpiece()
    else:
        core, names = _unigram() if family == "t5" else _byte_pairs(framed=family == "roberta")
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names).save_pretrained(folder)
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
    sizes |= {
        "t5": {"d_ff": 32, "d_kv": 12},
        "gpt2": {"n_positions": 128, "bos_token_id": 2, "eos_token_id": 2},
    }.get(family, {"intermediate_size": 32, "max_position_embeddings": 128})
    config = transformers.AutoConfig.for_model(family, vocab_size=core.get_vocab_size(), **sizes)
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(config)
    if change is not None:
        with torch.no_grad():
            change(model)
    model.save_pretrained(folder)
    return folder
