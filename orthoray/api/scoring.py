"""A saved probe on any CoNLL-U file, for `orthoray score`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from orthoray.api.embedding import device_named, extracted
from orthoray.api.probed_model import ModelChoice, check_known_words, model_of
from orthoray.corpus.reader import read_conllu
from orthoray.corpus.sentence import Sentence
from orthoray.corpus.split_files import split_of
from orthoray.datasets.targets import Targets, needs_wordnet
from orthoray.embeddings.cache import DamagedCacheError, Entry
from orthoray.embeddings.folders import weight_files
from orthoray.embeddings.source import Vectors
from orthoray.embeddings.stored import VectorFile
from orthoray.evaluation.breakdown import breakdown
from orthoray.evaluation.intervals import intervals
from orthoray.evaluation.scores import Scores, score_all
from orthoray.evaluation.sentence_scores import ACCURACIES, SentenceScores, first_copies
from orthoray.plan.baselines import score_baselines
from orthoray.plan.execution import Device
from orthoray.probes.probe import Probe
from orthoray.structures import registry
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.progress import say


@dataclass(frozen=True)
class FileScores:
    scores: Scores
    """Per objective, the metrics of a job's test split."""
    summary: pd.DataFrame
    """The correlations and accuracies with their 95% intervals, and those of word order."""
    sentences: pd.DataFrame
    """A row per sentence, counted from 1, and objective."""
    relations: pd.DataFrame
    """A row per relation, edge length and label, with counts and intervals."""
    other_model: str | None = None
    """Names both models, if the vectors were not those of the probe's own."""


def as_probe(probe: Probe | AnyPath) -> Probe:
    return probe if isinstance(probe, Probe) else Probe.load(probe)


