"""Refusing states that are infinite, undefined, or cut off at the end of float16's range."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from orthoray.support.errors import InputError

_FLOAT16_EDGE = 64_000
"""float16 ends at 65,504. T5 and BART clamp what overflows to 1,000 below that, and go on."""


@contextmanager
def refusing_overflow(
    network: Any, blocks: Iterable[nn.Module], mask: Tensor
) -> Iterator[Callable[[Tensor], None]]:
    """Yield a function that notes states, and raise InputError at the end if any was out of range.

    In float16, every block's output is noted too, since a later layer norm hides a clamp.
    """
    is_float16 = network.dtype == torch.float16
    peaks = []

    def note(states: Tensor) -> None:
        sizes = states.abs().amax(-1).to(mask.device)
        peaks.append((sizes.where(mask.bool(), 0) if sizes.shape == mask.shape else sizes).max())

    def note_output(_: nn.Module, __: Any, output: Any) -> None:
        note(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks:
        for block in blocks if is_float16 else ():
            hooks.enter_context(block.register_forward_hook(note_output))
        yield note
    limit = _FLOAT16_EDGE if is_float16 else torch.inf
    if all(bool(peak < limit) for peak in peaks):
        return
    if is_float16:
        raise InputError(
            f"dtype: the states of {type(network).__name__} overflow float16, which ends at "
            "65,504; use `bfloat16`, which takes as little memory, or `float32`"
        )
    raise InputError(
        f"model: {type(network).__name__} gives NaN or infinity, as one does whose training has "
        "diverged; name another checkpoint"
    )
