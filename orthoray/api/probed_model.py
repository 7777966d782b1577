"""The model that a saved probe was trained on, for the commands that run it on other text."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import torch

from orthoray.embeddings.checkpoint import Checkpoint, commit_of, find_checkpoint, open_checkpoint
from orthoray.embeddings.earlier_pieces import were_cut_alike
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.languages import MissingLanguageError
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import ModelOptions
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


class ProbedModel(NamedTuple):
    source: CachedModel
    other_model: str | None
    """What a result has to say, if this is not the model that the probe was trained on."""


def model_of(probe: Probe, choice: ModelChoice, sentences: Sequence[Sequence[str]]) -> ProbedModel:
    """Return the model that a job's probe was trained on, run as that job ran it.

    Another one is refused with InputError, unless the choice asks for it. So is the same one, if
    the job would have given it other input for these sentences.
    """
    origin = probe.origin
    if "model" not in origin or origin.get("stored_vectors"):
        raise InputError(
            "this probe was fitted on stored vectors or tensors, so it has no model to run; name a "
            "trial of a job's model"
        )
    if choice.model is None:
        commit = None if os.path.isabs(origin["model"]) else commit_of(origin["revision"])
        checkpoint = find_checkpoint(origin["model"], commit)
    else:
        checkpoint = open_checkpoint(choice.model)
    source = _opened(checkpoint, origin.get("dtype", "float32"), _language(origin, choice))
    is_same = checkpoint.revision == origin["revision"]
    if origin["weights"] == "random":
        source = source.random_twin()
        if "model_digest" in origin:
            is_same = source.content_digest == origin["model_digest"]
    elif not is_same:
        source = _tried(source)
        is_same = source.content_digest == origin.get("model_digest")
    if not is_same:
        return ProbedModel(source, _other_model(source, probe, choice))
    if "model_digest" not in origin and not _is_fed_as_before(source, origin, sentences):
        if not choice.other_model:
            raise InputError(
                f"the probe is from an orthoray that gave {source.label} other pieces than its "
                "tokenizer file does, or no language; run its job again, or add --other-model"
            )
        remark = f"Another model than the probe's: {source.name} had other input in its job"
        return ProbedModel(source, remark)
    return ProbedModel(source, None)


def _is_fed_as_before(
    source: CachedModel, origin: Origin, sentences: Sequence[Sequence[str]]
) -> bool:
    """Return whether the jobs that kept no digest of their model gave it the same input."""
    language, pieces = source.options.language, source.aligner.align(sentences)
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


def _opened(checkpoint: Checkpoint, dtype: str, language: str | None) -> CachedModel:
    try:
        source = CachedModel(checkpoint, ModelOptions(dtype=dtype, language=language))
    except MissingLanguageError as error:
        raise InputError(str(error).replace("add the key", "give --language")) from None
    if language is not None:
        say(f"{source.label} is told that the text is {language}; --language names another.")
    return source


def _tried(source: CachedModel) -> CachedModel:
    """Return the model with the digest of its weights. They may be the probe's in other files."""
    if source.is_inspected:
        return source
    source.checkpoint.fetch_weights()
    extractor = Extractor(source.checkpoint.folders, torch.device("cpu"), source.options)
    return source.with_traits(extractor.examine(), save=False)


def _other_model(source: CachedModel, probe: Probe, choice: ModelChoice) -> str:
    """Return the remark for a result on another model, or raise InputError."""
    origin, shape, layer = probe.origin, source.shape, probe.origin.get("layer", 0)
    trained_on = f"{origin['model']} at revision {origin['revision'][:12]}"
    given = f"{source.name} at revision {source.revision[:12]}"
    if layer > shape.layers or shape.width_of(layer) != probe.width:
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
    source: CachedModel, sentences: Sequence[Sequence[str]], place: str, allow_unknown: bool
) -> None:
    """Name the words that are only the unknown piece, or raise InputError if they are too many."""
    unknown = UnknownWords.among(sentences, source.aligner.align(sentences))
    if unknown.are_too_many and not allow_unknown:
        raise InputError(f"{place}: {unknown.refusal(source.label, 'add --allow-unknown')}")
    if unknown.number:
        say(f"{place}: {unknown.described(source.label)}.")
