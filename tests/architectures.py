"""Tiny random models of many architectures, all with one WordPiece tokenizer."""

import torch
import transformers

from tests.tiny import wordpiece

POSITIONS = 64
_SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
_USUAL = {"intermediate_size": 32, "max_position_embeddings": POSITIONS, "initializer_range": 0.2}
_ROTARY = {"num_key_value_heads": 2, "head_dim": 8}
_BART = {
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "decoder_attention_heads": 4,
}
_GEMMA = _SIZES | _USUAL | _ROTARY | {"pad_token_id": 0}
ARCHITECTURES = {
    **{name: {} for name in "bert roberta xlm-roberta camembert mpnet data2vec-text".split()},
    **{name: {} for name in "deberta deberta-v2 ernie fnet nystromformer roformer".split()},
    **{name: {} for name in "gpt2 gpt_neox bloom falcon phi megatron-bert canine".split()},
    **{name: {"embedding_size": 16} for name in "albert electra convbert".split()},
    **dict.fromkeys("llama mistral qwen2 gemma2 olmo2 cohere".split(), _ROTARY),
    **dict.fromkeys("bart mbart".split(), _BART),
    "mixtral": _ROTARY | {"num_local_experts": 4},
    "distilbert": {"hidden_dim": 32},
    "longformer": {"attention_window": 4},
    "modernbert": {"cls_token_id": 2, "sep_token_id": 3},
    "xlnet": {"d_inner": 32, "d_head": 8, "max_position_embeddings": None},
    "flaubert": {"pad_index": 0},
    "t5": {"d_ff": 32, "d_kv": 8},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 16, "do_layer_norm_before": False},
    "mamba": {"state_size": 4, "intermediate_size": None},
    "rwkv": {"attention_hidden_size": 32, "num_attention_heads": None},
    "gptj": {"rotary_dim": 4},
    "granite": _ROTARY | {"residual_multiplier": 0.5},
    "xmod": {"languages": ["en_XX", "fr_XX"]},
    "xlm": {"pad_index": 0, "n_langs": 2, "use_lang_emb": True, "lang2id": {"en": 0, "fr": 1}},
    "gpt_neo": {"attention_types": [[["global"], 3]]},
    "funnel": {"num_hidden_layers": None, "block_sizes": [1, 1], "d_head": 8, "d_inner": 32},
    "t5gemma": dict.fromkeys([*_SIZES, *_USUAL]),
}

_BERT = "attention.output.dense", "output.dense"
_LLAMA = "self_attn.o_proj", "mlp.down_proj"
_NORMED = "post_attention_layernorm", "post_feedforward_layernorm"
SUBLAYERS = {
    **dict.fromkeys("bert roberta xlm-roberta camembert data2vec-text deberta".split(), _BERT),
    **dict.fromkeys("deberta-v2 ernie nystromformer roformer electra convbert".split(), _BERT),
    **dict.fromkeys("llama mistral qwen2 cohere".split(), _LLAMA),
    **dict.fromkeys("gemma2 olmo2".split(), _NORMED),
    **dict.fromkeys("bart mbart opt".split(), ("self_attn.out_proj", "fc2")),
    **dict.fromkeys("bloom falcon".split(), ("self_attention.dense", "mlp.dense_4h_to_h")),
    "megatron-bert": _BERT,
    "mpnet": ("attention.attn.o", "output.dense"),
    "fnet": ("fourier.self", "output.dense"),
    "distilbert": ("attention.out_lin", "ffn.lin2"),
    "modernbert": ("attn.Wo", "mlp.Wo"),
    "gpt2": ("attn.c_proj", "mlp.c_proj"),
    "gpt_neo": ("attn.attention.out_proj", "mlp.c_proj"),
    "gpt_neox": ("attention.dense", "mlp.dense_4h_to_h"),
    "gptj": ("attn.out_proj", "mlp.fc_out"),
    "phi": ("self_attn.dense", "mlp.fc2"),
    "mixtral": ("self_attn.o_proj", "mlp"),
    "t5": ("layer.0.SelfAttention.o", "layer.1.DenseReluDense.wo"),
    "t5gemma": ("post_self_attn_layernorm", "post_feedforward_layernorm"),
}
"""The modules of a block that end its attention and its MLP, as read from transformers' code."""
NORM_BEFORE_OR_WITHIN = {
    *"llama mistral qwen2 cohere gemma2 olmo2 bloom falcon gpt2 gpt_neo gpt_neox gptj phi".split(),
    *"mixtral mbart megatron-bert modernbert t5 t5gemma".split(),
}
"""The architectures in which no norm follows a sum, so that the residual stream is one."""


def save_wordpiece(folder):
    """Save the tokenizer, and return the settings of a small model that suits it."""
    core, tokens = wordpiece()
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **tokens).save_pretrained(folder)
    return _SIZES | _USUAL | {"vocab_size": core.get_vocab_size(), "pad_token_id": 0}


def build_architecture(folder, name):
    size = save_wordpiece(folder)["vocab_size"]
    words = {"vocab_size": size, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    options = {
        k: v for k, v in (_SIZES | _USUAL | words | ARCHITECTURES[name]).items() if v is not None
    }
    if name == "t5gemma":
        options |= {"encoder": _GEMMA | words, "decoder": _GEMMA | words | {"num_hidden_layers": 1}}
    if name == "funnel":
        options["architectures"] = ["FunnelModel"]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **options)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder
