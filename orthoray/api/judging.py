"""Scoring minimal pairs under a language model, for `orthoray judge`."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float

from orthoray.api.attachments import attaching_objective, attachment_distances, attachment_of
from orthoray.api.embedding import device_named
from orthoray.api.erased_model import Text, as_text, text_moments
from orthoray.api.interventions import (
    check_method,
    enough_for_moments,
    erasure_of,
    evenly_spread,
    measure_layer,
)
from orthoray.api.pair_inputs import PairInputs, Pairs
from orthoray.api.probed_model import ModelChoice, ProbedModel, check_known_words, model_of
from orthoray.api.saved_probes import as_probe
from orthoray.corpus.minimal_pairs import MinimalPair
from orthoray.corpus.plain_text import split_words
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.checkpoint import open_checkpoint
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.languages import MissingLanguageError
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions, Precision
from orthoray.embeddings.pair_rows import PairRows
from orthoray.evaluation.erasure import DRAWS, Eraser, ErasureMethod, LayerMoments, probe_subspace
from orthoray.evaluation.pair_tables import PairScores
from orthoray.plan.execution import Device
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError, unknown
from orthoray.support.files import AnyPath
from orthoray.support.products import tensor_float_32
from orthoray.support.progress import bar, say

_PAIRS_A_CHUNK = 512
"""So many pairs are in memory at a time, and are sorted by length into batches."""
_SAMPLED_PAIRS = 2048
_TIE = 1e-6
"""Two log-probabilities that differ by less than this share of either differ only by rounding."""


@dataclass(frozen=True)
class Judgement:
    """What `orthoray.judge` has found. A table that does not apply is empty."""

    pairs: pd.DataFrame
    """The rows of pairs.csv: each pair's two log-probabilities, in nats, under each erasure."""
    accuracy: pd.DataFrame
    """The rows of accuracy.csv: each group's accuracy under each erasure, in percent."""
    overall: pd.DataFrame
    """The same over all groups, with the dimensions and the variance that each erasure took."""
    tests: pd.DataFrame
    """Paired tests of the accuracy without the probe's subspace, against each other condition."""
    attachments: pd.DataFrame
    """For each pair that names a word, the probe's distances to its head and to the distractor."""
    association: pd.DataFrame
    """Tests of whether the model is right more often where the head is the nearer of the two."""
    subject: str
    """The model, how it scores a sentence, and what is erased, in words."""
    other_model: str | None = None
    """Names both models, if this was not the one that the probe was trained on."""


class _Survey(NamedTuple):
    """What one reading of all the pairs has shown."""

    pairs: int
    sample: list[MinimalPair]
    """Pairs that are spread evenly over the input."""
    names_words: bool


@tensor_float_32(False)
def judge(
    model: str | os.PathLike[str],
    pairs: Pairs,
    *,
    probe: Probe | AnyPath | None = None,
    method: ErasureMethod = "regression",
    objective: str | None = None,
    text: Text | None = None,
    revision: str | None = None,
    dtype: Precision | None = None,
    treebank: str | None = None,
    device: Device = "auto",
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> Judgement:
    """Count how often a causal or a masked model prefers the good sentence of a minimal pair.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        pairs: A file of pairs or a list of such files. Or the pairs themselves: a list of
            (good, bad) sentences, a list of mappings with a file's keys, or a DataFrame.
        probe: A probe of this model. The pairs are then also scored without its subspace, and
            without each control's. The model runs at the probe's revision and precision.
        method: "regression" or "orthogonal", as for `erase`.
        objective: The objective whose subspace is removed, and whose distances are given. By
            default the subspace is that of all of the probe's objectives.
        text: What the layer's mean and covariance are measured on, as for `erased`. By default it
            is the pairs' sentences.
        revision: A branch, tag or commit on the hub.
        dtype: The precision that the model runs in. The default is "float32".

    The other arguments are those of `erase`.
    """
    check_method(method)
    torch_device = device_named(device)
    inputs = PairInputs(pairs)
    if probe is None:
        _refuse_unused({"objective": objective, "text": text, "treebank": treebank}, "without")
    else:
        _refuse_unused({"revision": revision, "dtype": dtype}, "with")
        probe = as_probe(probe).for_treebank(treebank)
    basis = None if probe is None else probe_subspace(probe, objective)
    measured_text = None if text is None else as_text(text)
    survey = _surveyed(inputs, check_words=probe is not None)
    sample = [Sentence(tuple(split_words(pair.good)), text=pair.good) for pair in survey.sample]
    attaching = None
    if probe is None:
        source, remark = _opened(os.fspath(model), revision, dtype or "float32", language)
    else:
        moved = None if os.fspath(model) == probe.origin.get("model") else os.fspath(model)
        source, remark = model_of(
            probe, ModelChoice(moved, treebank, language, other_model), sample
        )
        if survey.names_words and (attaching := attaching_objective(probe, objective)) is None:
            say("The probe predicts no distances, so `word`, `head` and `distractor` are not used.")
    check_known_words(source, sample, inputs.name, allow_unknown)

    layer = None if probe is None else probe.origin.get("layer", 0)
    network = LanguageModel(source, torch_device, layer)
    rows = PairRows(network)
    for _, pair in inputs:  # A sentence that the model cannot read is named before the work.
        rows.pieces(pair.good, pair.location)
        rows.pieces(pair.bad, pair.location)
    erasers: dict[str, list[Eraser]] = {}
    if basis is not None:
        if measured_text is None:
            moments = _pair_moments(network, rows, survey.sample, len(basis), inputs.name)
        else:
            moments = text_moments(network, measured_text, basis, method)
        erasers = moments.erasers(basis, method)

    scores = PairScores(erasers)
    with bar("Judging pairs", survey.pairs, survey.pairs) as advance:
        for files, chunk in _chunks(inputs):
            found = _log_probabilities(network, rows, chunk, erasers, advance)
            distances = np.full((len(chunk), 2), np.nan)
            if probe is not None and attaching is not None:
                named = {n: a for n, pair in enumerate(chunk) if (a := attachment_of(pair))}
                attachments = list(named.values())
                distances[list(named)] = attachment_distances(
                    network, probe, attaching, attachments
                )
            labels = [
                (pair.group, pair.item, file) for file, pair in zip(files, chunk, strict=True)
            ]
            scores.add(labels, list(map(_identity, chunk)), found, distances)
    subject = _subject(network, layer, method, survey.pairs, is_other_model=bool(remark))
    return Judgement(*scores.tables(), subject, remark)


def _refuse_unused(options: Mapping[str, object], relation: str) -> None:
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"--{name}: has no effect {relation} --probe; leave it out")


