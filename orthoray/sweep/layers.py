"""The object-store cache: a window of layers, each loaded once and released when done."""

import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import ray

from orthoray.datasets.dataset import Dataset
from orthoray.embeddings.cache import DamagedCacheError
from orthoray.embeddings.source import Vectors
from orthoray.plan.costs import CostEstimate
from orthoray.plan.state import LayerWork
from orthoray.probes.settings import Settings
from orthoray.support.progress import say
from orthoray.sweep.pool import Pool
from orthoray.sweep.reading import LayerReader
from orthoray.sweep.worker import axes_task


def needs_axes(settings: Settings) -> bool:
    return settings.solver == "fast" and settings.kind != "scaling"


@dataclass(frozen=True, eq=False)
class Layer:
    """References into the object store, which frees the data when the last one is dropped."""

    corpus: Any
    vectors: Any
    axes: Any
    """None on GPUs, where each worker finds them for itself."""
    unseen: dict[Dataset, tuple[Any, Any]]
    """The corpus and the vectors of each treebank that its probes go to."""

    def arguments(self, *trials: Settings) -> tuple[Any, ...]:
        """Return what `worker.trial_data` takes.

        The principal axes go only to trials that use them.
        """
        wanted = any(map(needs_axes, trials))
        return self.vectors.hex(), self.corpus, self.vectors, self.axes if wanted else None, wanted


class LayerWindow:
    def __init__(
        self, costs: CostEstimate, pool: Pool, reader: LayerReader, fill_cache: Callable[[], None]
    ) -> None:
        self._reader, self._fill_cache = reader, fill_cache
        self._pool, self._work = pool, deque(costs.work)
        self._corpus = lru_cache(maxsize=1)(lambda data: ray.put(data.corpus()))
        self._ahead: Layer | None = None
        self._alive: weakref.WeakSet[Layer] = weakref.WeakSet()
        here = ray.get_runtime_context().get_node_id()
        [store] = (
            n["Resources"]["object_store_memory"] for n in ray.nodes() if n["NodeID"] == here
        )
        # A cluster has more workers than one layer has trials: use what its head's store can hold.
        fitting = max(1, int(0.7 * store / costs.layer_bytes))
        self.size = costs.window(costs.workers) if pool.own_ray else fitting

    @property
    def all_loaded(self) -> bool:
        """Whether no layer still waits for another's room."""
        return not self._work

    def take(self) -> Layer:
        """Return the next layer of the plan's work, once the window has room for it."""
        if self._ahead is None:
            pool = self._pool
            pool.collect_until(lambda: len(self._alive) < self.size and pool.has_room())
        layer, self._ahead = self._ahead or self._load(self._work.popleft()), None
        return layer

    def look_ahead(self) -> None:
        """Load the next layer if there is room now, so that it is ready when this one ends."""
        if self._ahead is None and self._work and len(self._alive) < self.size:
            self._ahead = self._load(self._work.popleft())

    def _load(self, work: LayerWork) -> Layer:
        corpus = vectors = axes = None
        if work.needs_own_vectors:
            corpus, vectors = (
                self._corpus(work.data),
                self._put(work, partial(self._reader.read, work)),
            )
        trials = [*work.trials, *work.adapted, *(search.candidates[0] for search in work.searches)]
        if any(needs_axes(trial.settings) for trial in trials) and not self._pool.on_gpus():
            axes = self._pool.start_task(axes_task, vectors)
        unseen = {
            target: (
                ray.put(target.targets.corpus.only(splits)),
                self._put(work, partial(target.read, work.layer, splits)),
            )
            for target, splits in work.unseen.items()
        }
        self._alive.add(layer := Layer(corpus, vectors, axes, unseen))
        return layer

    def _put(self, work: LayerWork, read: Callable[[], dict[str, Vectors]]) -> Any:
        for _ in range(sum(map(len, work.reads.values()))):  # Each split may turn out damaged.
            try:
                return ray.put(read())
            except DamagedCacheError as error:
                say(f"{error}, which are extracted again.")
                self._fill_cache()
        return ray.put(read())
