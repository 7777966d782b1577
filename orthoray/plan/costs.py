"""The disk and the memory that the rest of a plan needs, and how many workers fit."""

import math
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orthoray.embeddings.cache import SHARD_WORDS
from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.passes import forward_passes
from orthoray.embeddings.source import ExtractingSource, Shard, SplitVectors
from orthoray.plan.execution import Execution, LocalSize
from orthoray.plan.inputs import naming
from orthoray.plan.stacking import stacked_bytes
from orthoray.plan.state import JobState, LayerWork
from orthoray.probes.recipe import columns, recipe_for
from orthoray.support.allocation import free_memory, may_use_gpus, usable_cpus
from orthoray.support.errors import InputError
from orthoray.support.files import cache_root, size_text

_PROCESS_BYTES = 400e6
"""What Python takes with torch, before any data."""
_RAY_BYTES = 500e6
_LARGE_MODEL_BYTES = 4e9
"""For a smaller model, finding out whether there is a GPU is not worth importing torch."""
_STACK_WORKERS = 3
_PAPER_WORKERS = 8
"""So many share a GPU. While one is busy on the host, the others' work keeps the card going."""
MOST_WAITING_TRIALS = 16
"""So many of a search's trials can wait at a rung in the memory of one worker on a CPU."""
_USUAL_WAITING_TRIALS = 4
_WAITING_BYTES_A_WORD = 450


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
        self.state = state
        self.execution = execution
        self.work = state.remaining()
        self.trials = [trial for work in self.work for trial in state.to_train(work)]
        self.shards = self.missing_shards()
        self.passes = forward_passes(self.shards)
        self.models = list(dict.fromkeys(shard.model for shard in self.shards))
        """The models that have vectors to extract."""
        self._datasets = state.plan.datasets
        self._width = max(dataset.source.shape.width for dataset in self._datasets)
        gold = (sum(dataset.targets.bytes for dataset in work.reads) for work in self.work)
        self._gold_bytes = max(gold, default=0)

    def missing_shards(self) -> list[Shard]:
        """Return what the cache lacks by now."""
        layers: dict[SplitVectors, set[int]] = defaultdict(set)
        for work in self.work:
            for dataset, splits in work.reads.items():
                for split in splits:
                    layers[dataset.vectors[split]].add(work.layer)
        return [
            shard
            for vectors, wanted in layers.items()
            for shard in vectors.to_extract(sorted(wanted))
        ]

    @cached_property
    def downloads(self) -> dict[Checkpoint, int]:
        """The bytes of the weights that extraction needs and this machine lacks."""
        plan = self.state.plan
        sizes = {}
        names = {dataset.source: dataset.model for dataset in plan.datasets}
        for model in {model.checkpoint: model for model in self.models}.values():
            with naming(plan.file, "models", names[model]):
                sizes[model.checkpoint] = model.bytes_to_download()
        return {checkpoint: size for checkpoint, size in sizes.items() if size}

    @cached_property
    def _extracts_on_gpus(self) -> bool:
        are_small = all(model.bytes < _LARGE_MODEL_BYTES for model in self.models)
        if self.execution.device != "auto" or are_small:
            return self.execution.device == "cuda"
        import torch

        return may_use_gpus() and torch.cuda.is_available()

    def _host_bytes(self, model: ExtractingSource, workers: int) -> float:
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
        weights = sum(
            self._width * columns(settings, self._width) * recipe_for(settings).rotations
            for settings in (trial.settings for trial in self.trials)
            if settings.map != "scaling"
        )
        scored = sum(
            len(trial.settings.objectives) * trial.data.words("dev", "test")
            for trial in self.trials
        )
        return 4 * weights + 7 * scored + 50e3 * len(self.trials)

    @cached_property
    def layer_bytes(self) -> float:
        """The size of one layer in the store: its vectors, and the training split's once more.

        That second copy is turned to the principal axes.
        """
        return max(map(_layer_bytes, self.work), default=0)

    @property
    def trial_bytes(self) -> float:
        """What a trial allocates beyond the data: weights, moments, a batch and scoring."""
        longest = max(
            int(lengths.max())
            for dataset in self._datasets
            for lengths in dataset.targets.lengths.values()
        )
        return 4 * (10 * self._width**2 + 40_000 * self._width + 30 * max(longest**2, 2**20))

    @cached_property
    def gpu(self) -> GpuMemory:
        kinds = {trial.settings for trial in self.trials}
        trial = max([self.trial_bytes, *(stacked_bytes(s, self._width) for s in kinds)])
        # A worker also holds a small layer's predecessor, and a copy of the layer in bfloat16.
        spare = min(1.5 * self.layer_bytes, 4e9)
        resident = 600e6 + self.layer_bytes + 3 * self._gold_bytes + spare
        unstacked = any(settings.solver == "paper" for settings in kinds)
        return GpuMemory(resident, trial, _PAPER_WORKERS if unstacked else _STACK_WORKERS)

    @cached_property
    def _shard_bytes(self) -> float:
        """The size of what one forward pass over a shard gives."""
        readings = max((len(forward.readings) for forward in self.passes), default=0)
        return 2 * SHARD_WORDS * self._width * readings

    def window(self, workers: int) -> int:
        """Return how many layers are alive at once.

        One is being finished, and the others have a trial for every other worker.
        """
        per_layer = max(1, len(self.trials) / max(1, len(self.work)))
        return min(len(self.work), 1 + max(1, math.ceil((workers - 1) / per_layer)))

    def store_bytes(self, workers: int) -> int:
        held = self.window(workers) * self.layer_bytes + self._gold_bytes
        results = (2 * workers + 2) * max(self._shard_bytes, 4 * self._width**2)
        return int(max(held, results) / 0.75 + 100e6)  # Ray spills from 80%.

    @cached_property
    def _working_bytes(self) -> float:
        """The memory of one worker, without a model's weights and without the object store."""
        working = _PROCESS_BYTES + max(self.trial_bytes, 4 * self._shard_bytes)
        # A search runs in Tune's actors, while the process that ran the tasks stays alive.
        return working + _PROCESS_BYTES * any(work.searches for work in self.work)

    def _waiting_bytes(self, most_trials: int) -> float:
        """Return the memory of a search's trials that wait at a rung, if so many can."""
        sizes = [0.0]
        for search in (search for work in self.work for search in work.searches):
            trial = search.candidates[0]
            gold = (
                _WAITING_BYTES_A_WORD * trial.data.words("train") * len(trial.settings.objectives)
            )
            weights = 40 * self._width * columns(trial.settings, self._width)
            sizes.append(min(most_trials, len(search.candidates)) * (gold + weights))
        return max(sizes)

    @property
    def worker_bytes(self) -> float:
        """The memory that a worker asks of a cluster's node."""
        return self._working_bytes + self._waiting_bytes(_USUAL_WAITING_TRIALS)

    def memory_bytes(self, workers: int) -> float:
        """Return the memory of all processes of a run on a local Ray."""
        weights = max((self._host_bytes(model, workers) for model in self.models), default=0)
        waiting = self._waiting_bytes(workers * MOST_WAITING_TRIALS)
        driver = _PROCESS_BYTES + self._gold_bytes + self.layer_bytes / 2
        shared = _RAY_BYTES + driver + self.store_bytes(workers)
        return shared + max(weights, waiting) + workers * self._working_bytes

    @cached_property
    def workers(self) -> int:
        """The number of workers: as asked, or as many as the allotted cores and memory allow."""
        if self.execution.workers is not None:
            return self.execution.workers
        useful = max(len(self.trials), len(self.passes))
        most = min(usable_cpus() // self.execution.threads, useful)
        free = free_memory().bytes
        return next((count for count in range(most, 1, -1) if self.memory_bytes(count) <= free), 1)

    @property
    def local_size(self) -> LocalSize:
        return LocalSize(self.workers, self.store_bytes(self.workers))

    def check(self) -> None:
        """Raise InputError if there is too little disk or memory here."""
        self._check_disks()
        if self.work:
            self._check_memory()

    def _check_disks(self) -> None:
        fewer = "ask for fewer layers"
        needs: list[tuple[Path, float, str]] = [
            (model.folder, size, "make room for its weights, or move HF_HOME")
            for model, size in self.downloads.items()
        ]
        prune = f"{fewer}, `orthoray cache prune`, or move ORTHORAY_CACHE"
        needs.append((cache_root(), self.cache_bytes, prune))
        needs.append((self.state.folder.path, self.output_bytes, f"{fewer}, or pick another --out"))
        needed: dict[int, float] = defaultdict(float)
        for path, size, fix in needs:
            nearest = next(up for up in (path, *Path(path).absolute().parents) if up.exists())
            disk = os.stat(nearest).st_dev
            needed[disk] += size
            if needed[disk] > (free := shutil.disk_usage(nearest).free):
                raise InputError(
                    f"{path}: the job needs {size_text(needed[disk])} of disk, and "
                    f"{size_text(free)} is free; {fix}"
                )

    def _check_memory(self) -> None:
        if self.execution.cluster is None:
            needed = self.memory_bytes(self.workers)
        else:
            needed = _PROCESS_BYTES + 1.5 * self.layer_bytes
        free = free_memory()
        if needed <= free.bytes:
            return
        fix = "use a smaller treebank or more memory"
        if self.execution.cluster is None and self.workers > 1:
            fix = "use fewer --workers, a smaller treebank or more memory"
        largest = max(self.models, key=lambda model: model.bytes, default=None)
        if largest and (weights := self._host_bytes(largest, 1)) > needed / 4:
            fix = f"{largest.label} takes {size_text(weights)}: {largest.memory_advice}{fix}"
        raise InputError(
            f"the job needs {size_text(needed)} of memory here, and {size_text(free.bytes)} is "
            f"free {free.where}; {fix}"
        )


def _layer_bytes(work: LayerWork) -> float:
    reads = [(dataset, split) for dataset, splits in work.reads.items() for split in splits]
    size = 2 if all(dataset.vectors[split].is_half(work.layer) for dataset, split in reads) else 4
    words = sum(dataset.words(split) for dataset, split in reads)
    words += work.data.words("train") * work.needs_own_vectors
    return size * work.data.source.shape.width_of(work.layer) * words
