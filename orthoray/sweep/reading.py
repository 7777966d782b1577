"""Reading a layer's vectors. It needs no Ray, so the first can be read while Ray starts."""

from contextlib import suppress

from orthoray.embeddings.cache import DamagedCacheError
from orthoray.embeddings.source import Vectors
from orthoray.plan.costs import CostEstimate
from orthoray.plan.state import LayerWork


class LayerReader:
    def __init__(self, costs: CostEstimate) -> None:
        self._costs = costs
        self._first: dict[str, Vectors] | None = None

    def read_first(self) -> None:
        """Read the first layer ahead, unless vectors have to be extracted before it."""
        work = self._costs.work[0]
        if work.needs_own_vectors and not self._costs.shards:
            with suppress(DamagedCacheError):  # It comes again once there are workers to mend it.
                self._first = work.data.read(work.layer)

    def read(self, work: LayerWork) -> dict[str, Vectors]:
        if self._first is None or work is not self._costs.work[0]:
            return work.data.read(work.layer)
        vectors, self._first = self._first, None
        return vectors