def _opened(model: str, revision: str | None, dtype: str, language: str | None) -> ProbedModel:
    if dtype not in get_args(Precision):
        raise InputError(unknown("dtype", dtype, get_args(Precision)))
    options = ModelOptions(dtype=dtype, language=language)
    try:
        return ProbedModel(CachedModel(open_checkpoint(model, revision), options), None)
    except MissingLanguageError as error:
        raise InputError(str(error).replace("add the key", "give --language")) from None


def _surveyed(inputs: PairInputs, check_words: bool) -> _Survey:
    """Read all the pairs, so that a bad line is named before a model is loaded."""
    count = 0
    stride = 1
    sample = []
    names_words = False
    for _, pair in inputs:
        if check_words and attachment_of(pair) is not None:
            names_words = True
        if count % stride == 0:
            sample.append(pair)
        if len(sample) > _SAMPLED_PAIRS:
            sample = sample[::2]
            stride *= 2
        count += 1
    return _Survey(count, sample, names_words)


def _chunks(inputs: PairInputs) -> Iterator[tuple[list[str], list[MinimalPair]]]:
    remaining = iter(inputs)
    while chunk := list(islice(remaining, _PAIRS_A_CHUNK)):
        yield [file for file, _ in chunk], [pair for _, pair in chunk]


def _identity(pair: MinimalPair) -> int:
    """Return a number that a pair shares with its repeats."""
    digest = hashlib.blake2b(f"{pair.good}\0{pair.bad}".encode(), digest_size=7).digest()
    return int.from_bytes(digest)


def _pair_moments(
    network: LanguageModel, rows: PairRows, sample: list[MinimalPair], width: int, subject: str
) -> LayerMoments:
    """Return the layer's moments on good and bad sentences alike, so that neither is favoured."""
    by_pair = [
        [rows.typical_row(rows.pieces(text, pair.location), n) for text in (pair.good, pair.bad)]
        for n, pair in enumerate(sample)
    ]
    wanted = enough_for_moments([row for both in by_pair for row in both], width)
    chosen = evenly_spread(by_pair, -(-wanted // 2))
    return measure_layer(network, [row for both in chosen for row in both], subject)


def _log_probabilities(
    network: LanguageModel,
    rows: PairRows,
    chunk: Sequence[MinimalPair],
    erasers: Mapping[str, Sequence[Eraser]],
    advance: Callable[[float], None],
) -> Float[np.ndarray, "condition pair 2"]:
    """Return the good and the bad sentence's log-probability: intact, and under each erasure."""
    inputs = []
    have_same_pieces = []
    for number, pair in enumerate(chunk):
        good = rows.pieces(pair.good, pair.location)
        bad = rows.pieces(pair.bad, pair.location)
        inputs += rows.rows(good, bad, number, _identity(pair) % DRAWS)
        have_same_pieces.append(good == bad)
    sums = np.zeros((1 + len(erasers), 2 * len(chunk)))
    total_pieces = sum(len(row.ids) for row in inputs)
    pieces_done = 0
    pairs_shown = 0
    for group in network.grouped(inputs):
        batch = network.batch_of(group)
        changes = [erasure_of(batch, draws) for draws in erasers.values()]
        for totals, predictions in zip(
            sums, network.log_probabilities(batch, changes), strict=True
        ):
            terms = predictions[batch.predictions, batch.answers]
            np.add.at(totals, batch.sentences, terms.cpu().numpy())
        pieces_done += sum(len(row.ids) for row in group)
        while pairs_shown < len(chunk) * pieces_done // total_pieces:
            advance(1)
            pairs_shown += 1
    found = sums.reshape(len(sums), len(chunk), 2)
    # Rounding differs from batch to batch, and must not turn a tie into a right answer.
    is_tie = np.isclose(found[..., 0], found[..., 1], rtol=_TIE, atol=0) | have_same_pieces
    found[..., 1] = np.where(is_tie, found[..., 0], found[..., 1])
    return found


def _subject(
    network: LanguageModel, layer: int | None, method: str, pairs: int, is_other_model: bool
) -> str:
    source = network.source
    name = f"{source.label} (not the probe's model)" if is_other_model else source.label
    score = "pseudo-log-probability" if network.is_masked else "log-probability"
    subject = f"{name}, by {score}, on {pairs:,} pairs"
    if source.options.prefix:
        subject += " after the probe's prefix"
    if layer is not None:
        site = "" if source.options.site == "residual" else f" ({source.options.site})"
        subject += f"; {method} erasure at layer {layer}{site}"
    return subject
