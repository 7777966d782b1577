"""Forward passes. One pass fills the shards of every site and pooling that read the same text."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from orthoray.embeddings.options import Reading
from orthoray.embeddings.source import Shard


class ForwardPass(NamedTuple):
    shards: list[Shard]

    @property
    def readings(self) -> list[Reading]:
        wanted = (reading_of(shard, layer) for shard in self.shards for layer in shard.layers)
        return sorted(set(wanted))

    @property
    def flops(self) -> float:
        return max(shard.flops for shard in self.shards)

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


def reading_of(shard: Shard, layer: int) -> Reading:
    options = shard.model.options
    return Reading(options.site, options.pooling, layer)


def forward_passes(shards: Iterable[Shard]) -> list[ForwardPass]:
    """Return the passes that give these shards, split by split."""
    splits: dict[Hashable, dict[int, list[Shard]]] = defaultdict(lambda: defaultdict(list))
    for shard in shards:
        splits[shard.input_key][shard.number].append(shard)
    return [ForwardPass(split[number]) for split in splits.values() for number in sorted(split)]
