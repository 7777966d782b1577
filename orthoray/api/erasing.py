"""What a language model loses without a probe's subspace, for `orthoray erase`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float

from orthoray.api.embedding import device_named
from orthoray.api.interventions import (
    check_method,
    enough_for_moments,
    erasure_of,
    evenly_spread,
    measure_layer,
    read_text,
)
from orthoray.api.probed_model import ModelChoice, check_known_words, model_of
from orthoray.api.refitting import Refit
from orthoray.api.saved_probes import as_probe
from orthoray.corpus.sentence import Sentence
from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.questions import InputRow, plain_row
from orthoray.embeddings.source import ExtractingSource
from orthoray.evaluation.erasure import CONTROLS, Eraser, ErasureMethod
from orthoray.evaluation.intervals import (
    Difference,
    effective_number,
    holm,
    mean_interval,
    paired_test,
    resampled_ratio,
)
from orthoray.evaluation.subspaces import subspace
from orthoray.plan.execution import Device
from orthoray.probes.probe import Probe
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath
from orthoray.support.products import tensor_float_32
from orthoray.support.progress import bar, say

COLUMNS = ["objective", "erased", "dims", "metric", "value", "ci_low", "ci_high", "variance"]
COLUMNS += ["method", "baseline"]
SENTENCE_COLUMNS = ["objective", "sentence", "pieces", "none", "probe", *CONTROLS, "kl", "text"]
_METRICS = "loss_increase", "kl", "loss"

Erasers = Mapping[str, Mapping[str, Sequence[Eraser]]]
"""For each objective, the draws of the probe's eraser and of each control's."""


@dataclass(frozen=True)
class Erasure:
    """What `orthoray.erase` has found."""

    table: pd.DataFrame
    """The rows of erasure.csv. Losses are in nats a predicted piece."""
    tests: pd.DataFrame
    """For each objective and control, a paired test of the probe's loss less the control's."""
    subject: str
    """The model, the layer, the task and the number of sentences, in words."""
    sentences: pd.DataFrame
    """The rows of erasure_sentences.csv: each sentence's loss, intact and under each erasure."""
    other_model: str | None = None
    """Names both models, if this was not the one that the probe was trained on."""


class _Losses(NamedTuple):
    sums: dict[tuple[str, str], Float[np.ndarray, "metric sentence"]]
    """For each objective and what is erased, the sums of `_METRICS` over a sentence's questions."""
    questions: Float[np.ndarray, " sentence"]


@tensor_float_32(False)
def erase(
    probe: Probe | AnyPath,
    path: AnyPath,
    *,
    method: ErasureMethod = "regression",
    refit: AnyPath | None = None,
    sentences: int | None = None,
    treebank: str | None = None,
    model: str | None = None,
    device: Device = "auto",
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> Erasure:
    """Remove each objective's subspace from the probe's model as it reads a file.

    Args:
        path: A treebank's file, or plain text with a sentence on each line.
        method: "regression" removes all that is linearly predictable from the subspace.
            "orthogonal" removes only the subspace itself.
        refit: A treebank's file. New probes are trained on its erased vectors and scored on those
            of `path`, which then needs trees too.
        sentences: Use only so many of the file's sentences, spread evenly.
        treebank: The treebank whose rotation and language are used, if the probe has several.
        model: Where the probe's model is, if it has moved.
        language: The file's language, for a model that is told one, instead of the job's.
        other_model: Go on although the model is not the one that the probe was trained on.
        allow_unknown: Go on although much of the text is only the unknown piece.
    """
    check_method(method)
    probe = as_probe(probe).for_treebank(treebank)
    torch_device = device_named(device)
    layer = probe.origin.get("layer", 0)
    choice = ModelChoice(model, treebank, language, other_model)
    text = read_text(path)
    source, remark = model_of(probe, choice, text)
    usable = _usable_sentences(source, text, probe.origin["max_pieces"], path)
    chosen = evenly_spread(list(usable), len(usable) if sentences is None else max(sentences, 0))
    if len(chosen) < 2:
        raise InputError(
            f"{path}: erasure takes two different sentences or more that fit the model"
        )
    refitting = None
    if refit is None:
        check_known_words(source, [text[number] for number in chosen], str(path), allow_unknown)
    elif text[0].location is None:
        raise InputError(
            f"{path}: --refit scores new probes on this file's trees, and plain text has none; "
            "name a treebank's file"
        )
    else:
        refitting = Refit(probe, choice, refit, path, chosen, allow_unknown)

    network = LanguageModel(source, torch_device, layer)
    # A covariance from few pieces would leave part of the structure in other text.
    plain = {number: plain_row(pieces, 0) for number, pieces in usable.items()}
    wanted = enough_for_moments(list(plain.values()), probe.width)
    measured = chosen if len(chosen) >= wanted else evenly_spread(list(usable), wanted)
    moments = measure_layer(network, [plain[number] for number in measured], str(path))
    erasers = {name: moments.erasers(subspace(probe, name), method) for name in probe.objectives}
    rows = [network.loss_row(usable[number], index) for index, number in enumerate(chosen)]
    losses = _losses(network, rows, erasers)
    subject = _subject(network, layer, len(chosen), is_other_model=bool(remark))
    del network  # Refitting may load the model again.

    scores = [
        *_loss_scores(losses),
        *(refitting.scores(erasers, torch_device) if refitting else ()),
    ]
    by_sentence = _by_sentence(losses, list(erasers), {number: text[number] for number in chosen})
    table = _table(scores, erasers).assign(method=method).reindex(columns=COLUMNS)
    return Erasure(table, _tests(losses, list(erasers)), subject, by_sentence, remark)


def _usable_sentences(
    source: ExtractingSource, text: Sequence[Sentence], max_pieces: int, path: AnyPath
) -> dict[int, Pieces]:
    """Return the pieces of the sentences that can be erased in, by their numbers in the file."""
    # A repeated sentence is no new evidence, and would narrow the intervals.
    firsts: dict[tuple[str, ...], int] = {}
    for number, sentence in enumerate(text):
        firsts.setdefault(sentence.identity, number)
    aligned = source.aligner.align([text[number] for number in firsts.values()])
    limit = min(max_pieces, source.shape.max_pieces)
    usable = {
        number: pieces
        for number, pieces in zip(firsts.values(), aligned, strict=True)
        if len(pieces.ids) <= limit and any(end > 1 for _, end in pieces.words)
    }
    if skipped := len(firsts) - len(usable):
        say(f"{path}: skipped as too long, or of one piece: {skipped} sentences.")
    return usable


def _subject(network: LanguageModel, layer: int, sentences: int, is_other_model: bool) -> str:
    source = network.source
    name = f"{source.label} (not the probe's model)" if is_other_model else source.label
    site = "" if source.options.site == "residual" else f" ({source.options.site})"
    task = "masked words" if network.is_masked else "next pieces"
    return f"{name}, layer {layer}{site}, predicting {task} in {sentences:,} sentences"


def _losses(network: LanguageModel, rows: Sequence[InputRow], erasers: Erasers) -> _Losses:
    """Run the model on each sentence, intact and under every eraser."""
    conditions = [(name, erased) for name in erasers for erased in erasers[name]]
    sums = np.zeros((1 + len(conditions), len(_METRICS), len(rows)))
    groups = network.grouped(rows)
    with bar("Erasing", len(groups), sum(len(row.ids) for row in rows)) as advance:
        for group in groups:
            batch = network.batch_of(group)
            changes = [erasure_of(batch, erasers[name][erased]) for name, erased in conditions]
            for number, predictions in enumerate(network.log_probabilities(batch, changes)):
                loss = -predictions[batch.predictions, batch.answers]
                if number == 0:
                    intact = predictions
                    intact_loss = loss
                divergence = (intact.exp() * (intact - predictions)).nansum(1)[batch.predictions]
                found = torch.stack([loss - intact_loss, divergence, loss]).cpu().numpy()
                np.add.at(sums[number].T, batch.sentences, found.T)
            advance(sum(len(row.ids) for row in group))
    by_condition = dict(zip(conditions, sums[1:], strict=True))
    by_condition |= {(name, "none"): sums[0] for name in erasers}
    return _Losses(by_condition, np.array([len(row.questions) for row in rows], float))


def _loss_scores(losses: _Losses) -> Iterator[dict[str, Any]]:
    sentences = effective_number(losses.questions)
    for (name, erased), sums in losses.sums.items():
        means = sums.sum(1) / losses.questions.sum()
        draws = resampled_ratio(sums, losses.questions)
        for metric, mean, its_draws in zip(_METRICS, means, draws, strict=True):
            low, high = mean_interval(float(mean), its_draws, sentences)
            condition = {"objective": name, "erased": erased}
            yield condition | {"metric": metric, "value": mean, "ci_low": low, "ci_high": high}


def _table(scores: list[dict[str, Any]], erasers: Erasers) -> pd.DataFrame:
    """Return the scores by objective, with the dimensions and the variance that were erased."""
    sizes = []
    for name, by_condition in erasers.items():
        for erased, draws in by_condition.items():
            share = float(np.mean([eraser.variance_share for eraser in draws]))
            sizes.append((name, erased, draws[0].dims, share))
        sizes.append((name, "none", 0, 0.0))
    described = pd.DataFrame(sizes, columns=["objective", "erased", "dims", "variance"])
    return described.merge(pd.DataFrame(scores))


def _tests(losses: _Losses, objectives: list[str]) -> pd.DataFrame:
    rows = []
    for name in objectives:
        for control in CONTROLS:
            gaps = losses.sums[name, "probe"][0] - losses.sums[name, control][0]
            difference = float(gaps.sum() / losses.questions.sum())
            draws = resampled_ratio(gaps, losses.questions)
            test = paired_test(difference, draws, effective_number(losses.questions))
            rows.append((name, control, *test))
    tests = pd.DataFrame(rows, columns=["objective", "control", *Difference._fields])
    return tests.assign(p=holm(tests["p"].tolist()))


def _by_sentence(
    losses: _Losses, objectives: list[str], sentences: Mapping[int, Sentence]
) -> pd.DataFrame:
    common = {
        "sentence": [number + 1 for number in sentences],
        "pieces": losses.questions.astype(int),
        "text": [sentence.written().text for sentence in sentences.values()],
    }
    tables = []
    for name in objectives:
        columns = {
            erased: losses.sums[name, erased][_METRICS.index("loss")] / losses.questions
            for erased in ("none", "probe", *CONTROLS)
        }
        columns["kl"] = losses.sums[name, "probe"][_METRICS.index("kl")] / losses.questions
        tables.append(pd.DataFrame({"objective": name} | common | columns))
    return pd.concat(tables, ignore_index=True)[SENTENCE_COLUMNS]
