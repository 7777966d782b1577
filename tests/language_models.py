"""Tiny language models with their heads, probes that claim to be of them, and plain scoring."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import orthoray
from orthoray.embeddings.checkpoint import open_checkpoint
from orthoray.probes.settings import Settings
from tests.architectures import ARCHITECTURES, save_wordpiece

NOUNS = 200
"""Of the toy model. The even ones are singular."""


def build_language_model(folder, name, masked=False, **changes):
    """Save a random model of width 32 with its head, and return it."""
    options = save_wordpiece(folder) | {"bos_token_id": 2, "eos_token_id": 3}
    options |= ARCHITECTURES.get(name, {}) | changes
    config = transformers.AutoConfig.for_model(
        name, **{key: value for key, value in options.items() if value is not None}
    )
    torch.manual_seed(0)
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model = kind.from_config(config).eval().requires_grad_(False)
    model.save_pretrained(folder)
    return model


def probe_of(folder, basis, layer=1, objective="dep_distance", **options):
    probe = orthoray.Probe(Settings(objectives=(objective,)), basis, torch.ones(1, basis.shape[1]))
    revision = open_checkpoint(str(folder)).revision
    probe.origin = {"model": str(folder), "revision": revision, "weights": "pretrained"}
    probe.origin |= {"layer": layer, "max_pieces": 128, "model_digest": "", **options}
    return probe


def random_basis(width=32, dims=4):
    return torch.linalg.qr(torch.randn(width, dims, generator=torch.manual_seed(1))).Q


def build_agreeing_model(folder, copies=1):
    """Save a model that picks a verb's number from the noun before it.

    The number is in the first `copies` dimensions of the residual stream, which no block changes.
    """
    words = ["<s>", "<unk>", "the", "runs", "run", *(f"noun{n}" for n in range(NOUNS))]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokens = {"bos_token": "<s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **tokens).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(words), num_hidden_layers=2, **sizes)
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    for block in model.model.layers:
        block.self_attn.o_proj.weight.zero_()
        block.mlp.down_proj.weight.zero_()
    embeddings = model.model.embed_tokens.weight.normal_()
    embeddings[:5] *= 0.1
    embeddings[:5, :copies] = 0
    embeddings[5:, :copies] = torch.tensor([1.0, -1.0]).repeat(NOUNS // 2)[:, None]
    model.lm_head.weight[3:5, :copies] = torch.tensor([[1.0], [-1.0]])
    model.save_pretrained(folder)
    return folder


def agreement_pairs():
    verbs = ("runs", "run")
    return [
        (f"the noun{n} {verbs[n % 2]}", f"the noun{n} {verbs[1 - n % 2]}") for n in range(NOUNS)
    ]


@torch.no_grad()
def causal_score(model, ids):
    """Return the log-probability of all pieces but the first."""
    logits = model(input_ids=torch.tensor([ids])).logits[0, :-1]
    return float(logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].sum())


@torch.no_grad()
def masked_score(model, tokenizer, text):
    """Mask one piece at a time, together with the later pieces of its word."""
    encoded = tokenizer(text)
    ids = encoded["input_ids"]
    words = encoded.word_ids()
    total = 0.0
    for position in (n for n, word in enumerate(words) if word is not None):
        is_hidden = [n >= position and word == words[position] for n, word in enumerate(words)]
        masked = torch.tensor([ids]).masked_fill(torch.tensor(is_hidden), tokenizer.mask_token_id)
        total += float(model(input_ids=masked).logits[0, position].log_softmax(-1)[ids[position]])
    return total
