"""Where a model's weights go: to the CPU, straight onto one GPU, or spread over several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from orthoray.embeddings.source import WEIGHTS_SHARE


class Placement(NamedTuple):
    """transformers' arguments of these names. It moves each tensor as it reads it from the file."""

    device_map: str | dict[str, Any] | None = None
    max_memory: dict[int | str, int] | None = None

    @classmethod
    def on(cls, devices: Sequence[torch.device]) -> "Placement":
        if len(devices) == 1:
            return cls() if devices[0].type == "cpu" else cls({"": devices[0]})
        sizes = {gpu.index: torch.cuda.get_device_properties(gpu).total_memory for gpu in devices}
        return cls("balanced", {index: int(WEIGHTS_SHARE * size) for index, size in sizes.items()})

    def move(self, model: Any) -> None:
        """Move a model that was built on the CPU, as a random twin is."""
        if self.device_map is None:
            return
        import accelerate

        device_map = self.device_map
        if isinstance(device_map, str):
            whole = {"no_split_module_classes": list(model._no_split_modules or ())}
            memory = accelerate.utils.get_balanced_memory(model, self.max_memory, **whole)
            device_map = accelerate.infer_auto_device_map(model, memory, **whole)
        accelerate.dispatch_model(model, device_map, skip_keys=model._skip_keys_device_placement)
