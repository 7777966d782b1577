"""Trying a job's new models on a sentence before it is planned.

Only loaded weights show some of what a plan rests on, such as the width of each layer. What is
found is cached, so a model is tried once.
"""

from collections.abc import Callable
from contextlib import suppress

from orthoray.embeddings.source import VectorSource
from orthoray.plan.execution import Execution
from orthoray.plan.inputs import naming
from orthoray.plan.job_data import JobData
from orthoray.plan.model_checks import check_local_memory
from orthoray.support.errors import InputError
from orthoray.sweep.cluster.connection import ray_is_running


def try_models(data: JobData, execution: Execution) -> JobData:
    """Download and try each new model: in this process if it fits, and otherwise on a worker."""

    def tried(name: str, source: VectorSource) -> VectorSource:
        if not source.fits_here:
            return _tried_on_a_worker(source, execution) if data.lacks_vectors(name) else source
        try:
            source.download()
        except InputError:
            # Cached vectors are of use without the weights. If they do not do, pricing says why.
            return source
        return source.tried()

    return _with_tried(data, tried)


def _tried_on_a_worker(source: VectorSource, execution: Execution) -> VectorSource:
    if not ray_is_running():
        check_local_memory(source, execution)
    from orthoray.sweep.extraction import try_on_a_worker

    return try_on_a_worker(source, execution)


def try_models_at_hand(data: JobData) -> JobData:
    """Try each new model whose weights are on this machine and fit in its memory."""

    def tried(name: str, source: VectorSource) -> VectorSource:
        if data.lacks_vectors(name) and source.fits_here and not source.bytes_to_download():
            with suppress(OSError):  # A dry run works with a cache that cannot be written.
                return source.tried()
        return source

    return _with_tried(data, tried)


def _with_tried(data: JobData, tried: Callable[[str, VectorSource], VectorSource]) -> JobData:
    sources = {}
    for name, source in data.inputs.sources.items():
        if not source.is_ready:
            with naming(data.file, "models", name):
                sources[name] = tried(name, source)
    return data.with_sources(sources)
