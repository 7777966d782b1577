"""Filling the cache: workers run the model on shards, and the driver writes."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import ray

from orthoray.embeddings.cache import Shard
from orthoray.embeddings.housekeeping import extraction_lock
from orthoray.embeddings.model import CachedModel
from orthoray.plan.costs import CostEstimate
from orthoray.plan.stacking import even_parts
from orthoray.support.errors import InputError, RunError
from orthoray.support.progress import bar
from orthoray.sweep.file_server import file_server
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of
from orthoray.sweep.worker import ModelFiles, extract_task, traits_task

_GPU_SHARDS, _GPU_SHARD_LAYERS = 8, 32
"""A GPU takes so many shards at once, for large batches, or fewer if they have many layers."""


def fill_cache(costs: CostEstimate, pool: Pool, recorder: Recorder) -> None:
    """Extract the shards that the cache lacks by now."""
    for model in dict.fromkeys(shard.entry.model for shard in costs.missing_shards()):
        model.checkpoint.fetch_weights()
        pool.check_fits(model)
        with extraction_lock(model):
            # Another run may have done some of the work while this one waited.
            if shards := costs.missing_shards(model):
                of = f" with {model.label}" if len(costs.models) > 1 else ""
                _extract(model, shards, pool, recorder, of)
    pool.release_gpus()  # The weights stay on the cards until here.


def inspect_on_a_worker(model: CachedModel, costs: CostEstimate, own_ray: bool) -> CachedModel:
    """Do as `model.inspect` does, for a model that is too large for the driver."""
    outcomes: list[Any] = []
    pool = Pool(costs.execution, own_ray, costs.gpu, when_idle=lambda: None)
    with closing(pool), _published(model, own_ray) as files:
        pool.check_fits(model)
        pool.submit(outcomes.append, traits_task, files, whole_gpus=model.gpus)
        pool.drain()
    return model.with_traits(_unless_failed(outcomes.pop(), model))


def first_model(costs: CostEstimate) -> ModelFiles | None:
    """Return the model that a local Ray will extract with first, if with any."""
    return _files_of(costs.shards[0].entry.model) if costs.shards else None


def _extract(
    model: CachedModel, shards: list[Shard], pool: Pool, recorder: Recorder, of: str
) -> None:
    progress = bar(f"Extracting shards{of}", len(shards), sum(shard.flops for shard in shards))
    with _published(model, pool.own_ray) as files, progress as advance:
        for group in _groups(shards, pool.on_gpus()):
            pool.collect_until(pool.has_room)
            pieces = [shard.entry.shard_pieces(shard.number) for shard in group]
            store = partial(_store, group, recorder, advance)
            pool.submit(store, extract_task, files, pieces, group[0].layers, whole_gpus=model.gpus)
        pool.drain()


def _groups(shards: list[Shard], on_gpus: bool) -> Iterator[list[Shard]]:
    """Yield runs of shards from one split that lack the same layers, a task's worth each."""
    for (_, layers), alike in groupby(shards, lambda shard: (shard.entry, shard.layers)):
        most = min(_GPU_SHARDS, _GPU_SHARD_LAYERS // len(layers)) if on_gpus else 1
        yield from even_parts(list(alike), max(1, most))


def _store(
    shards: list[Shard], recorder: Recorder, advance: Callable[[float], None], outcome: Any
) -> None:
    results = _unless_failed(outcome, shards[0].entry.model)
    for shard, layers in zip(shards, results, strict=True):
        for layer, vectors in layers.items():
            recorder.retry_on_full_disk(shard.entry.write, layer, shard.number, vectors)
        advance(shard.flops)


def _unless_failed(outcome: Any, model: CachedModel) -> Any:
    """Return a call's result, or raise what it failed with as an error that users can read."""
    if not isinstance(outcome, Exception):
        return outcome
    if isinstance(refusal := getattr(outcome, "cause", None), InputError):
        raise refusal from None
    cause = failure_of(outcome).cause
    fix = f"; {model.memory_advice}use more memory or `gpus`" if "OutOfMemory" in cause else ""
    raise RunError(f"extraction with {model.label} failed: {cause}{fix}")


@contextmanager
def _published(model: CachedModel, own_ray: bool) -> Iterator[ModelFiles]:
    """Yield the model's files in a form that any node can load, with no hub, token or mount."""
    if own_ray:
        yield _files_of(model)
        return
    with file_server(model.checkpoint.files()) as server:
        yield _files_of(model, server)


def _files_of(model: CachedModel, server: Any = None) -> ModelFiles:
    node = ray.get_runtime_context().get_node_id()
    return ModelFiles(model.key, model.options, model.checkpoint.folders, node, server)
