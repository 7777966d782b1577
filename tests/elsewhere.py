"""A device that is not the CPU, and yet holds values, to run a GPU's code paths without one.

Its tensors pass for `meta` ones. As on CUDA, they refuse NumPy and refuse to meet a CPU tensor.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, aten = torch.device("meta"), torch.ops.aten


class _Tensor(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
        )
        wrapper.held = values
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("used outside `elsewhere`")

    def tolist(self):
        return self.held.tolist()


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if torch.is_inference_mode_enabled() and operation.overloadpacket is aten.to:
            with self:  # Only there does it come undivided.
                return operation.decompose(*args, **kwargs)
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        there = any(isinstance(t, _Tensor) for t in tensors)
        if there and operation is not aten.copy_.default:
            indexes = operation is aten.index.Tensor and isinstance(args[0], _Tensor)
            mixed = any(not isinstance(t, _Tensor) and t.ndim for t in tensors)
            assert indexes or not mixed, f"{operation} has tensors on two devices"
        if kwargs.get("device") is not None:
            there, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        held, options = tree_map_only(_Tensor, lambda t: t.held, (args, kwargs))
        result = operation(*held, **options)
        if operation._schema.is_mutable:
            return args[0]
        return tree_map_only(torch.Tensor, _Tensor, result) if there else result


class _Constants(TorchFunctionMode):
    """torch would drop the values of a constant that is made on `meta`."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        return function(*args, **kwargs)


@contextmanager
def elsewhere():
    with _Operations(), _Constants():
        yield DEVICE
