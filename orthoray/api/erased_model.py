"""A transformers model with a probe's subspace removed, for a user's own experiments."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from orthoray.api.embedding import device_named
from orthoray.api.interventions import check_method, measure_layer, read_text
from orthoray.api.probed_model import ModelChoice, check_known_words, model_of
from orthoray.api.saved_probes import as_probe
from orthoray.corpus.plain_text import sentences_in, split_words
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.open_erasure import changing_words
from orthoray.embeddings.questions import plain_row
from orthoray.evaluation.erasure import Basis, ErasureMethod, LayerMoments, probe_subspace
from orthoray.plan.execution import Device
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.products import tensor_float_32

Text = AnyPath | Sequence[str | Sequence[str] | Sentence]


@contextmanager
def erased(
    probe: Probe | AnyPath,
    text: Text,
    *,
    method: ErasureMethod = "regression",
    objective: str | None = None,
    treebank: str | None = None,
    model: str | None = None,
    device: Device = "cpu",
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> Iterator[Any]:
    """Yield the probe's transformers model, with its head, and with the probe's subspace removed.

    The subspace is removed in every forward pass within the block, `generate` included. Special
    tokens and each text's first position stay as they are. After the block, the model is intact.

    Args:
        text: What the layer's mean and covariance are measured on: a file as for `erase`, or a list
            of sentences. It should be like the text that the model will read, and have ten
            thousand words or so.
        method: "regression" or "orthogonal", as for `erase`.
        objective: The objective whose subspace is removed. By default it is that of all of them.

    The other arguments are those of `erase`.
    """
    check_method(method)
    probe = as_probe(probe).for_treebank(treebank)
    basis = probe_subspace(probe, objective)
    sentences = as_text(text)
    source, _ = model_of(probe, ModelChoice(model, treebank, language, other_model), sentences)
    check_known_words(source, sentences, "text", allow_unknown)
    network = LanguageModel(source, device_named(device), probe.origin.get("layer", 0))
    moments = text_moments(network, sentences, basis, method)
    with changing_words(network, moments.eraser(basis, method)):
        yield network.network


@tensor_float_32(False)
def text_moments(
    network: LanguageModel, sentences: Sequence[Sentence], basis: Basis, method: ErasureMethod
) -> LayerMoments:
    """Return the moments of the layer on the sentences that fit the model."""
    source = network.source
    aligned = source.aligner.align(sentences)
    rows = [
        plain_row(pieces, 0) for pieces in aligned if len(pieces.ids) <= source.shape.max_pieces
    ]
    pieces = sum(sum(row.erasable) for row in rows)
    if method == "regression" and pieces <= basis.shape[1]:
        raise InputError(
            f"text: has {pieces} pieces, which the probe's {basis.shape[1]} dimensions would "
            "predict exactly, whatever they hold; give more text, or check the file's name"
        )
    return measure_layer(network, rows, "text")


def _is_path(text: str) -> bool:
    """Return whether a string is a file's name. One word is too little text, so it is one too."""
    return len(text.split()) == 1 or os.path.isfile(os.path.expanduser(text))


def as_text(text: Text) -> list[Sentence]:
    """Return the sentences of a file, of a string's lines, or of a list."""
    if isinstance(text, os.PathLike) or (isinstance(text, str) and _is_path(text)):
        return read_text(text)
    if isinstance(text, str):
        return sentences_in(text)
    sentences = []
    for number, given in enumerate(text):
        if isinstance(given, Sentence):
            sentences.append(given)
        elif isinstance(given, str):
            sentences.append(Sentence(tuple(split_words(given)), text=given.strip()))
        elif isinstance(given, Sequence) and all(isinstance(word, str) for word in given):
            sentences.append(Sentence(tuple(given)))
        else:
            raise InputError(f"text: item {number} is no sentence; give a string, or its words")
    if not any(map(len, sentences)):
        raise InputError("text: has no words; give a file, or a list of sentences")
    return [sentence for sentence in sentences if len(sentence)]
