"""Loading a model with its language-model head, and trying what that head can see."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch

from orthoray.embeddings.folders import Folders
from orthoray.embeddings.languages import tell_network
from orthoray.embeddings.library import load_config, quietly, reading
from orthoray.embeddings.loading import adapt, load_pretrained, probed_part
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.weights import check_loaded
from orthoray.support.errors import InputError, first_line

_FIX = "name a masked or a causal language model, such as BERT or GPT-2"
_SAMPLE = range(5, 13)
_ROUNDING = 1e-4
"""A relative change of the logits that single precision alone does not explain."""


class LoadedModel(NamedTuple):
    network: Any
    """The transformers model, with its head."""
    body: Any
    """The part of it that turns pieces into the states that a probe reads."""
    is_masked: bool
    """Whether it predicts masked pieces. Otherwise it predicts each next piece."""


def load_with_head(folders: Folders, options: ModelOptions, device: torch.device) -> LoadedModel:
    """Return a masked or a causal language model on the device, or raise InputError."""
    config = load_config(folders.weights)
    with reading("weights", folders.weights) as library:
        model_class, is_masked = _model_class(library, config)
        dtype = getattr(torch, options.dtype)
        network, report = load_pretrained(model_class, config, folders, dtype=dtype)
    body = probed_part(network.base_model)
    check_loaded(network, body, report, folders.weights)
    # Of a model that also takes images, only the parts that read text are needed.
    others = tuple(name for name in config.sub_configs if name != "text_config")
    if missing := sorted(key for key in report["missing_keys"] if not others or "lm_head" in key):
        raise InputError(f"model: was saved without its language-model head ({missing[0]}); {_FIX}")
    adapt(network, body, folders)
    tell_network(body, options.language)
    network.config.use_cache = False
    body.config.use_cache = False
    network.eval().requires_grad_(False).to(device)
    body = _part_that_runs(network, body, device)
    if not is_masked:
        _check_causal(network, device)
    return LoadedModel(network, body, is_masked)


def _model_class(library: Any, config: Any) -> tuple[Any, bool]:
    """Return the class that loads the model with its head, and whether that head is masked."""
    kind = type(config)
    is_decoder = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    if not getattr(config, "is_encoder_decoder", False):
        if kind in library.MODEL_FOR_MASKED_LM_MAPPING and not is_decoder:
            return library.AutoModelForMaskedLM, True
        if kind in library.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and config.sub_configs:
            return library.AutoModelForImageTextToText, False
        if kind in library.MODEL_FOR_CAUSAL_LM_MAPPING:
            return library.AutoModelForCausalLM, False
        raise InputError(
            f"model: transformers has no language-model head for {config.model_type}; {_FIX}"
        )
    raise InputError(
        f"model: {config.model_type} is an encoder-decoder, and its encoder has no language-model "
        f"head; {_FIX}"
    )


def _logits(network: Any, ids: list[int], device: torch.device) -> torch.Tensor:
    pieces = torch.tensor([ids], device=device)
    try:
        with torch.inference_mode(), quietly():
            output = network(input_ids=pieces, attention_mask=torch.ones_like(pieces))
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # Each architecture fails in a different way.
        raise InputError(
            f"model: {type(network).__name__} does not run on a plain sentence "
            f"({first_line(error)}); {_FIX}"
        ) from None
    return torch.as_tensor(output.logits[0].float())


def _part_that_runs(network: Any, body: Any, device: torch.device) -> Any:
    """Return the body, or the model inside it where the head calls that directly, as OPT's does."""
    called: list[Any] = []
    with ExitStack() as hooks:
        for part in body.modules():
            if hasattr(part, "main_input_name"):
                hook = part.register_forward_pre_hook(lambda module, _: called.append(module))
                hooks.enter_context(hook)
        _logits(network, list(_SAMPLE), device)
    return called[0] if called else body


def _check_causal(network: Any, device: torch.device) -> None:
    """Raise InputError if a prediction changes with the pieces that come after it."""
    half = len(_SAMPLE) // 2
    other = [*_SAMPLE[:half], *(piece - half for piece in _SAMPLE[half:])]
    first, second = (_logits(network, list(ids), device)[:half] for ids in (_SAMPLE, other))
    spread = (first - first.mean(-1, keepdim=True)).norm()
    if (first - second).norm() > max(_ROUNDING, 2 * torch.finfo(network.dtype).eps) * spread:
        raise InputError(
            f"model: {type(network).__name__} sees the piece that it is to predict, because its "
            f"attention is not causal, so its probabilities mean nothing; {_FIX}"
        )
