"""A window of layers in Ray's object store. Each is loaded once, and released when it is done."""

import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import ray
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from orthoray.datasets.dataset import Dataset
from orthoray.embeddings.cache import DamagedCacheError
from orthoray.embeddings.source import Vectors
from orthoray.plan.costs import CostEstimate
from orthoray.plan.state import LayerWork
from orthoray.probes.settings import Settings
from orthoray.support.progress import say
from orthoray.sweep.pool import Pool
from orthoray.sweep.worker import axes_task

_SHARE_OF_THE_STORE = 0.7
"""Ray starts to spill objects to disk at 80%."""


def needs_axes(settings: Settings) -> bool:
    return settings.solver == "fast" and settings.map != "scaling"


class UnseenLayer(NamedTuple):
    """References to the gold targets and the vectors of a treebank that probes have not seen."""

    corpus: Any
    vectors: Any


@dataclass(frozen=True, eq=False)
class Layer:
    """References into the object store, which frees the data when the last one is dropped."""

    corpus: Any
    vectors: Any
    axes: Any
    """The principal axes. On GPUs this is None, since each worker finds them for itself."""
    unseen: dict[Dataset, UnseenLayer]

    def arguments(self, *trials: Settings) -> tuple[Any, ...]:
        """Return what `worker.trial_data` takes. The axes go only to trials that use them."""
        wants_axes = any(map(needs_axes, trials))
        axes = self.axes if wants_axes else None
        return self.vectors.hex(), self.corpus, self.vectors, axes, wants_axes


class LayerWindow:
    """Hands out the layers of a plan's work in order, with at most `size` of them alive at once."""

    def __init__(self, costs: CostEstimate, pool: Pool, fill_cache: Callable[[], None]) -> None:
        self._pool = pool
        self._fill_cache = fill_cache
        self._work = deque(costs.work)
        self._corpus = lru_cache(maxsize=1)(lambda data: ray.put(data.corpus()))
        self._ahead: Layer | None = None
        self._alive: weakref.WeakSet[Layer] = weakref.WeakSet()
        if pool.is_local:
            self.size = costs.window(costs.workers)
        else:  # A cluster may have more workers than one layer has trials.
            self.size = max(1, int(_SHARE_OF_THE_STORE * _store_bytes_here() / costs.layer_bytes))

    def take(self) -> Layer:
        """Return the next layer of the plan's work, once the window has room for it."""
        if self._ahead is None:
            self._pool.collect_until(lambda: len(self._alive) < self.size and self._pool.has_room())
        layer = self._ahead or self._load(self._work.popleft())
        self._ahead = None
        return layer

    def look_ahead(self) -> None:
        """Load the next layer if there is room now, so that it is ready when this one ends."""
        if self._ahead is None and self._work and len(self._alive) < self.size:
            self._ahead = self._load(self._work.popleft())

    def _load(self, work: LayerWork) -> Layer:
        corpus = None
        vectors = None
        axes = None
        if work.needs_own_vectors:
            corpus = self._corpus(work.data)
            vectors = self._put(work, partial(work.data.read, work.layer))
        trials = [*work.trials, *work.adapted, *(search.candidates[0] for search in work.searches)]
        if any(needs_axes(trial.settings) for trial in trials) and not self._pool.on_gpus():
            name = f"find the principal axes of layer {work.layer}"
            axes = self._pool.start_task(axes_task, vectors, name=name)
        unseen = {
            target: UnseenLayer(
                ray.put(target.targets.corpus.only(splits)),
                self._put(work, partial(target.read, work.layer, splits)),
            )
            for target, splits in work.unseen.items()
        }
        layer = Layer(corpus, vectors, axes, unseen)
        self._alive.add(layer)
        return layer

    def _put(self, work: LayerWork, read: Callable[[], dict[str, Vectors]]) -> Any:
        """Put vectors into the store. Each split may turn out damaged, and is extracted again."""
        splits = sum(map(len, work.reads.values()))
        retrying = Retrying(
            retry=retry_if_exception_type(DamagedCacheError),
            stop=stop_after_attempt(splits + 1),
            before_sleep=self._mend_cache,
            reraise=True,
        )
        return ray.put(retrying(read))

    def _mend_cache(self, attempt: RetryCallState) -> None:
        assert attempt.outcome is not None
        say(f"{attempt.outcome.exception()}, which are extracted again.")
        self._fill_cache()


def _store_bytes_here() -> float:
    """Return the size of the object store on the driver's node."""
    here = ray.get_runtime_context().get_node_id()
    [node] = (node for node in ray.nodes() if node["NodeID"] == here)
    return float(node["Resources"]["object_store_memory"])
