"""A point in a network at which states can be read, or replaced, while it runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

Change = Callable[[Tensor], Tensor]


class Tap(NamedTuple):
    """The states that a module takes, or those that it gives."""

    module: nn.Module
    is_input: bool = False

    def hook(self, change: Change) -> RemovableHandle:
        """Pass the states through `change` on each call, until the handle is removed."""

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        def after(_: nn.Module, __: Any, output: Any) -> Any:
            if isinstance(output, Tensor):
                return change(output)
            if isinstance(output, tuple | list):
                states = change(output[0])
                return output if states is output[0] else type(output)([states, *output[1:]])
            output.last_hidden_state = change(output.last_hidden_state)
            return output

        if self.is_input:
            return self.module.register_forward_pre_hook(before, with_kwargs=True)
        return self.module.register_forward_hook(after)


def leading_tensor(value: Any) -> Tensor | None:
    """Return a module's output if it is a tensor, or the tensor that it starts with."""
    if isinstance(value, tuple | list) and value:
        value = value[0]
    return value if isinstance(value, Tensor) else None
