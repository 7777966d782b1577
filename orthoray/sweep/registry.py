"""What the driver tells Tune's actors: a layer's object references, and what each trains next.

In a trial's config or in `tune.with_parameters`, a layer would be pinned for the driver's life.
This module imports nothing heavy, since the registry's actor has to import it.
"""

import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class _Values:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def publish(self, key: Hashable, value: Any) -> None:
        self._values[key] = value

    def look_up(self, key: Hashable) -> Any:
        return self._values[key]


@contextmanager
def actor_on_this_node(kind: type, *arguments: Any, name: str | None = None) -> Iterator[Any]:
    """Yield an actor that takes no CPU, on the driver's node, which outlives the workers'."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor_class: Any = ray.remote(kind).options(name=name, num_cpus=0, scheduling_strategy=here)
    actor = actor_class.remote(*arguments)
    try:
        yield actor
    finally:
        ray.kill(actor)


@contextmanager
def registry() -> Iterator[str]:
    """Yield a new registry's name."""
    name = f"orthoray-{uuid.uuid4().hex}"
    with actor_on_this_node(_Values, name=name):
        yield name


def publish(name: str, key: Hashable, value: Any) -> None:
    ray.get(ray.get_actor(name).publish.remote(key, value))


def look_up(name: str, key: Hashable) -> Any:
    return ray.get(ray.get_actor(name).look_up.remote(key))
