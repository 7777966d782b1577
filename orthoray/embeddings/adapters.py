"""Applying a PEFT adapter, such as LoRA, to a loaded model.

The adapter is not merged into the weights. Merging would round a small update away in half
precision, and carry one of a tied head into the embeddings.
"""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from orthoray.embeddings.folders import ADAPTER_CONFIG, adapter_weights
from orthoray.embeddings.library import quietly
from orthoray.support.errors import InputError, first_line

_SAVED_PREFIX = "base_model.model."
_FIX = "merge it into its base with peft's merge_and_unload, and name the saved model"


class _Headless(nn.Module):
    """A bare model under the name that it has below a head, where the adapter looks for it."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.base_model_prefix = model.base_model_prefix
        self.add_module(self.base_model_prefix, model)
        self.config = model.config
        self.get_input_embeddings = model.get_input_embeddings

    def get_output_embeddings(self) -> None:
        return None


def saved_vocabulary(model: Any, folder: Path) -> int | None:
    """Return the number of embeddings that an adapter brings, if it brings its own table."""
    table = model.get_input_embeddings()
    names = (
        name for name, module in model.named_modules(remove_duplicate=False) if module is table
    )
    endings = "|".join(re.escape(name.rpartition(".")[2]) for name in names)
    is_table = re.compile(rf"(^|\.)({endings})(\.base_layer|\.token_adapter\.base_layer)?\.weight$")
    return next((len(rows) for key, rows in _tensors(folder).items() if is_table.search(key)), None)


def apply_adapter(model: Any, probed: Any, folder: Path) -> None:
    """Put the adapter into a model, or raise InputError unless all of it that belongs there fits.

    Its tensors for a head that the model lacks are left out.
    """
    try:
        with quietly(), warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            _apply(model, probed, folder)
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # peft reports a mismatch by whichever step meets it.
        cause = " ".join(str(error).split())[:200] or first_line(error)
        raise _refusal(folder, f"does not fit its base ({cause})") from None


def _apply(model: Any, probed: Any, folder: Path) -> None:
    import peft

    config = peft.PeftConfig.from_peft_type(**json.loads((folder / ADAPTER_CONFIG).read_bytes()))
    tensors = _tensors(folder)
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InputError(
            f"model: the adapter in {folder} works through pieces that it adds to the text, or "
            "waits for; name one that changes the weights, such as LoRA"
        )
    target = _as_trained(model, list(tensors))
    parts = dict(target.named_children())
    tensors = {key: tensor for key, tensor in tensors.items() if key.split(".")[0] in parts}
    if not tensors:
        raise _refusal(folder, f"has no tensor for any part of {type(model).__name__}")
    if getattr(config, "modules_to_save", None):
        config.modules_to_save = [
            name for name in config.modules_to_save if any(name in key for key in tensors)
        ]
    config.task_type = None
    config.inference_mode = True
    before = set(map(id, target.parameters()))
    wrapper = peft.get_peft_model(target, config)  # It changes the modules in place.
    saved = {_SAVED_PREFIX + key: tensor for key, tensor in tensors.items()}
    report = peft.set_peft_model_state_dict(wrapper, saved)
    if unused := report.unexpected_keys:
        raise _refusal(folder, f"holds {unused[0]}, for which its configuration names no module")
    added = {id(p) for name, p in probed.named_parameters() if "pooler" not in name} - before
    unfilled = (name for name, p in wrapper.named_parameters() if id(p) in added)
    if missing := sorted(set(unfilled) & set(report.missing_keys)):
        raise _refusal(folder, f"lacks {missing[0].removeprefix(_SAVED_PREFIX)}")


def _as_trained(model: Any, keys: list[str]) -> Any:
    """Return the model as the adapter's keys see it: with the name of a head's body, or without."""
    prefix = model.base_model_prefix
    had_head = any(key.startswith(f"{prefix}.") for key in keys)
    if had_head:
        return model if hasattr(model, prefix) else _Headless(model)
    return model.base_model


def _tensors(folder: Path) -> dict[str, Tensor]:
    if not (files := adapter_weights(folder)):
        raise InputError(
            f"model: {folder} has an adapter_config.json and no adapter_model.safetensors; save "
            "the adapter again, or remove that file if it is merged into the weights"
        )
    is_pickled = files[0].suffix == ".bin"
    tensors = torch.load(files[0], "cpu", weights_only=True) if is_pickled else load_file(files[0])
    return {key.removeprefix(_SAVED_PREFIX): tensor for key, tensor in tensors.items()}


def _refusal(folder: Path, cause: str) -> InputError:
    return InputError(f"model: the adapter in {folder} {cause}; {_FIX}")
