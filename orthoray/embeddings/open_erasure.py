"""Changing a layer in the forward passes that a user makes, whose inputs orthoray has not made."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from jaxtyping import Bool
from torch import Tensor, nn

from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.states import PieceStates
from orthoray.embeddings.taps import Change

_CACHE_ARGUMENTS = "cache", "past_key_values", "cache_params", "state"
"""The names under which architectures, and releases of transformers, take what they have read."""


@contextmanager
def changing_words(model: LanguageModel, change: Change) -> Iterator[None]:
    """Change the layer's states at every position but each text's first and its special tokens.

    The mask token and the unknown piece stand for words, and are changed. Padding on either side
    and generation with a cache are followed.
    """
    call = _CurrentCall(model)

    def changed(states: PieceStates) -> PieceStates:
        return change(states).where(call.erasable(states)[..., None], states)

    with ExitStack() as hooks:
        for module in (model.network, model.body):
            hooks.enter_context(module.register_forward_pre_hook(call.note, with_kwargs=True))
        hooks.enter_context(model.changing(changed))
        yield


class _CurrentCall:
    """The arguments of the forward pass that is under way."""

    def __init__(self, model: LanguageModel) -> None:
        tokenizer = model.tokenizer
        words = {tokenizer.mask_token_id, tokenizer.unk_token_id}
        words -= {tokenizer.bos_token_id, tokenizer.eos_token_id}  # GPT-2 has one token for all.
        # A character, such as "!", may serve to pad, and is text elsewhere.
        self._special = [
            piece
            for piece in set(tokenizer.all_special_ids) - words
            if len(tokenizer.convert_ids_to_tokens(piece)) > 1
        ]
        self._network = model.network
        self._ids: Tensor | None = None
        self._mask: Any = None
        self._is_continuation = False

    def note(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        ids = args[0] if args else kwargs.get("input_ids")
        if ids is not None or module is self._network:  # A wrapper may give its body embeddings.
            self._ids = ids
        self._mask = kwargs.get("attention_mask")
        caches = [kwargs[name] for name in _CACHE_ARGUMENTS if kwargs.get(name) is not None]
        is_one_piece = self._ids is not None and self._ids.shape[-1] == 1
        self._is_continuation = any(_has_read_text(cache, is_one_piece) for cache in caches)

    def erasable(self, states: PieceStates) -> Bool[Tensor, "batch piece"]:
        rows, length = states.shape[:2]
        erasable = torch.ones(rows, length, dtype=torch.bool, device=states.device)
        mask = self._mask
        if isinstance(mask, Tensor) and mask.ndim == 2 and mask.shape[1] >= length:
            is_later = mask.bool() & (mask.long().cumsum(1) > 1)
            if mask.shape[1] > length or not self._is_continuation:
                erasable &= is_later[:, -length:].to(states.device)
        elif not self._is_continuation:
            erasable[:, 0] = False
        if self._ids is not None and self._ids.shape == erasable.shape:
            special = torch.tensor(self._special, dtype=self._ids.dtype, device=states.device)
            erasable &= ~torch.isin(self._ids.to(states.device), special)
        return erasable


def _has_read_text(cache: Any, is_one_piece: bool) -> bool:
    try:
        return bool(cache.get_seq_length() > 0)
    except (AttributeError, ValueError):
        return is_one_piece  # A recurrent model keeps no length, and goes on piece by piece.
