"""What runs inside a Ray worker: its threads and device, what it keeps, and the probes' tasks."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from typing import Any, TypeVar

import numpy as np
import ray
import torch
from threadpoolctl import threadpool_limits

from orthoray.datasets.corpus import Corpus
from orthoray.embeddings.source import Vectors
from orthoray.evaluation.parsing import separate_uas
from orthoray.output.sentence_files import BySplit
from orthoray.plan.stacking import even_parts
from orthoray.plan.trials import UNSEEN
from orthoray.probes.data import shared_tensor
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes, principal_axes
from orthoray.readouts.registry import PackedReadout, pack_plugins, receive_plugins
from orthoray.support.devices import why_unusable
from orthoray.sweep.stacks import (
    Evaluated,
    Failed,
    Finished,
    Running,
    TrialData,
    evaluate,
    run_side_by_side,
)

T = TypeVar("T")
Arrays = dict[str, Vectors]


@dataclass(frozen=True)
class Setup:
    threads: int
    require_cuda: bool
    readouts: dict[str, PackedReadout] = field(
        default_factory=pack_plugins, compare=False, repr=False
    )
    """The driver's plugins. A worker never runs their files, which its machine may not have."""

    def devices(self) -> list[torch.device]:
        """Prepare the worker, and return its GPUs, or the CPU if it has none to use."""
        receive_plugins(self.readouts)
        _limit_threads(self.threads)
        gpus, obstacle = granted_gpus()
        if self.require_cuda and not gpus:
            raise RuntimeError(obstacle or "Ray granted this worker no GPU")
        return gpus or [torch.device("cpu")]

    def apply(self) -> torch.device:
        return self.devices()[0]


def granted_gpus() -> tuple[list[torch.device], str | None]:
    """Return the GPUs that Ray has granted to this worker, or none and why they are unusable."""
    return _tried(tuple(map(str, ray.get_gpu_ids())))


@cache
def _tried(granted: tuple[str, ...]) -> tuple[list[torch.device], str | None]:
    # Right whether Ray has narrowed the visible devices or was told to leave them all visible.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpus = [torch.device("cuda", visible.index(n) if n in visible else int(n)) for n in granted]
    if obstacle := next(filter(None, map(why_unusable, gpus)), None):
        return [], obstacle
    if gpus:
        torch.cuda.set_device(gpus[0])
    return gpus, None


@cache
def _limit_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    threadpool_limits(threads, "blas")


_models: dict[Hashable, Any] = {}
_layers: dict[Hashable, TrialData] = {}
_SMALL_LAYER_BYTES = 2**30
"""A GPU keeps two such layers, since the last tasks of one mingle with the first of the next."""


def _resident(kept: dict[Hashable, T], key: Hashable, make: Callable[[], T], most: int) -> T:
    """Keep `most` large things between tasks, and drop the oldest when another comes."""
    if key not in kept:
        while len(kept) >= most:
            del kept[next(iter(kept))]
        torch.cuda.empty_cache()
        kept[key] = make()
    return kept[key]


def resident_model(key: Hashable, load: Callable[[], T]) -> T:
    """Return the model that this worker keeps between tasks, in place of any other or a layer."""
    _layers.clear()
    return _resident(_models, key, load, most=1)


def _on_device(device: torch.device, corpus: Corpus, vectors: Arrays) -> TrialData:
    splits = {
        name: corpus.split(name, shared_tensor(part, device)) for name, part in vectors.items()
    }
    return TrialData(splits, None, corpus.controls, corpus.examples)


def trial_data(
    device: torch.device,
    key: str,
    corpus: Corpus,
    vectors: Arrays,
    axes: Arrays | None,
    needs_axes: bool = False,
) -> TrialData:
    """Return a layer on the device. A GPU finds its axes sooner than they could be sent to it."""

    def build() -> TrialData:
        return _on_device(device, corpus, vectors)

    _models.clear()
    # On a CPU, views cost nothing to make, and kept ones would pin the store.
    layers = {} if device.type == "cpu" else _layers
    is_small = sum(array.nbytes for array in vectors.values()) <= _SMALL_LAYER_BYTES
    data = _resident(layers, (key, device), build, most=2 if is_small else 1)
    if needs_axes and data.axes is None:
        if axes is None:
            found = principal_axes(data.splits["train"].vectors)
        else:
            found = PrincipalAxes(**{k: shared_tensor(array, device) for k, array in axes.items()})
        data = replace(data, axes=found)
        layers[key, device] = data
    return data


def axes_task(setup: Setup, vectors: Arrays) -> Arrays:
    device = setup.apply()
    _models.clear()
    axes = principal_axes(shared_tensor(vectors["train"], device))
    return {name: tensor.cpu().numpy() for name, tensor in axes._asdict().items()}


def stack_task(
    setup: Setup, stacks: list[list[Settings]], watched: bool, *layer: Any
) -> list[Finished | Failed]:
    """Run stacks side by side, and return the outcomes of one after another's."""
    return _outcomes(stacks, trial_data(setup.apply(), *layer), watched)


def _outcomes(
    stacks: list[list[Settings]], data: TrialData, watched: bool
) -> list[Finished | Failed]:
    numbers = count()
    numbered = [{next(numbers): trial for trial in stack} for stack in stacks]
    events = (
        event for updates in run_side_by_side(numbered, data, watched) for event in updates.items()
    )
    ended = {number: event for number, event in events if not isinstance(event, Running)}
    return [ended[number] for stack in numbered for number in stack]


def adapt_task(
    setup: Setup, starts: list[Probe], sentences: int, corpus: Corpus, vectors: Arrays, *layer: Any
) -> list[Finished | Failed]:
    """Tune probes of one seed on a treebank's first sentences, in the order that the seed gives.

    `layer` is the one that they were trained on.
    """
    device = setup.apply()
    trials = [probe.settings for probe in starts]
    axes = trial_data(device, *layer).axes
    assert axes is not None
    data = _on_device(device, corpus, vectors)
    order = np.random.default_rng([trials[0].seed, 3]).permutation(len(data.splits["train"]))
    train = data.splits["train"].of_sentences(order[:sentences])
    splits = data.splits | {"train": train}
    adapting = TrialData(
        splits, axes.with_words(train.vectors), frozenset(), [], dict(enumerate(starts))
    )
    return _outcomes([trials], adapting, watched=False)


def transfer_task(
    setup: Setup, probes: list[Probe], corpus: Corpus, vectors: Arrays
) -> list[Evaluated]:
    data = _on_device(setup.apply(), corpus, {"test": vectors["test"]})
    parts = even_parts(probes, len(probes) if data.splits["test"].vectors.is_cuda else 1)
    return [found for together in parts for found in evaluate(together, data.splits, UNSEEN)]


def pairs_task(setup: Setup, pairs: list[list[Probe]], *layer: Any) -> list[BySplit]:
    """Return the UAS of each distance probe with its depth probe."""
    data = trial_data(setup.apply(), *layer)
    scores = []
    for together in even_parts(pairs, 1 if data.device.type == "cpu" else len(pairs)):
        distances, depths = zip(*together, strict=True)
        found = {s: separate_uas(depths, distances, data.splits[s]) for s in ("dev", "test")}
        scores += [{s: uas[n] for s, uas in found.items()} for n in range(len(together))]
    return list(scores)
