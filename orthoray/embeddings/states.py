"""A loaded model's hidden states, layer by layer, and what is found out by trying it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad

from orthoray.embeddings.library import quietly
from orthoray.embeddings.loading import text_config
from orthoray.embeddings.overflow import refusing_overflow
from orthoray.support.errors import InputError, first_line

Ids = Int[Tensor, "batch piece"]
States = dict[int, Float[Tensor, "batch piece width"]]
_SHORT, _PADDED = 10, 17
_ROUNDING = 1e-5
"""A relative change of a state that single precision alone does not explain."""
_HALF_ROUNDING = 1e-3
"""The same for the half precision that vectors are cached in."""


class Traits(NamedTuple):
    widths: list[int]
    sees_padding: bool
    sees_other_sentences: bool
    corrected: bool
    """Whether padded batches and `hidden_states`, taken at their word, would give other vectors."""
    weights_digest: str = ""


class _StopForwardError(Exception):
    """Ends a forward pass below the layers that nobody asked for."""


class HiddenStates:
    """Layer 0 is the embeddings, and layer k what the model's k-th block gives.

    A model that has no such state for each piece is refused with InputError. It is tried with input
    on `device`. States come on their input's device, wherever the blocks are.
    """

    def __init__(self, network: nn.Module, device: torch.device | str = "cpu") -> None:
        self.network = network
        self.blocks: nn.ModuleList | None = None
        self._layers = range(text_config(network).num_hidden_layers + 1)
        try:
            with torch.inference_mode(), quietly():
                self.traits = self._inspect(torch.arange(5, 5 + _SHORT)[None].to(device))
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Each architecture fails in a way of its own.
            raise self._refusal(f"does not run on a plain sentence ({first_line(error)})") from None

    @quietly()
    def __call__(self, ids: Ids, mask: Tensor, layers: Sequence[int]) -> States:
        with refusing_overflow(self.network, self.blocks or (), mask) as check:
            if self.blocks is not None:
                states = self._tapped(self.blocks, ids, mask, layers)
            else:
                states = dict(enumerate(self._reported(ids, mask)))
            for layer in layers:
                check(states[layer])
        return {layer: states[layer].to(ids.device) for layer in layers}

    def _reported(self, ids: Ids, mask: Tensor) -> list[Tensor]:
        output = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return list(output.hidden_states)

    def _tapped(
        self, blocks: nn.ModuleList, ids: Ids, mask: Tensor, layers: Sequence[int]
    ) -> States:
        """Read layer k as the input of block k, and stop at the highest one.

        Cutting blocks off instead would put a final layer norm on the wrong layer.
        """
        states: States = {}

        def tap(layer: int, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            states[layer] = args[0] if args else kwargs["hidden_states"]
            if layer == max(layers):
                raise _StopForwardError

        with ExitStack() as hooks, suppress(_StopForwardError):
            for layer in set(layers) - {len(blocks)}:
                hook = partial(tap, layer)
                hooks.enter_context(blocks[layer].register_forward_pre_hook(hook, with_kwargs=True))
            output = self.network(input_ids=ids, attention_mask=mask)
            states[len(blocks)] = output.last_hidden_state
        return states

    def _refusal(self, cause: str) -> InputError:
        name = type(self.network).__name__
        return InputError(f"model: {name} {cause}; probe a text model that has a state per piece")

    def _inspect(self, ids: Ids) -> Traits:
        reported = self._reported(ids, torch.ones_like(ids))
        whole = all(isinstance(s, Tensor) and s.shape[:-1] == ids.shape for s in reported)
        if not whole or len(reported) != len(self._layers):
            raise self._refusal("pools its positions, or has not one hidden state a layer")
        self.blocks, shifted = self._find_blocks(ids, reported)
        by_content, by_length, by_company = self._changes(ids)
        rounding = max(_HALF_ROUNDING, 10 * torch.finfo(reported[0].dtype).eps)
        return Traits(
            widths=[states.shape[-1] for states in reported],
            sees_padding=by_content > _ROUNDING or by_length > rounding,
            sees_other_sentences=by_company > rounding,
            corrected=shifted or max(by_content, by_length, by_company) > rounding,
        )

    def _find_blocks(self, ids: Ids, reported: list[Tensor]) -> tuple[nn.ModuleList | None, bool]:
        """Return the list of blocks whose inputs are seen to be the reported states, if any is.

        Also whether those were shifted: Mamba reports each block's output, and no embeddings.
        """
        # On a GPU, some models' sums have no fixed order, so that two passes differ a little.
        jitter = _change(reported, self._reported(ids, torch.ones_like(ids)))

        def agree(first: list[Tensor], second: list[Tensor]) -> bool:
            alike = [states.shape for states in first] == [states.shape for states in second]
            return alike and _change(first, second) <= 4 * jitter

        for module in self.network.modules():
            if isinstance(module, nn.ModuleList) and len(module) == len(reported) - 1:
                with suppress(KeyError, TypeError):
                    tapped = self._tapped(module, ids, torch.ones_like(ids), self._layers)
                    found = [tapped[layer] for layer in self._layers]
                    if agree(found, reported):
                        return module, False
                    shifted = [*reported[:-2], reported[-1]]
                    if len(module) > 1 and agree(found[1:], shifted):
                        return module, True
        return None, False

    def _changes(self, ids: Ids) -> tuple[float, float, float]:
        """Return how far a sentence's states move with what pads it, how much, and its company."""

        def states(ids: Ids, mask: Tensor) -> list[Tensor]:
            return [s[0, :_SHORT].float() for s in self(ids, mask, self._layers).values()]

        room, mask = (0, _PADDED - _SHORT), torch.ones_like(ids)
        padded = [states(pad(ids, room, value=filler), pad(mask, room)) for filler in (0, 7)]
        alone, in_company = states(ids, mask), states(torch.cat([ids, ids + 3]), mask.repeat(2, 1))
        return _change(*padded), _change(alone, padded[0]), _change(alone, in_company)


def _change(first: list[Tensor], second: list[Tensor]) -> float:
    """Return the largest relative difference between two passes' states of a layer."""
    pairs = ((a.float(), b.to(a.device).float()) for a, b in zip(first, second, strict=True))
    return max(float(((a - b).norm() / a.norm()).nan_to_num()) for a, b in pairs)
