"""A call that the driver has a worker make, and what becomes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from orthoray.sweep.faults import Gpu

Resources = dict[str, float]
"""What a worker asks of a node, under Ray's names: CPU, GPU and memory."""
Handler = Callable[[Any], None]
"""Takes a call's result, or the exception that it ended with."""


@dataclass(eq=False)
class Call:
    name: str
    """What the call does, as Ray's dashboard shows it."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    handler: Handler
    trials: tuple[str, ...] = ()
    """The names of the trials that it trains."""
    lost_on: list[Gpu] = field(default_factory=list)
    """The GPUs on which the attempts so far have lost their workers."""


def as_options(resources: Resources) -> dict[str, float]:
    """Return the resources as the options of a task or an actor."""
    option_names = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    return {option_names[name]: amount for name, amount in resources.items()}


def outcome_of(reference: "ray.ObjectRef[Any]") -> Any:
    """Return a finished call's result, or its exception without the frames that hold its data."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        return error.with_traceback(None)
