"""torch, imported when it is first used.

Planning reads the readouts' declarations, which share their files with their equations. It must
not wait seconds for torch, so those files take the name `torch` from here.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]


class _DeferredTorch:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools such as `inspect` probe every global for these.
            raise AttributeError(name)
        return getattr(import_module("torch"), name)


if TYPE_CHECKING:
    import torch
else:
    torch = _DeferredTorch()
