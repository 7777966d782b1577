"""Lending object references to Tune's actors.

In a trial's config or in `tune.with_parameters`, a layer would be pinned for the driver's life.
This module imports nothing heavy, since the actor has to import it.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


class _Shelf:
    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items

    def item(self, number: int) -> Any:
        return self._items[number]


@contextmanager
def lend(items: Sequence[Any]) -> Iterator[str]:
    """Yield the name to `borrow` by. The actor is on the driver's node, which outlives workers."""
    name = f"orthoray-{uuid.uuid4().hex}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    shelf: Any = ray.remote(_Shelf).options(name=name, num_cpus=0, scheduling_strategy=here)
    actor = shelf.remote(items)
    try:
        yield name
    finally:
        ray.kill(actor)


def borrow(name: str, number: int) -> Any:
    return ray.get(ray.get_actor(name).item.remote(number))
