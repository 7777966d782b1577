"""Filling the cache: workers run the model on shards, and the driver writes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import ray

from orthoray.embeddings.leases import extraction_lock
from orthoray.embeddings.passes import ForwardPass, forward_passes, reading_of
from orthoray.embeddings.source import ExtractingSource, VectorSource
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.stacking import even_parts
from orthoray.support.errors import InputError, RunError
from orthoray.support.progress import bar
from orthoray.sweep.cluster.connection import connect
from orthoray.sweep.extraction_tasks import ModelFiles, extract_task, traits_task
from orthoray.sweep.file_server import file_server
from orthoray.sweep.pool import Pool
from orthoray.sweep.recorder import Recorder, failure_of

_GPU_SHARDS = 8
_GPU_SHARD_LAYERS = 32
"""A GPU takes so many shards at once, for large batches, or fewer if they have many layers."""


def fill_cache(costs: CostEstimate, pool: Pool, recorder: Recorder) -> None:
    """Extract the shards that the cache lacks by now, with one network after another."""
    networks: dict[str, dict[ExtractingSource, None]] = defaultdict(dict)
    for shard in costs.missing_shards():
        networks[shard.model.network_key][shard.model] = None
    for models in networks.values():
        model = max(models, key=lambda model: model.gpus)
        _check_ready(list(models))
        pool.check_fits(model)
        # The run that holds the lock may need the very cards that were just tried.
        with extraction_lock(models, before_waiting=pool.release_gpus):
            # Another run may have done some of the work while this one waited.
            shards = [shard for shard in costs.missing_shards() if shard.model in models]
            if shards:
                title = "Extracting shards" + (f" with {model.label}" if len(networks) > 1 else "")
                _extract(model, forward_passes(shards), pool, recorder, title)
    pool.release_gpus()  # The weights stay on the cards until here.


def _check_ready(models: list[ExtractingSource]) -> None:
    """Raise unless the network's weights are here, and it was tried before the job was planned."""
    models[0].download()
    for model in models:
        if not model.is_ready:
            raise RunError(
                f"the weights of {model.label} could not be had when the job was planned, so it "
                "was not tried; they are here now, so run the job again"
            )


def try_on_a_worker(source: VectorSource, execution: Execution) -> VectorSource:
    """Do as `source.tried` does, for a model that is too large for the driver."""
    model = source.runnable().with_stored_traits()
    if model.is_ready:
        return model
    model.download()
    outcomes: list[Any] = []
    with (
        connect(execution) as is_local,
        closing(Pool(execution, is_local)) as pool,
        _published(model, is_local) as files,
    ):
        pool.check_fits(model)
        _submit(pool, model, outcomes.append, traits_task, files, name=f"try {model.label}")
        pool.drain()
    return model.with_traits(_unless_failed(outcomes.pop(), model))


def _submit(
    pool: Pool, model: ExtractingSource, handle: Callable[[Any], None], *call: Any, name: str
) -> None:
    """Submit a task and its arguments, with the GPUs and the memory that the model takes."""
    copied_bytes = 0 if model.is_shared else model.bytes
    pool.submit(handle, *call, name=name, whole_gpus=model.gpus, weight_bytes=copied_bytes)


def first_model(costs: CostEstimate) -> ModelFiles | None:
    """Return the model that a local Ray will extract with first, if with any."""
    return _files_of(costs.shards[0].model) if costs.shards else None


def _extract(
    model: ExtractingSource, passes: list[ForwardPass], pool: Pool, recorder: Recorder, title: str
) -> None:
    progress = bar(title, len(passes), sum(forward.flops for forward in passes))
    with _published(model, pool.is_local) as files, progress as advance:
        groups = list(_groups(passes, pool.on_gpus()))
        for number, group in enumerate(groups, 1):
            pool.collect_until(pool.has_room)
            pieces = [forward.shards[0].pieces() for forward in group]
            store = partial(_store, group, recorder, advance)
            name = f"extract with {model.label}: part {number} of {len(groups)}"
            _submit(pool, model, store, extract_task, files, pieces, group[0].readings, name=name)
        pool.drain()


def _groups(passes: list[ForwardPass], on_gpus: bool) -> Iterator[list[ForwardPass]]:
    """Yield runs of passes over one split that read the same things, a task's worth each."""
    runs = groupby(passes, lambda forward: (forward.shards[0].input_key, forward.readings))
    for (_, readings), alike in runs:
        most = min(_GPU_SHARDS, _GPU_SHARD_LAYERS // len(readings)) if on_gpus else 1
        yield from even_parts(list(alike), max(1, most))


def _store(
    passes: list[ForwardPass], recorder: Recorder, advance: Callable[[float], None], outcome: Any
) -> None:
    results = _unless_failed(outcome, passes[0].shards[0].model)
    for forward, vectors in zip(passes, results, strict=True):
        for shard in forward.shards:
            for layer in shard.layers:
                recorder.retry_on_full_disk(shard.store, layer, vectors[reading_of(shard, layer)])
        advance(forward.flops)


def _unless_failed(outcome: Any, model: ExtractingSource) -> Any:
    """Return a call's result, or raise what it failed with as an error that users can read."""
    if not isinstance(outcome, Exception):
        return outcome
    if isinstance(refusal := getattr(outcome, "cause", None), InputError):
        raise refusal from None
    cause = failure_of(outcome).cause
    fix = f"; {model.memory_advice}use more memory or `gpus`" if "OutOfMemory" in cause else ""
    raise RunError(f"extraction with {model.label} failed: {cause}{fix}")


@contextmanager
def _published(model: ExtractingSource, is_local: bool) -> Iterator[ModelFiles]:
    """Yield the model's files in a form that any node can load, with no hub, token or mount."""
    if is_local:
        yield _files_of(model)
        return
    with file_server(model.checkpoint.files()) as server:
        yield _files_of(model, server)


def _files_of(model: ExtractingSource, server: Any = None) -> ModelFiles:
    node = ray.get_runtime_context().get_node_id()
    options = model.options.of_network()
    return ModelFiles(model.network_key, options, model.checkpoint.folders, node, server)
