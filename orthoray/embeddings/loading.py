"""Loading a model's configuration, tokenizer and weights with transformers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from orthoray.embeddings.alignment import Aligner
from orthoray.embeddings.source import ModelOptions, Shape
from orthoray.support.errors import InputError, first_line, unknown
from orthoray.support.process_settings import log_level

if TYPE_CHECKING:
    from orthoray.embeddings.placement import Placement

_UNSTATED_LIMIT = 8192
"""Pieces in a sentence, for a model that states no limit or a huge one."""


class Architecture(NamedTuple):
    """What is known of a model without its weights."""

    shape: Shape
    parameters: int
    stored_dtype: str
    language: str | None
    """The language that the tokenizer tags sentences with, if it does."""


@contextmanager
def quietly() -> Iterator[None]:
    """Keep transformers' warnings and progress bars off the screen during the block."""
    from transformers.utils.logging import set_tqdm_hook

    usual = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        with log_level(logging.getLogger("transformers"), logging.ERROR):
            yield
    finally:
        set_tqdm_hook(usual)


@contextmanager
def _transformers(what: str, folder: Path) -> Iterator[Any]:
    import torch
    import transformers

    try:
        with quietly():
            yield transformers
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except ImportError as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(
            f"model: the {what} in {folder} needs a package that is missing ({cause}); "
            "install it with pip"
        ) from None
    except Exception as error:  # A damaged file surfaces as whatever its parser raises.
        raise InputError(
            f"model: cannot load the {what} in {folder} ({first_line(error)}); "
            "download or save the model again"
        ) from None


def load_tokenizer(folder: Path, language: str | None = None) -> Any:
    with _transformers("tokenizer", folder) as library:
        tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Without its files, transformers builds a tokenizer that knows only special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"model: {folder} has no tokenizer files; save the tokenizer there too")
    if language and hasattr(tokenizer, "src_lang"):
        tags = sorted(
            set(map(str, tokenizer.all_special_tokens)) | set(tokenizer.get_added_vocab())
        )
        codes = [tag.strip("_") for tag in tags if not tag.startswith(("<", "["))]
        if language not in codes:
            raise InputError(f"language: {unknown('language', language, codes)}")
        tokenizer.src_lang = language
    return tokenizer


def load_aligner(folder: Path, language: str | None = None) -> Aligner:
    return Aligner(load_tokenizer(folder, language))


def load_architecture(folder: Path, language: str | None = None) -> Architecture:
    """Build the model on the `meta` device, which takes no memory, and measure it."""
    import torch

    with _transformers("configuration", folder) as library, torch.device("meta"):
        config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        stored_dtype = str(config.dtype or torch.float32).removeprefix("torch.")
        network = _encoder(library.AutoModel.from_config(config, trust_remote_code=False))
        layers, width = text_config(network).num_hidden_layers, text_config(network).hidden_size
    tokenizer = load_tokenizer(folder, language)
    tag = getattr(tokenizer, "src_lang", None)
    if not _set_language(network, language) and language and tag is None:
        raise InputError("language: this model is told no language; remove the key")
    limits = [*_position_limits(network), tokenizer.model_max_length, _UNSTATED_LIMIT]
    shape = Shape(layers, width, int(min(limit for limit in limits if limit > 0)))
    return Architecture(shape, sum(p.numel() for p in network.parameters()), stored_dtype, tag)


def text_config(network: Any) -> Any:
    config = network.config
    return config if getattr(config, "is_encoder_decoder", False) else config.get_text_config()


def _position_limits(network: Any) -> Iterator[int]:
    yield getattr(text_config(network), "max_position_embeddings", None) or 0
    for name, table in network.named_modules():
        # A table of positions that has a padding entry counts from after it, as RoBERTa's does.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            yield len(table.weight) - table.padding_idx - 1


def _set_language(network: Any, language: str | None) -> bool:
    """Choose the language of a model with a module for each, and return whether it is one."""
    if not hasattr(network, "set_default_language"):
        return False
    known, chosen = network.config.languages, language or network.config.default_language
    if chosen is None:
        raise InputError(f"language: this model needs one; add the key, one of {', '.join(known)}")
    if chosen not in known:
        raise InputError(f"language: {unknown('language', chosen, known)}")
    network.set_default_language(chosen)
    return True


def _encoder(model: Any) -> Any:
    # A T5 saved without its decoder is loaded with one, yet says that it has none.
    has_decoder = hasattr(model, "encoder") and hasattr(model, "decoder")
    return model.encoder if has_decoder and hasattr(model.encoder, "main_input_name") else model


def load_network(folder: Path, options: ModelOptions, placement: "Placement") -> Any:
    """Return what turns pieces into hidden states: of an encoder-decoder, the encoder."""
    import torch

    how = {"dtype": getattr(torch, options.dtype), "trust_remote_code": False}
    missing: list[str] = []
    with _transformers("weights", folder) as library:
        if options.weights == "random":
            config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                model = library.AutoModel.from_config(config, **how)
            placement.move(model)
        else:
            model, info = library.AutoModel.from_pretrained(
                folder, output_loading_info=True, **placement._asdict(), **how
            )
            unused = ("pooler",) if _encoder(model) is model else ("pooler", "decoder")
            missing = sorted(k for k in info["missing_keys"] if not k.startswith(unused))
    if missing:
        raise InputError(
            f"model: the weights in {folder} lack {missing[0]} and {len(missing) - 1} more, "
            "which would be random; save the whole model"
        )
    network = _encoder(model)
    _set_language(network, options.language)
    network.config.use_cache = False
    return network.eval().requires_grad_(False)


def load_language_model(folder: Path, options: ModelOptions) -> tuple[Any, bool]:
    """Return the model with its head, and whether that predicts masked words and not next ones."""
    import torch

    with _transformers("weights", folder) as library:
        config = library.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        is_masked = type(config) in library.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
            config, "is_decoder", False
        )
        is_causal = type(config) in library.MODEL_FOR_CAUSAL_LM_MAPPING
        fix = "erasure takes a masked or a causal language model, such as BERT or GPT-2"
        if getattr(config, "is_encoder_decoder", False) or not (is_masked or is_causal):
            raise InputError(
                f"model: a {config.model_type} encoder has no language-model head; {fix}"
            )
        auto = library.AutoModelForMaskedLM if is_masked else library.AutoModelForCausalLM
        model, info = auto.from_pretrained(
            folder,
            dtype=getattr(torch, options.dtype),
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(info["missing_keys"]):
        raise InputError(f"model: was saved without its language-model head ({missing[0]}); {fix}")
    _set_language(model.base_model, options.language)
    model.config.use_cache = False
    return model.eval().requires_grad_(False), is_masked