def score_file(
    probe: Probe | AnyPath,
    path: AnyPath,
    *,
    treebank: str | None = None,
    model: str | None = None,
    vectors: AnyPath | None = None,
    wordnet: AnyPath | None = None,
    device: Device = "auto",
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> FileScores:
    """Score a job's probe on a CoNLL-U file, as the job scored its test split.

    Args:
        treebank: Whose rotation, wordnet and language to use, where the probe has several.
        model: Where the probe's model is, if it has moved.
        vectors: A file of stored vectors for these sentences, in place of the model.
        wordnet: A tab file for the `lex_` objectives, in place of the one that the job had.
        language: The file's language, for a model that is told one, in place of the job's.
        other_model: Go on although the model is not the one that the probe was trained on.
        allow_unknown: Go on although much of the text is only the unknown piece.
    """
    probe, place = as_probe(probe).for_treebank(treebank), device_named(device)
    sentences = read_conllu(Path(path))
    forms, layer = [sentence.forms for sentence in sentences], probe.origin.get("layer", 0)
    if vectors is None and probe.origin.get("stored_vectors"):
        raise InputError(
            "this probe was trained on stored vectors; give this file's with --vectors"
        )
    source: Entry | VectorFile
    if vectors:
        source, remark = _stored(Path(vectors), forms, layer), None
    else:
        found, remark = model_of(probe, ModelChoice(model, treebank, language, other_model), forms)
        source = Entry(found, forms)
    pieces = source.pieces if isinstance(source, Entry) else np.array(source.words)
    limit = source.model.shape.max_pieces if isinstance(source, Entry) else pieces.max()
    kept = pieces <= min(probe.origin.get("max_pieces", limit), limit)
    if not kept.any():
        raise InputError(f"{path}: all its sentences are too long for the probe's job; split them")
    if not kept.all():
        say(f"{path}: skipped as too long, as in the probe's job: {(~kept).sum()} sentences.")
    if isinstance(source, Entry) and (source.unknown * kept).any():
        check_known_words(source.model, list(compress(forms, kept)), str(path), allow_unknown)
    targets = _targets(probe, list(compress(sentences, kept)), str(path), treebank, wordnet)
    words = torch.from_numpy(_read(source, layer, kept, place)).to(place)
    [(scores, by_sentence)] = score_all([probe], targets.corpus.split("test", words), ablate=True)
    copies = first_copies(sentence.forms for sentence in targets.sentences["test"])
    by_sentence = by_sentence.with_copies(copies)
    return FileScores(
        scores,
        _summary(by_sentence, score_baselines(targets, "test")),
        _by_sentence(
            by_sentence, np.flatnonzero(kept), targets.sentences["test"], probe.objectives
        ),
        breakdown(by_sentence).astype({"gold": int, "predicted": "Int64", "correct": int}),
        remark,
    )


def _stored(path: Path, forms: Sequence[Sequence[str]], layer: int) -> VectorFile:
    file = VectorFile(path.expanduser())
    file.check(dict(enumerate(forms)))
    if 0 < file.shape.layers < layer:
        raise InputError(f"{path}: has layers 0-{file.shape.layers}, and the probe reads {layer}")
    return file


def _read(
    source: Entry | VectorFile, layer: int, kept: NDArray[np.bool_], device: torch.device
) -> Vectors:
    if isinstance(source, VectorFile):
        return source.read(min(layer, source.shape.layers), np.flatnonzero(kept).tolist())
    # A model that was never checked against its tensors is run, and so checked, if it is here.
    model = source.model
    is_trusted = model.is_inspected or not weight_files(model.checkpoint.folders.weights)
    with suppress(DamagedCacheError):
        if is_trusted and not source.missing([layer]):
            return source.read(layer, kept)
    return extracted(source, [layer], kept, device)[layer]


def _targets(
    probe: Probe,
    sentences: list[Sentence],
    place: str,
    treebank: str | None,
    wordnet: AnyPath | None,
) -> Targets:
    for name in set(probe.objectives).difference(registry.objectives()):
        raise InputError(f"the probe's {name} is not built in; name its file with --plugin")
    own = (
        treebank
        or probe.origin.get("adapted_to")
        or (probe.treebanks[0] if len(probe.treebanks) == 1 else "")
    )
    is_lexical, wordnets = needs_wordnet(probe.objectives), probe.origin.get("wordnets", {})
    if is_lexical and wordnets and not (wordnet or own):
        raise InputError(
            f"this probe's treebanks ({', '.join(sorted(probe.treebanks))}) have their own "
            "wordnets; name the file's language with --treebank, or give --wordnet"
        )
    path = wordnet or wordnets.get(own)
    return Targets(
        {"test": sentences},
        probe.settings.targets,
        cast(registry.LexicalPairs, probe.origin.get("lexical_pairs", "same_pos")),
        OpenWordnet(Path(path)) if path and is_lexical else None,
        lambda _, problem: InputError(f"{place}: {problem}; use another file or probe"),
        split_of(Path(place), probe.origin.get("treebank")),
    )


def _summary(scores: SentenceScores, baseline: SentenceScores) -> pd.DataFrame:
    values, usual = scores.values(), baseline.values()
    rows = [
        (*measure, values[measure], *ends, count, usual.get(measure, np.nan))
        for measure, ends, count in zip(
            scores.measures, intervals(scores), scores.distinct_sentences(), strict=True
        )
        if measure in values
    ]
    columns = ["objective", "metric", "value", "ci_low", "ci_high", "sentences", "word_order"]
    return pd.DataFrame(rows, columns=columns)


def _by_sentence(
    scores: SentenceScores,
    numbers: NDArray[np.int64],
    sentences: list[Sentence],
    objectives: Sequence[str],
) -> pd.DataFrame:
    about = {"sentence": numbers + 1, "objective": "", "words": scores.lengths}
    tables = {name: pd.DataFrame(about | {"objective": name}) for name in objectives}
    for (name, metric), sums, counts in zip(
        scores.measures, scores.sums, scores.counts, strict=True
    ):
        tables[name][metric] = (
            (100 if metric in ACCURACIES else 1) * sums / np.where(counts, counts, np.nan)
        )
        if metric in ACCURACIES:
            tables[name][f"{metric}_of"] = pd.array(counts, "Int64")
    table = pd.concat(tables.values())
    table["text"] = pd.Series([" ".join(sentence.forms) for sentence in sentences])
    return table.sort_values("sentence", kind="stable", ignore_index=True)
