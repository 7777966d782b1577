"""Word vectors for a user's own sentences, as a job gets them."""

import os
import unicodedata
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from orthoray.embeddings.cache import Entry
from orthoray.embeddings.checkpoint import open_checkpoint
from orthoray.embeddings.extraction import Extractor, compact
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import ModelOptions, Vectors
from orthoray.job.models import Precision
from orthoray.job.schema import Weights
from orthoray.plan.execution import Device
from orthoray.support.devices import why_unusable
from orthoray.support.errors import InputError, unknown
from orthoray.support.progress import say


def embed(
    model: str | os.PathLike[str],
    sentences: Sequence[Sequence[str]],
    layer: int | Literal["all"],
    *,
    revision: str | None = None,
    dtype: Precision = "float32",
    language: str | None = None,
    weights: Weights = "pretrained",
    device: str | torch.device = "cpu",
) -> list[torch.Tensor]:
    """Return a (words, width) tensor for each list of words, on the CPU.

    These are the vectors that a job trains on, rounded as its cache rounds them. For the layer
    "all", each is (layers, words, width). The other arguments are the job file's keys.
    """
    for key, value, choices in (("dtype", dtype, Precision), ("weights", weights, Weights)):
        if value not in get_args(choices):
            raise InputError(unknown(key, value, get_args(choices)))
    words, checkpoint = _words(sentences), open_checkpoint(os.fspath(model), revision)
    source = CachedModel(checkpoint, ModelOptions(weights, dtype, language))
    layers = range(source.shape.layers + 1)
    if layer != "all" and layer not in layers:
        raise InputError(f"layer: {source.label} has layers 0-{layers[-1]}, not {layer!r}")
    if layer == "all":
        found = word_vectors(source, words, layers, device).values()
        if len({vectors[0].shape for vectors in found if vectors}) > 1:
            raise InputError(f"layer: those of {source.label} differ in width; ask for one")
        return list(map(torch.stack, zip(*found, strict=True)))
    return word_vectors(source, words, [int(layer)], device)[layer]


def _words(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    found = []
    for number, sentence in enumerate(sentences):
        words = list(sentence) if np.iterable(sentence) and not isinstance(sentence, str) else []
        if not words or not all(isinstance(word, str) and word for word in words):
            raise InputError(
                f"sentences: number {number} is no list of words; split the text first"
            )
        found.append([unicodedata.normalize("NFC", word.strip() or word) for word in words])
    return found


def word_vectors(
    source: CachedModel,
    sentences: Sequence[Sequence[str]],
    layers: Sequence[int],
    device: str | torch.device = "cpu",
) -> dict[int, list[torch.Tensor]]:
    """Return each layer's vectors by sentence. They come shard by shard, for a job's very bits."""
    if not sentences:
        return {layer: [] for layer in layers}
    entry, limit = Entry(source, sentences), source.shape.max_pieces
    for number in np.flatnonzero(entry.pieces > limit).tolist():
        raise InputError(
            f"sentence {number + 1} has {entry.pieces[number]} pieces and the model takes "
            f"{limit}; split it, or leave it out"
        )
    everything, lengths = np.ones(len(sentences), bool), list(map(len, sentences))
    found = extracted(entry, layers, everything, device)
    by_sentence = {k: torch.from_numpy(found.pop(k)).float().split(lengths) for k in set(layers)}
    return {layer: [own.clone() for own in by_sentence[layer]] for layer in layers}


def extracted(
    entry: Entry, layers: Sequence[int], kept: NDArray[np.bool_], device: str | torch.device
) -> dict[int, Vectors]:
    """Run the model, and return the kept sentences' words as the cache would have them."""
    source, shards = entry.model, []
    source.checkpoint.fetch_weights()
    extractor = Extractor(source.checkpoint.folders, torch.device(device), source.options)
    for number in range(len(entry.shards)):
        found = extractor.word_vectors(entry.shard_pieces(number), layers)
        shards.append({layer: compact(own).cpu().numpy() for layer, own in found.items()})
    source.checkpoint.check_unchanged()
    return {layer: entry.join([own.pop(layer) for own in shards], kept) for layer in set(layers)}


def device_named(name: str) -> torch.device:
    if name not in get_args(Device):
        raise InputError(unknown("device", name, get_args(Device)))
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if (obstacle := why_unusable(torch.device("cuda"))) is None:
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"--device cuda: {obstacle}")
    say(f"Warning: the GPU is left unused, and its work falls to the CPU: {obstacle}.")
    return torch.device("cpu")
