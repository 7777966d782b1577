"""Whether a checkpoint's tensors and a model's weights are the same ones, and a name for them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from orthoray.support.errors import InputError

_LEFTOVERS = re.compile(
    r"\.(position_ids|token_type_ids|inv_freq|causal_mask|masked_bias|(attn|attention)\.bias"
    r"|version|_float_tensor|embed_positions\.weights|_weight)$"
)
"""Constants that older releases of transformers saved, and what DeBERTa-v3 kept of its training."""


def check_quantisation(config: Any, folder: Path) -> None:
    """Raise InputError for a method that transformers would skip, loading the bare numbers."""
    from transformers.quantizers import AutoHfQuantizer

    for part in (config, config.get_text_config()):
        method = getattr(part, "quantization_config", None)
        if isinstance(method, dict) and not AutoHfQuantizer.supports_quant_method(method):
            raise InputError(
                f"model: the weights in {folder} are quantised by {method['quant_method']!r}, "
                "which transformers does not know and would load without its scales; name an "
                "unquantised checkpoint"
            )


def check_loaded(model: Any, probed: Any, report: Mapping[str, Any], folder: Path) -> None:
    """Raise InputError unless the `probed` part of a model got all its tensors, and used them all.

    `report` is transformers' loading info. Heads, decoders and vision towers do not count.
    """
    if missing := _within(model, probed, report["missing_keys"]):
        raise InputError(
            f"model: the weights in {folder} lack {missing[0]} and {len(missing) - 1} more, "
            "which would be random; save the whole model"
        )
    unexpected = _within(model, probed, report["unexpected_keys"])
    if unused := [key for key in unexpected if not _LEFTOVERS.search(f".{key}")]:
        raise InputError(
            f"model: the weights in {folder} hold {unused[0]} and {len(unused) - 1} more that "
            f"{type(probed).__name__} does not use, so its vectors would be another model's; "
            "check config.json, or save the model with its scales or adapters merged in"
        )


def _within(model: Any, probed: Any, keys: Iterable[str]) -> list[str]:
    """Return the keys that lie inside a module that gives the probed states."""
    text = getattr(probed, "language_model", probed)
    parts = {module for name, module in text.named_children() if name != "pooler"}
    # A shared table of embeddings has several paths.
    modules = model.named_modules(remove_duplicate=False)
    paths = [f"{name}." for name, module in modules if module in parts]
    loose = {id(parameter) for parameter in text.parameters(recurse=False)}
    paths += [name for name, parameter in model.named_parameters() if id(parameter) in loose]
    # A checkpoint that was saved with a head has the model's name before each key.
    paths += [f"{model.base_model_prefix}.{path}" for path in paths]
    return sorted(key for key in keys if key.startswith(tuple(paths)))


def weights_digest(network: Any) -> str:
    """Return a name for the loaded weights, whichever files and devices they are in."""
    import torch

    checksum = xxh3_128()
    for name, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, torch.Tensor) and not name.startswith("pooler."):  # May be random.
            checksum.update(name.encode())
            checksum.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return checksum.hexdigest()
