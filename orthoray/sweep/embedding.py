"""Filling the cache: workers run the model on a shard each, and the driver writes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import ray

from orthoray.embeddings.cache import CachedModel
from orthoray.embeddings.housekeeping import extraction_lock
from orthoray.errors import InputError, RunError
from orthoray.progress import bar
from orthoray.sweep.needs import Needs, Shard
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.worker import ModelFiles, extract_task

_CHUNK_BYTES = 2**27


def fill_cache(needs: Needs, pool: Pool, recorder: Recorder) -> None:
    for model in dict.fromkeys(shard.entry.model for shard in needs.shards):
        with extraction_lock(model):
            # Another run may have done some of the work while this one waited.
            if shards := [shard for shard in needs.missing_shards() if shard.entry.model is model]:
                _extract(_publish(model, pool.own_ray), shards, pool, recorder)


def _extract(model: ModelFiles, shards: list[Shard], pool: Pool, recorder: Recorder) -> None:
    with bar("Extracting shards", len(shards), sum(shard.flops for shard in shards)) as advance:
        for shard in shards:
            pool.collect_until(pool.has_room)
            pieces = shard.entry.shard_pieces(shard.number)
            task = pool.start(extract_task, model, pieces, shard.layers, whole_gpu=True)
            pool.watch(task, partial(_store, shard, recorder, advance))
        pool.drain()


def _store(shard: Shard, recorder: Recorder, advance: Callable[[float], None], task: Any) -> None:
    try:
        layers = ray.get(task)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), InputError):
            raise cause from None
        raise RunError(f"extraction failed: {failure_of(error).cause}") from None
    for layer, vectors in layers.items():
        recorder.patiently(partial(shard.entry.write, layer, shard.number, vectors))
    advance(shard.flops)


def _publish(model: CachedModel, own_ray: bool) -> ModelFiles:
    """Other nodes get the files through the object store: they need no hub, token or mount."""
    chunks: dict[str, list[Any]] = {}
    for path in [] if own_ray else model.source.files():
        with path.open("rb") as file:
            parts = iter(partial(file.read, _CHUNK_BYTES), b"")
            chunks[path.name] = [ray.put(np.frombuffer(part, np.uint8)) for part in parts]
    node = ray.get_runtime_context().get_node_id()
    return ModelFiles(model.key, model.random_weights, model.source.folder, node, chunks)
