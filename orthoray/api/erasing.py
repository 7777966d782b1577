"""What a language model loses without a probe's subspace, for `orthoray erase`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from orthoray.api.embedding import device_named
from orthoray.api.probed_model import ModelChoice, check_known_words, model_of
from orthoray.api.scoring import as_probe
from orthoray.corpus.reader import read_words
from orthoray.embeddings.alignment import Pieces
from orthoray.embeddings.language_model import Batch, LanguageModel, States
from orthoray.evaluation.erasure import Variance, erased, random_subspace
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

METRICS = "loss_increase", "kl"
CONTROLS = "random", "variance_matched"
COLUMNS = ["objective", "erased", "dims", "metric", "value", "ci_low", "ci_high", "variance"]
_DRAWS = 8
"""Of each control. Sentences take them in turn, so that no one draw's luck decides."""

Condition = tuple[str, str]
"""An objective, and what is erased."""


@dataclass(frozen=True)
class Erasure:
    table: pd.DataFrame
    """The rows of erasure.csv, in nats a predicted piece. `variance` is the share erased."""
    tests: pd.DataFrame
    """Per objective and control: the probe's rise in loss less the control's, by a paired test."""
    subject: str
    """The model, the layer, the task and the number of sentences."""
    other_model: str | None = None
    """Names both models, if this was not the probe's own."""


@tensor_float_32(False)
def erase(
    probe: Probe | AnyPath,
    path: AnyPath,
    *,
    sentences: int | None = None,
    treebank: str | None = None,
    model: str | None = None,
    device: Device = "auto",
    language: str | None = None,
    other_model: bool = False,
    allow_unknown: bool = False,
) -> Erasure:
    """Remove each objective's subspace from the probe's model as it reads a CoNLL-U file.

    Args:
        sentences: Use only so many of the file's, spread evenly.
        treebank: Whose rotation and language to use, where the probe has several.
        model: Where the probe's model is, if it has moved.
        language: The file's language, for a model that is told one, in place of the job's.
        other_model: Go on although the model is not the one that the probe was trained on.
        allow_unknown: Go on although much of the text is only the unknown piece.
    """
    probe, place = as_probe(probe).for_treebank(treebank), device_named(device)
    layer = probe.origin.get("layer", 0)
    # A repeated sentence is no new evidence, and would narrow the intervals.
    words = list(dict.fromkeys(map(tuple, read_words(Path(path)))))
    source, remark = model_of(probe, ModelChoice(model, treebank, language, other_model), words)
    pieces = source.aligner.align(words)
    limit = min(probe.origin["max_pieces"], source.shape.max_pieces)
    usable = [number for number, own in enumerate(pieces) if 1 < len(own.ids) <= limit]
    if len(usable) < 2 or (sentences is not None and sentences < 2):
        raise InputError(
            f"{path}: erasure takes two different sentences or more that fit the model"
        )
    if len(usable) < len(pieces):
        say(f"{path}: skipped as too long, or of one piece: {len(pieces) - len(usable)} sentences.")
    count = min(sentences or len(usable), len(usable))
    chosen = [usable[index] for index in np.linspace(0, len(usable), count, False, dtype=int)]
    check_known_words(source, [words[number] for number in chosen], str(path), allow_unknown)
    network = LanguageModel(source, layer, place)
    task = "masked words" if network.is_masked else "next pieces"
    bases = {name: subspace(probe, name) for name in probe.objectives}
    table, tests = measure_erasure(network, [pieces[number] for number in chosen], bases)
    name = source.label + " (not the probe's model)" * bool(remark)
    subject = f"{name}, layer {layer}, predicting {task} in {len(chosen):,} sentences"
    return Erasure(table, tests, subject, remark)


