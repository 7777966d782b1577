"""Word vectors for a user's own sentences, as a job gets them."""

import os
import unicodedata
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import torch

from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.alignment import Words
from orthoray.embeddings.checkpoint import open_checkpoint
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions, Pooling, Precision, Site, Spacing
from orthoray.embeddings.source import VectorSource
from orthoray.job.probe_options import Weights
from orthoray.plan.execution import Device
from orthoray.support.devices import why_unusable
from orthoray.support.errors import InputError, unknown
from orthoray.support.progress import say

_CHOICES = {
    "weights": Weights,
    "dtype": Precision,
    "site": Site,
    "pooling": Pooling,
    "spacing": Spacing,
}


def embed(
    model: str | os.PathLike[str],
    sentences: Sequence[Sequence[str] | Sentence],
    layer: int | Literal["all"],
    *,
    revision: str | None = None,
    base_revision: str | None = None,
    dtype: Precision = "float32",
    language: str | None = None,
    weights: Weights = "pretrained",
    site: Site = "residual",
    pooling: Pooling = "mean",
    spacing: Spacing = "words",
    prefix: str = "",
    device: str | torch.device = "cpu",
) -> list[torch.Tensor]:
    """Return a (words, width) tensor for each sentence, on the CPU.

    These are the vectors that a job trains on, rounded as its cache rounds them. For the layer
    "all", each is (layers, words, width), and starts at layer 0 in the residual stream and at layer
    1 at the other sites. The keyword arguments but `device` are the job file's keys.

    A sentence is a list of words or a `Sentence`. Only the latter can say how it was written, for
    `spacing="natural"`: `Sentence(["It", "is", "n't"], text="It isn't")`.
    """
    options = ModelOptions(weights, dtype, language, site, pooling, spacing, prefix)
    for key, choices in _CHOICES.items():
        if getattr(options, key) not in get_args(choices):
            raise InputError(unknown(key, getattr(options, key), get_args(choices)))
    if not isinstance(prefix, str):
        raise InputError(f"prefix: is {prefix!r}; give the text that stands before each sentence")
    checked = [_checked(sentence, number) for number, sentence in enumerate(sentences)]
    source = CachedModel(open_checkpoint(os.fspath(model), revision, base_revision), options)
    if layer == "all":
        found = word_vectors(source, checked, source.shape.available, device).values()
        if len({vectors[0].shape for vectors in found if vectors}) > 1:
            raise InputError(f"layer: those of {source.label} differ in width; ask for one")
        return list(map(torch.stack, zip(*found, strict=True)))
    if layer not in source.shape.available:
        raise InputError(f"layer: {source.label} has {source.shape.available_text}, not {layer!r}")
    return word_vectors(source, checked, [int(layer)], device)[layer]


def _checked(sentence: Words, number: int) -> Words:
    """Return the sentence, with a list's words cleaned as those of a file are."""
    if isinstance(sentence, Sentence) and len(sentence):
        return sentence
    words = list(sentence) if np.iterable(sentence) and not isinstance(sentence, str) else []
    if not words or not all(isinstance(word, str) and word for word in words):
        raise InputError(f"sentences: number {number} is no list of words; split the text first")
    return [unicodedata.normalize("NFC", word.strip() or word) for word in words]


def as_sentences(sentences: Sequence[Words]) -> list[Sentence]:
    return [words if isinstance(words, Sentence) else Sentence(tuple(words)) for words in sentences]


def word_vectors(
    source: VectorSource,
    sentences: Sequence[Words],
    layers: Sequence[int],
    device: str | torch.device = "cpu",
) -> dict[int, list[torch.Tensor]]:
    """Return each layer's vectors, sentence by sentence."""
    if not sentences:
        return {layer: [] for layer in layers}
    vectors = source.vectors("other", as_sentences(sentences))
    limit = source.shape.max_pieces
    for number in np.flatnonzero(vectors.pieces > limit).tolist():
        raise InputError(
            f"sentence {number + 1} has {vectors.pieces[number]} pieces and the model takes "
            f"{limit}; split it, or leave it out"
        )
    found = vectors.compute(layers, np.ones(len(sentences), bool), torch.device(device))
    lengths = list(map(len, sentences))
    return {
        layer: [part.clone() for part in torch.from_numpy(found.pop(layer)).float().split(lengths)]
        for layer in list(found)
    }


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
