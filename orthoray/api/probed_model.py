"""The model that a saved probe was trained on, for the commands that run it on other text."""

import os
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from orthoray.api.embedding import as_sentences
from orthoray.embeddings.alignment import Words
from orthoray.embeddings.checkpoint import Checkpoint, commit_of, find_checkpoint, open_checkpoint
from orthoray.embeddings.earlier_pieces import were_cut_alike
from orthoray.embeddings.languages import MissingLanguageError
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.registry import open_source, source_names
from orthoray.embeddings.shared_pieces import shared_piece_notes
from orthoray.embeddings.source import ExtractingSource, Kept, SplitVectors, VectorSource
from orthoray.embeddings.unknown import UnknownWords
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Origin
from orthoray.support.errors import InputError
from orthoray.support.progress import say


class ModelChoice(NamedTuple):
    """What a user says of the model. Each field is an option of `score`, `parse` and `erase`."""

    model: str | None = None
    treebank: str | None = None
    language: str | None = None
    other_model: bool = False


class ProbedSource(NamedTuple):
    source: VectorSource
    other_model: str | None
    """What a result has to say, if this is not the source that the probe was trained on."""


class ProbedModel(NamedTuple):
    """The same, for a source that can be run with a hook."""

    source: ExtractingSource
    other_model: str | None


def model_of(probe: Probe, choice: ModelChoice, sentences: Sequence[Words]) -> ProbedModel:
    """Do as `source_of` does, and raise InputError if the source is no model that can be run."""
    source, remark = source_of(probe, choice, sentences)
    return ProbedModel(source.runnable(), remark)


def source_of(probe: Probe, choice: ModelChoice, sentences: Sequence[Words]) -> ProbedSource:
    """Return the source that a job's probe was trained on, run and read as in that job.

    Another one is refused with InputError, unless the choice asks for it. So is the same one, if
    the job would have given it other input for these sentences.
    """
    origin = probe.origin
    if "model" not in origin or origin.get("stored_vectors"):
        raise InputError(
            "this probe was fitted on stored vectors or tensors, so it has no model to run; name a "
            "trial of a job's model"
        )
    if "source" in origin:
        return _reopened_from_keys(probe, choice)
    return _reopened_from_checkpoint(probe, choice, sentences)


def _reopened_from_keys(probe: Probe, choice: ModelChoice) -> ProbedSource:
    origin = probe.origin
    name = origin["source"]
    if name not in source_names():
        raise InputError(f"the probe's source {name} is not built in; name its file with --plugin")
    for option in ("model", "language"):
        if getattr(choice, option) is not None:
            raise InputError(f"--{option}: the probe's source {name} takes none; leave it out")
    source = open_source(name, origin["source_keys"], default_name=origin["model"])
    source.download()
    source = source.tried()
    is_same = source.revision == origin["revision"]
    if origin["weights"] == "random":
        source = source.random_twin()
    return ProbedSource(source, None if is_same else _other_model(source, probe, choice))


def _reopened_from_checkpoint(
    probe: Probe, choice: ModelChoice, sentences: Sequence[Words]
) -> ProbedSource:
    origin = probe.origin
    if choice.model is None:
        commit = None if os.path.isabs(origin["model"]) else commit_of(origin["revision"])
        checkpoint = find_checkpoint(origin["model"], commit, origin.get("base_revision"))
    else:
        checkpoint = open_checkpoint(choice.model)
    source = _opened(checkpoint, origin, _language(origin, choice))
    is_same = checkpoint.revision == origin["revision"]
    if origin["weights"] == "random":
        source = source.random_twin()
        if "model_digest" in origin:
            is_same = source.content_digest == origin["model_digest"]
    elif not is_same:
        source = _tried(source)
        is_same = source.content_digest == origin.get("model_digest")
    if not is_same:
        return ProbedSource(source, _other_model(source, probe, choice))
    if "model_digest" not in origin and not _is_fed_as_before(source, origin, sentences):
        if not choice.other_model:
            raise InputError(
                f"the probe is from an orthoray that gave {source.label} other pieces than its "
                "tokenizer file does, or no language; run its job again, or add --other-model"
            )
        remark = f"Another model than the probe's: {source.name} had other input in its job"
        return ProbedSource(source, remark)
    return ProbedSource(source, None)