def measure_erasure(
    network: LanguageModel, sentences: Sequence[Pieces], bases: Mapping[str, Tensor]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return an `Erasure`'s table and tests, for these subspaces and their controls."""
    batches = list(network.batches(sentences))
    mean, variance = _moments(network, batches)
    conditions = {("", "none"): torch.zeros(1, len(mean), 0)} | dict(_conditions(bases, variance))
    losses, counts = _losses(network, batches, conditions, mean, len(sentences))
    values, rows, tests = losses.sum(-1) / counts.sum(), [], []
    draws = dict(
        zip(conditions, zip(values, resampled_ratio(losses, counts), strict=True), strict=True)
    )
    for name in bases:
        for what in ("probe", *CONTROLS, "none"):
            key = (name if what != "none" else "", what)
            own, (value, resamples) = conditions[key], draws[key]
            share = float(np.mean(list(map(variance.share, own))))
            for metric, loss, loss_draws in zip(METRICS, value, resamples, strict=True):
                ends = mean_interval(float(loss), loss_draws, effective_number(counts))
                rows.append((name, what, own.shape[2], metric, loss, *ends, share))
        for control in CONTROLS:
            gaps = (
                a[0] - b[0] for a, b in zip(draws[name, "probe"], draws[name, control], strict=True)
            )
            tests.append(
                (
                    name,
                    control,
                    *paired_test(float(next(gaps)), next(gaps), effective_number(counts)),
                )
            )
    tested = pd.DataFrame(tests, columns=["objective", "control", *Difference._fields])
    return pd.DataFrame(rows, columns=COLUMNS), tested.assign(p=holm(tested["p"].tolist()))


def _moments(network: LanguageModel, batches: list[Batch]) -> tuple[Tensor, Variance]:
    """Return the mean and the covariance of the states that will be changed."""
    count, sums, squares = 0, torch.zeros(()), torch.zeros(())
    with bar("Measuring the layer", len(batches), len(batches)) as advance:
        for batch in batches:
            states = network.states(batch)[batch.of_words].double()
            count, sums = count + len(states), sums + states.sum(0).cpu()
            squares = squares + (states.T @ states).cpu()
            advance(1)
    mean = sums / count
    return mean.float(), Variance(squares / count - mean.outer(mean))


def _conditions(
    bases: Mapping[str, Tensor], variance: Variance
) -> Iterator[tuple[Condition, Tensor]]:
    for name, basis in bases.items():
        yield (name, "probe"), basis[None]
        yield (
            (name, "random"),
            torch.stack([random_subspace(len(basis), basis.shape[1], n) for n in range(_DRAWS)]),
        )
        yield (
            (name, "variance_matched"),
            torch.stack([variance.matched_subspace(basis, n) for n in range(_DRAWS)]),
        )


def _losses(
    network: LanguageModel,
    batches: list[Batch],
    conditions: Mapping[Condition, Tensor],
    mean: Tensor,
    sentences: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return sums by condition, metric and sentence, and each sentence's number of questions."""
    losses, counts = np.zeros((len(conditions), len(METRICS), sentences)), np.zeros(sentences)
    with bar("Erasing", len(batches), sum(batch.ids.numel() for batch in batches)) as advance:
        for batch in batches:
            intact = network.log_probabilities(batch)
            owners = np.array(batch.numbers)[batch.asked.nonzero()[:, 0].cpu().numpy()]
            np.add.at(counts, owners, 1)
            for sums, draws in zip(losses, conditions.values(), strict=True):
                own = draws[torch.tensor(batch.numbers) % len(draws)] if len(draws) > 1 else draws
                gaps = intact - network.log_probabilities(
                    batch, partial(_without, batch, own, mean)
                )
                found = gaps.gather(1, batch.answers[:, None])[:, 0], (intact.exp() * gaps).sum(1)
                for total, values in zip(sums, found, strict=True):
                    np.add.at(total, owners, values.cpu().numpy())
            advance(batch.ids.numel())
    return losses, counts


def _without(batch: Batch, bases: Tensor, mean: Tensor, states: States) -> States:
    changed = erased(states, bases.to(states.device), mean.to(states.device))
    return changed.where(batch.of_words[..., None], states)
