"""What a worker does with a model: it tries it, or runs it on shards."""

import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import ray
import torch

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.extraction import Extractor, compact
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.options import ModelOptions, Reading
from orthoray.embeddings.placement import Placement
from orthoray.embeddings.source import Vectors
from orthoray.embeddings.traits import Traits
from orthoray.plan.stacking import even_parts
from orthoray.sweep.file_server import copy_files
from orthoray.sweep.worker import Setup, resident_model


@dataclass(frozen=True)
class ModelFiles:
    """A model for any node: read in place on the driver's, and copied from `server` elsewhere."""

    key: str
    options: ModelOptions
    folders: Folders
    node: str
    server: Any = None

    def extractor(self, devices: list[torch.device]) -> Extractor:
        return resident_model((self.key, *devices), lambda: self._load(devices))

    def _load(self, devices: list[torch.device]) -> Extractor:
        placement = Placement.on(devices)
        if ray.get_runtime_context().get_node_id() == self.node:
            return Extractor(self.folders, devices[0], self.options, placement)
        with tempfile.TemporaryDirectory(prefix="orthoray-model-") as folder:
            copy_files(self.server, Path(folder))
            return Extractor(Path(folder), devices[0], self.options, placement)


def warm_up_task(setup: Setup, model: ModelFiles | None) -> None:
    """Import the libraries, and load the model if one is given.

    Nobody asks for the result: an error comes again in the task that needs what failed.
    """
    devices = setup.devices()
    if model is not None:
        model.extractor(devices)


def traits_task(setup: Setup, model: ModelFiles) -> Traits:
    return model.extractor(setup.devices()).examine()


def extract_task(
    setup: Setup, model: ModelFiles, shards: list[list[Pieces]], readings: list[Reading]
) -> list[dict[Reading, Vectors]]:
    """Return the vectors of each shard, as the cache stores them."""
    devices = setup.devices()
    extractor = model.extractor(devices)
    results = []
    # On a CPU each shard has its own batches, so that no bit depends on its company.
    for together in even_parts(shards, 1 if devices[0].type == "cpu" else len(shards)):
        vectors = extractor.read(list(chain.from_iterable(together)), readings)
        words = [sum(len(sentence.words) for sentence in shard) for shard in together]
        by_shard: list[dict[Reading, Vectors]] = [{} for _ in together]
        for reading in readings:
            for found, part in zip(by_shard, vectors.pop(reading).split(words), strict=True):
                found[reading] = compact(part).cpu().numpy()
        results += by_shard
    return results
