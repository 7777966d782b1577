"""What the rest of a plan needs: disk and memory."""

import math
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil
from joblib import cpu_count

from orthoray.embeddings.cache import SHARD_WORDS, Shard
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import SplitVectors, VectorSource
from orthoray.plan.execution import Execution
from orthoray.plan.inputs import naming
from orthoray.plan.stacking import stacked_bytes
from orthoray.plan.state import JobState, LayerWork
from orthoray.probes.recipe import columns, recipe_for
from orthoray.support.errors import InputError
from orthoray.support.files import cache_root, size_text

_PROCESS = 400e6
"""Python with torch, before any data."""
_RAY = 500e6
_LARGE_MODEL = 4e9
"""Bytes. For a smaller one, finding out whether there is a GPU is not worth importing torch."""
_STACK_WORKERS, _PAPER_WORKERS = 3, 8
"""On one GPU. While a worker is busy on the host, the others' work keeps the device going."""


@dataclass(frozen=True)
class GpuMemory:
    """What a worker holds on a GPU, in bytes."""

    resident: float
    trial: float
    most_workers: int

    def workers(self, gpu_bytes: float) -> int:
        """Return how many share a GPU of this size."""
        if (fitting := int(0.9 * gpu_bytes // (self.resident + self.trial))) < 1:
            raise InputError(
                f"a trial needs {size_text(self.resident + self.trial)} of GPU memory, and a GPU "
                f"has {size_text(gpu_bytes)}; use --device cpu, larger GPUs or a smaller treebank"
            )
        return min(fitting, self.most_workers)

    def stack_room(self, gpu_bytes: float) -> float:
        """Return what is left to each of them for a stack."""
        return 0.9 * gpu_bytes / self.workers(gpu_bytes) - self.resident


class CostEstimate:
    """What remains of a job, and the disk and memory that it takes."""

    def __init__(self, state: JobState, execution: Execution) -> None:
        self.state, self.execution, self.work = state, execution, state.remaining()
        self.trials = [trial for work in self.work for trial in state.to_train(work)]
        self.shards = self.missing_shards()
        self.models = list(dict.fromkeys(shard.entry.model for shard in self.shards))
        """The models that have vectors to extract."""
        self._datasets = state.plan.datasets
        self._width = max(dataset.source.shape.width for dataset in self._datasets)
        gold = (sum(dataset.targets.bytes for dataset in work.reads) for work in self.work)
        self._gold_bytes = max(gold, default=0)

    def missing_shards(self, source: VectorSource | None = None) -> list[Shard]:
        """Return what the cache lacks by now, of one source or of all."""
        layers: dict[SplitVectors, set[int]] = defaultdict(set)
        for work in self.work:
            for dataset, splits in work.reads.items():
                for split in splits if source in (None, dataset.source) else ():
                    layers[dataset.vectors[split]].add(work.layer)
        return [shard for own, wanted in layers.items() for shard in own.to_extract(sorted(wanted))]

    def extracts_with(self, checkpoint: Checkpoint) -> bool:
        """Return whether this model, or its random twin, has vectors to extract."""
        return any(model.checkpoint is checkpoint for model in self.models)

    @cached_property
    def downloads(self) -> dict[Checkpoint, int]:
        """The bytes of the weights that extraction needs and this machine lacks."""
        plan, sizes = self.state.plan, {}
        for name, model in plan.inputs.sources.items():
            if isinstance(model, CachedModel) and self.extracts_with(model.checkpoint):
                with naming(plan.file, "models", name):
                    sizes[model.checkpoint] = model.checkpoint.bytes_to_fetch()
        return {checkpoint: size for checkpoint, size in sizes.items() if size}

    @cached_property
    def _extracts_on_gpus(self) -> bool:
        if self.execution.device != "auto" or all(m.bytes < _LARGE_MODEL for m in self.models):
            return self.execution.device == "cuda"
        import torch

        return torch.cuda.is_available()

    def _host_bytes(self, model: CachedModel, workers: int) -> float:
        """Return this machine's memory that a model's weights take while it extracts."""
        if self.execution.cluster is not None:
            return 0
        if self._extracts_on_gpus:  # Only a random twin is built on the host first.
            return model.bytes * (model.options.weights == "random")
        return model.bytes * (1 if model.is_shared else workers)

    @property
    def cache_bytes(self) -> float:
        return sum(shard.bytes for shard in self.shards)

    @property
    def output_bytes(self) -> float:
        settings = (t.settings for t in self.trials if t.settings.kind != "scaling")
        weights = sum(
            self._width * columns(s, self._width) * recipe_for(s).rotations for s in settings
        )
        scored = sum(len(t.settings.objectives) * t.data.words("dev", "test") for t in self.trials)
        return 4 * weights + 7 * scored + 50e3 * len(self.trials)

    @cached_property
    def layer_bytes(self) -> float:
        """One layer in the object store: its vectors, and train's along the principal axes."""
        return max(map(_layer_bytes, self.work), default=0)

    @property
    def trial_bytes(self) -> float:
        """What a trial allocates beyond the data: weights, moments, a batch and scoring."""
        longest = max(int(n.max()) for d in self._datasets for n in d.targets.lengths.values())
        return 4 * (10 * self._width**2 + 40_000 * self._width + 30 * max(longest**2, 2**20))

    @cached_property
    def gpu(self) -> GpuMemory:
        kinds = {trial.settings for trial in self.trials}
        trial = max([self.trial_bytes, *(stacked_bytes(s, self._width) for s in kinds)])
        # Beside a CUDA context and the data: a small layer's predecessor, and its bfloat16 copy.
        spare = min(1.5 * self.layer_bytes, 4e9)
        resident = 600e6 + self.layer_bytes + 3 * self._gold_bytes + spare
        unstacked = any(settings.solver == "paper" for settings in kinds)
        return GpuMemory(resident, trial, _PAPER_WORKERS if unstacked else _STACK_WORKERS)

    @property
    def _shard_bytes(self) -> float:
        return 2 * SHARD_WORDS * self._width * max((len(s.layers) for s in self.shards), default=0)

    def window(self, workers: int) -> int:
        """Return how many layers are alive at once: one being finished, and work for the others."""
        per_layer = max(1, len(self.trials) / max(1, len(self.work)))
        return min(len(self.work), 1 + max(1, math.ceil((workers - 1) / per_layer)))

    def store_bytes(self, workers: int) -> int:
        held = self.window(workers) * self.layer_bytes + self._gold_bytes
        results = (2 * workers + 2) * max(self._shard_bytes, 4 * self._width**2)
        return int(max(held, results) / 0.75 + 100e6)  # Ray spills from 80%.

    def memory_bytes(self, workers: int) -> float:
        weights = max((self._host_bytes(model, workers) for model in self.models), default=0)
        worker = _PROCESS + max(self.trial_bytes, 4 * self._shard_bytes)
        driver = _PROCESS + self._gold_bytes + self.layer_bytes / 2
        return _RAY + driver + self.store_bytes(workers) + weights + workers * worker

    @cached_property
    def workers(self) -> int:
        """Return the number of workers: as asked, or as many as the cores and the memory allow."""
        if self.execution.workers is not None:
            return self.execution.workers
        most = min(cpu_count() // self.execution.threads, max(len(self.trials), len(self.shards)))
        free = psutil.virtual_memory().available
        return next((n for n in range(most, 1, -1) if self.memory_bytes(n) <= free), 1)

    def check(self) -> None:
        """Raise InputError if this machine has too little disk or memory."""
        needed: dict[int, float] = defaultdict(float)
        fewer = "ask for fewer layers"
        for path, size, fix in (
            *(
                (model.folder, size, "make room for its weights, or move HF_HOME")
                for model, size in self.downloads.items()
            ),
            (
                cache_root(),
                self.cache_bytes,
                f"{fewer}, `orthoray cache prune`, or move ORTHORAY_CACHE",
            ),
            (self.state.folder.path, self.output_bytes, f"{fewer}, or pick another --out"),
        ):
            nearest = next(p for p in (path, *Path(path).absolute().parents) if p.exists())
            needed[disk := os.stat(nearest).st_dev] += size
            if needed[disk] > (free := shutil.disk_usage(nearest).free):
                raise InputError(
                    f"{path}: the job needs {size_text(needed[disk])} of disk, and "
                    f"{size_text(free)} is free; {fix}"
                )
        largest = max(self.models, key=lambda model: model.bytes, default=None)
        weights = self._host_bytes(largest, 1) if largest else 0
        memory = _PROCESS + 1.5 * self.layer_bytes
        if self.execution.cluster is None:
            memory = self.memory_bytes(self.workers)
        if self.work and memory > (free := psutil.virtual_memory().available):
            fix = "use fewer --workers, a smaller treebank or a larger machine"
            if largest and weights > memory / 4:
                fix = f"{largest.label} takes {size_text(weights)}: {largest.memory_advice}{fix}"
            raise InputError(
                f"the job needs {size_text(memory)} of memory here, and {size_text(free)} is "
                f"free; {fix}"
            )


def _layer_bytes(work: LayerWork) -> float:
    reads = [(dataset, split) for dataset, splits in work.reads.items() for split in splits]
    size = 2 if all(dataset.vectors[split].is_half(work.layer) for dataset, split in reads) else 4
    words = sum(dataset.words(split) for dataset, split in reads)
    words += work.data.words("train") * work.needs_own_vectors
    return size * work.data.source.shape.width_of(work.layer) * words
