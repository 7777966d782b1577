"""Counting what a GPU would be asked to do, without one: kernels, bytes and operations.

A kernel is modelled as a fixed cost plus its roofline time, at a share of the card's peak rates.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from orthoray.plan.cards import H100
from orthoray.probes.rows import PackedRows
from orthoray.probes.solvers.parameters import ReadoutParameters, Trained
from orthoray.probes.solvers.stack import StackedProbes
from tests.elsewhere import is_composite

PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "baddbmm_": 1}
"""Each one's left factor, among its arguments."""
GATHERS = {"index", "index_select", "gather"}
"""These read of their first argument only as much as they return."""
OVERWRITES = {"copy_", "zero_", "fill_"}
SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_full", "new_ones"}
FREE = {"_unsafe_view", "empty", "empty_like", "new_empty", "lift_fresh", "_local_scalar_dense"}


@dataclass
class Count:
    kernels: float = 0
    bytes: float = 0
    flops: float = 0
    seconds: float = 0
    """Modelled, on an H100."""
    names: set = field(default_factory=set)

    def add(self, other, times=1):
        for key in ("kernels", "bytes", "flops", "seconds"):
            setattr(self, key, getattr(self, key) + times * getattr(other, key))
        return self


def tensors_in(*things):
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, torch.Tensor)]


def stored_bytes(tensor):
    """An axis that is broadcast is read once."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return tensor.element_size() * torch.Size(sizes).numel()


def work_of(name, args, kwargs, result):
    """The bytes that an operation reads and writes, its FLOPs, and an H100's rate for those."""
    read, written = tensors_in(args, kwargs), tensors_in(result)
    if name == "_fused_adam_":
        written = tensors_in(args[0], args[2], args[3])
    elif name in GATHERS:
        read = [*written, *read[1:]]
    elif name in OVERWRITES | SHAPE_ONLY:
        read = read[1:]
    moved = sum(map(stored_bytes, read + written))
    if name not in PRODUCTS:
        return moved, 0, H100.single_flops
    left = args[PRODUCTS[name]]
    rate = H100.single_flops
    if left.dtype == torch.bfloat16:
        rate = H100.half_flops
    elif torch.backends.cuda.matmul.fp32_precision == "tf32":
        rate = H100.half_flops / 2
    return moved, 2 * result.numel() * left.shape[-1], rate


class Counter(TorchDispatchMode):
    """Counts the operations that touch `meta` tensors. Views launch nothing."""

    def __init__(self):
        super().__init__()
        self.count = Count()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if is_composite(operation):
            with self:
                return operation.decompose(*args, **kwargs)
        result, name = operation(*args, **kwargs), operation.overloadpacket.__name__
        tensors = tensors_in(args, kwargs, result)
        if operation.is_view or not any(tensor.is_meta for tensor in tensors):
            return result
        crosses = not all(tensor.is_meta or not tensor.ndim for tensor in tensors)
        self.count.names.add(f"{name} with the host" if crosses else name)
        if name not in FREE:
            moved, flops, rate = work_of(name, args, kwargs, result)
            seconds = H100.kernel_seconds + max(moved / H100.bytes_a_second, flops / rate)
            self.count.add(Count(1, moved, flops, seconds))
        return result


def moved(thing, device):
    if isinstance(thing, torch.Tensor):
        return thing.to(device)
    if isinstance(thing, dict):
        return {key: moved(value, device) for key, value in thing.items()}
    if isinstance(thing, list):
        return [moved(item, device) for item in thing]
    if isinstance(thing, StackedProbes | PackedRows | Trained | ReadoutParameters):
        thing.__dict__.update(moved(thing.__dict__, device))
    return thing


@contextmanager
def as_on_an_h100():
    """Have stacks that are made now use bfloat16, and blocks have a GPU's size."""
    from orthoray.probes import blocks

    with (
        patch("orthoray.probes.solvers.stack.has_quick_bfloat16", lambda _: True),
        patch.dict(blocks._MOST_WORDS, cpu=blocks._MOST_WORDS["cuda"]),
        patch.dict(blocks._MOST_PADDING, cpu=blocks._MOST_PADDING["cuda"]),
    ):
        yield


def count_step(stack):
    """Move a stack to `meta`, and count one of its steps."""
    moved(stack, "meta")
    with Counter() as counter:
        stack.step()
    return counter.count
