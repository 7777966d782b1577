"""Writing outcomes to the output folder. The driver is its only writer."""

import errno
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from orthoray.output.folder import OutputFolder, pair_name
from orthoray.output.records import UnfinishedRecord
from orthoray.output.sentence_files import BySplit, part_name
from orthoray.plan.trials import Transfer, Trial
from orthoray.support.progress import duration, say
from orthoray.sweep.stacks import NOT_FINITE, Evaluated, Failed, Finished, are_finite

_SECONDS_BETWEEN_REFRESHES = 300


def failure_of(error: BaseException) -> Failed:
    """Return the innermost cause of a task's error.

    Ray wraps a task's exception, once for each task that it passed through.
    """
    while isinstance(cause := getattr(error, "cause", None), BaseException):
        error = cause
    return Failed.of(error)


def _numbered_as_in_the_job(trial: Trial, sentences: BySplit) -> BySplit:
    """Return a trial's scores by sentence, with an empty place for each that it alone leaves out.

    So a control's scores on train line up with the baseline's, and with those of other probes.
    """
    numbered = dict(sentences)
    for place, member in enumerate(trial.data.members):
        if member is member.whole or (part := part_name("train", place)) not in sentences:
            continue
        scores, lengths = sentences[part], member.whole.targets.lengths["train"]
        numbers = np.flatnonzero(member.kept["train"][member.whole.kept["train"]])
        sums, counts = (
            np.zeros((len(own), len(lengths)), own.dtype) for own in (scores.sums, scores.counts)
        )
        sums[:, numbers], counts[:, numbers] = scores.sums, scores.counts
        numbered[part] = replace(
            scores, sums=sums, counts=counts, lengths=lengths, tallied=numbers[scores.tallied]
        )
    return numbered


class Recorder:
    def __init__(self, folder: OutputFolder, wait: float, refresh: Callable[[], object]) -> None:
        self._folder = folder
        self.on_settled: Callable[[Trial], None] = lambda _: None
        self._wait = wait
        self._warn_once = cache(lambda warning: say(f"Warning: {warning}"))
        self._refresh = refresh
        self._refreshed = time.monotonic()

    def record(self, trial: Trial, outcome: Finished | Failed) -> None:
        if isinstance(outcome, Failed):
            say(f"Trial {trial.name} failed: {outcome.cause}")
            return self.record_unfinished(trial, {"status": "failed", "cause": outcome.cause})
        if outcome.warning:
            self._warn_once(outcome.warning)
        outcome.probe.origin = trial.origin()
        sentences = _numbered_as_in_the_job(trial, outcome.sentences)
        self.retry_on_full_disk(
            self._folder.save_trial, trial.name, outcome.probe, outcome.scores, sentences
        )
        self._settled(trial)

    def record_unfinished(self, trial: Trial, record: UnfinishedRecord) -> None:
        self.retry_on_full_disk(self._folder.save_unfinished, trial.name, record)
        self._settled(trial)

    def record_failed_pairs(self, distance_trials: list[str], failure: Failed) -> None:
        record = UnfinishedRecord(status="failed", cause=failure.cause)
        for trial in distance_trials:
            say(f"Parsing with {trial} and its depth probe failed: {failure.cause}")
            self.retry_on_full_disk(self._folder.save_unfinished, pair_name(trial), record)

    def record_transfer(self, transfer: Transfer, outcome: Evaluated | Failed) -> None:
        if isinstance(outcome, Evaluated) and are_finite(outcome.rows):
            return self.retry_on_full_disk(self._folder.save_transfer, transfer.name, *outcome)
        cause = (outcome if isinstance(outcome, Failed) else NOT_FINITE).cause
        say(f"Scoring {transfer.trial.name} on {transfer.target.name} failed: {cause}")
        record = UnfinishedRecord(status="failed", cause=cause)
        self.retry_on_full_disk(self._folder.save_unfinished, transfer.name, record)

    def _settled(self, trial: Trial) -> None:
        self.on_settled(trial)
        if time.monotonic() > self._refreshed + _SECONDS_BETWEEN_REFRESHES:
            self.retry_on_full_disk(self._refresh)
            self._refreshed = time.monotonic()

    def retry_on_full_disk(self, write: Callable[..., object], *arguments: object) -> None:
        """On a full disk, hold what is finished and try again until room is made or time is up."""
        deadline = None
        while True:
            try:
                write(*arguments)
                return
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + self._wait
                    say(f"The disk is full. Waiting up to {duration(self._wait)} (--wait).")
                if time.monotonic() >= deadline:
                    raise
                time.sleep(1)
