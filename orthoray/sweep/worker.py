"""What runs inside a Ray worker: its threads and device, what it keeps, and the task bodies."""

import os
import tempfile
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import ray
import torch
from threadpoolctl import threadpool_limits

from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.cache import Vectors
from orthoray.embeddings.extraction import Extractor, compact
from orthoray.evaluation.parsing import separate_uas
from orthoray.probes.axes import Prepared, prepare
from orthoray.probes.data import Split
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.sweep.inputs import Corpus
from orthoray.sweep.trial import Failed, Finished, TrialData, run_trial

T = TypeVar("T")
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    threads: int
    require_cuda: bool

    def apply(self) -> torch.device:
        _limit_threads(self.threads)
        granted = [str(gpu) for gpu in ray.get_gpu_ids()]
        if granted and torch.cuda.is_available():
            # Right whether Ray has narrowed the visible devices or left them all visible.
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
            index = visible.index(granted[0]) if granted[0] in visible else int(granted[0])
            return torch.device("cuda", index)
        if self.require_cuda:
            raise RuntimeError("torch finds no CUDA on this worker; install a CUDA build of it")
        return torch.device("cpu")


@cache
def _limit_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    threadpool_limits(threads, "blas")


_resident: dict[Hashable, Any] = {}


def resident(key: Hashable, make: Callable[[], T]) -> T:
    """Keep one large thing between tasks, a model or a layer, and drop it when another comes."""
    if key not in _resident:
        _resident.clear()
        torch.cuda.empty_cache()
        _resident[key] = make()
    kept: T = _resident[key]
    return kept


def _tensor(array: Any, device: torch.device) -> torch.Tensor:
    with warnings.catch_warnings():  # The store's arrays are read-only, and nothing writes to them.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).to(device)


def trial_data(
    device: torch.device, key: str, corpus: Corpus, vectors: Arrays, prepared: Arrays | None
) -> TrialData:
    def build() -> TrialData:
        splits = {
            name: Split(
                _tensor(vectors[name], device),
                split.lengths.copy(),
                {objective: _tensor(gold, device) for objective, gold in split.gold.items()},
                punctuation=split.punctuation.copy(),
            )
            for name, split in corpus.splits.items()
        }
        return TrialData(splits, None, corpus.controls, corpus.examples)

    if device.type == "cpu":  # Views cost nothing to make, and kept ones would pin the store.
        _resident.clear()
        kept = {"data": build()}
    else:
        kept = resident((key, device), lambda: {"data": build()})
    if prepared is not None and kept["data"].prepared is None:
        tensors = {name: _tensor(array, device) for name, array in prepared.items()}
        kept["data"] = replace(kept["data"], prepared=Prepared(**tensors))
    return kept["data"]


def prepare_task(setup: Setup, vectors: Arrays) -> Arrays:
    device = setup.apply()
    _resident.clear()
    prepared = prepare(_tensor(vectors["train"], device), _tensor(vectors["dev"], device))
    return {name: tensor.cpu().numpy() for name, tensor in prepared._asdict().items()}


def trial_task(setup: Setup, settings: Settings, *layer: Any) -> Finished | Failed:
    [outcome] = run_trial(settings, trial_data(setup.apply(), *layer))
    assert isinstance(outcome, Finished | Failed)
    return outcome


def pair_task(setup: Setup, depth: Probe, distance: Probe, *layer: Any) -> dict[str, float]:
    device = setup.apply()
    splits = trial_data(device, *layer).splits
    probes = depth.to(device), distance.to(device)
    scores = {name: separate_uas(*probes, splits[name]) for name in ("dev", "test")}
    return {name: uas for name, uas in scores.items() if uas is not None}


@dataclass(frozen=True)
class ModelFiles:
    """A model for any node: read in place on the driver's, and from the object store elsewhere."""

    key: str
    random_weights: bool
    folder: Path
    node: str
    chunks: dict[str, list[Any]]

    def load(self, device: torch.device) -> Extractor:
        if ray.get_runtime_context().get_node_id() == self.node:
            return Extractor(self.folder, device, self.random_weights)
        with tempfile.TemporaryDirectory(prefix="orthoray-model-") as folder:
            for name, chunks in self.chunks.items():
                with Path(folder, name).open("wb") as file:
                    for chunk in chunks:
                        file.write(ray.get(chunk))
            return Extractor(Path(folder), device, self.random_weights)


def extract_task(
    setup: Setup, model: ModelFiles, sentences: list[Pieces], layers: list[int]
) -> dict[int, Vectors]:
    device = setup.apply()
    vectors = resident((model.key, device), lambda: model.load(device)).word_vectors(
        sentences, layers
    )
    return {layer: compact(vectors.pop(layer)).numpy() for layer in layers}


def gpu_memory_task(setup: Setup) -> int | None:
    device = setup.apply()
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None