def _is_fed_as_before(source: CachedModel, origin: Origin, sentences: Sequence[Words]) -> bool:
    """Return whether the jobs that kept no digest of their model gave it the same input."""
    language = source.options.language
    pieces = source.aligner.align(sentences)
    if language is not None and "language" not in origin:
        return False
    return were_cut_alike(source.checkpoint, language, sentences, pieces)


def _language(origin: Origin, choice: ModelChoice) -> str | None:
    by_treebank = origin.get("languages", {})
    if choice.language or not by_treebank:
        return choice.language or origin.get("language")
    if choice.treebank in by_treebank:
        return by_treebank[choice.treebank]
    trained = [origin["adapted_to"]] if "adapted_to" in origin else origin["treebanks"]
    languages = {by_treebank.get(name) for name in trained}
    if choice.treebank is None and len(languages) == 1:
        return languages.pop()
    raise InputError(
        "this probe's model is told a language for each of the treebanks "
        f"{', '.join(sorted(by_treebank))}; name one with --treebank, or give --language"
    )


def _opened(checkpoint: Checkpoint, origin: Origin, language: str | None) -> CachedModel:
    recorded = {key: value for key, value in origin.items() if key in ModelOptions._fields}
    options = ModelOptions(**recorded)._replace(weights="pretrained", language=language)  # type: ignore[arg-type]
    try:
        source = CachedModel(checkpoint, options)
    except MissingLanguageError as error:
        raise InputError(str(error).replace("add the key", "give --language")) from None
    if language is not None:
        say(f"{source.label} is told that the text is {language}; --language names another.")
    return source


def _tried(source: CachedModel) -> CachedModel:
    """Return the model with the digest of its weights. They may be the probe's in other files."""
    if source.is_ready:
        return source
    source.download()
    return source.tried(save=False)


def _other_model(source: VectorSource, probe: Probe, choice: ModelChoice) -> str:
    """Return the remark for a result on another model, or raise InputError."""
    origin = probe.origin
    shape = source.shape
    layer = origin.get("layer", 0)
    trained_on = f"{origin['model']} at revision {origin['revision'][:12]}"
    given = f"{source.name} at revision {source.revision[:12]}"
    if layer not in shape.available or shape.width_of(layer) != probe.width:
        raise InputError(
            f"the probe reads layer {layer} of {trained_on}, of width {probe.width}, and {given} "
            "has no such layer; say with --model where the probe's own model is"
        )
    if origin["weights"] == "random":
        trained_on = f"the random twin of {trained_on}, as the job's torch and transformers drew it"
        given = f"today's twin of {given}"
    if not choice.other_model:
        raise InputError(
            f"the probe was trained on {trained_on}, and {given} is another model; say with "
            "--model where the probe's own is, or add --other-model to apply it to this one"
        )
    return f"Another model than the probe's: run on {given}, trained on {trained_on}"


def check_known_words(
    source: VectorSource, sentences: Sequence[Words], subject: str, allow_unknown: bool
) -> None:
    """Do as `check_read_words` does, for all of these sentences."""
    vectors = source.vectors("other", as_sentences(sentences))
    everything = np.ones(len(sentences), bool)
    check_read_words(source, vectors, sentences, everything, subject, allow_unknown)


def check_read_words(
    source: VectorSource,
    vectors: SplitVectors,
    sentences: Sequence[Words],
    kept: Kept,
    subject: str,
    allow_unknown: bool,
) -> None:
    """Say which of the kept sentences' words are only the unknown piece, and how many share pieces.

    If too many are unknown, raise InputError. Each message starts with `subject`.
    """
    total = sum(map(len, compress(sentences, kept)))
    unknown = UnknownWords(int((vectors.unknown * kept).sum()), total, vectors.unknown_examples)
    if unknown.are_too_many and not allow_unknown:
        raise InputError(f"{subject}: {unknown.refusal(source.label, 'add --allow-unknown')}")
    if unknown.number:
        say(f"{subject}: {unknown.described(source.label)}.")
    for note in shared_piece_notes([(vectors, kept)], total):
        say(f"{subject}: {note}.")
