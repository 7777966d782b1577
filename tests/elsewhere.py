"""A device that is not the CPU, and yet holds values, to run a GPU's code paths without one.

Its tensors pass for `meta` ones. As on CUDA, they refuse NumPy and refuse to meet a CPU tensor.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

DEVICE, aten = torch.device("meta"), torch.ops.aten


def is_composite(operation):
    """In inference mode these come undivided, and `to` or `reshape` as views that may copy."""
    return operation.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)


def _each(change, value):
    """Change the tensors in an operation's argument or result. pytree is several times slower."""
    if isinstance(value, list | tuple):
        return type(value)([_each(change, item) for item in value])
    return change(value) if isinstance(value, torch.Tensor) else value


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
        kwargs = kwargs or {}
        if operation.is_view and is_composite(operation):
            with self:
                return operation.decompose(*args, **kwargs)
        tensors = []

        def unwrapped(tensor):
            tensors.append(tensor)
            return tensor.held if isinstance(tensor, _Tensor) else tensor

        held, options = _each(unwrapped, args), {k: _each(unwrapped, v) for k, v in kwargs.items()}
        there = any(isinstance(t, _Tensor) for t in tensors)
        if there and operation is not aten.copy_.default:
            indexes = operation is aten.index.Tensor and isinstance(args[0], _Tensor)
            mixed = any(not isinstance(t, _Tensor) and t.ndim for t in tensors)
            assert indexes or not mixed, f"{operation} has tensors on two devices"
        if kwargs.get("device") is not None:
            there, options["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        result = operation(*held, **options)
        if operation._schema.is_mutable:
            return args[0] if operation._schema.returns else None
        # A view is an inference tensor just if its base is one.
        with torch.inference_mode(args[0].is_inference()) if operation.is_view else nullcontext():
            return _each(_Tensor, result) if there else result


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
