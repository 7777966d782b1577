"""Taking what other output folders have finished of a job into the job's own folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike

from orthoray.job.pins import Pin
from orthoray.output.copying import copy_scores, copy_trial
from orthoray.output.folder import OutputFolder
from orthoray.output.score_files import pair_name
from orthoray.plan.state import JobState
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath


def open_reused(paths: Sequence[AnyPath], own_folder: OutputFolder) -> tuple[OutputFolder, ...]:
    """Return the other output folders at these paths, or raise InputError if one is none."""
    if isinstance(paths, str | PathLike):
        raise InputError("reuse: give a list of output folders, as in ['runs/first']")
    folders = {folder.path: folder for folder in map(OutputFolder, paths)}
    folders.pop(own_folder.path, None)
    for folder in folders.values():
        try:
            folder.job()
        except InputError as error:
            raise InputError(f"--reuse: {error}") from None
    return tuple(folders.values())


def recorded_pins(folders: Sequence[OutputFolder]) -> dict[str, Pin]:
    """Return the commits that the folders have recorded. An earlier folder has precedence."""
    pins: dict[str, Pin] = {}
    for folder in folders:
        with suppress(InputError):  # The job's own folder may be new, or its job.json damaged.
            pins = folder.job()["pins"] | pins
    return pins


def reuse_notes(state: JobState) -> Iterator[str]:
    """Yield how many of the job's trials come from each reused folder."""
    if not state.reused:
        return
    counts = Counter(state.folder_with(trial) for trial in state.trials())
    for folder in state.reused:
        yield f"Reused: {counts[folder]:,} of the finished trials come from {folder.path}"


def take_reused(state: JobState) -> None:
    """Copy what the reused folders have finished and the job's own folder lacks."""
    alone = replace(state, reused=())
    # Scores go before their trials, while it is still known which folder each probe is from.
    _take_pairs(state, alone)
    _take_transfers(state, alone)
    _take_stops(state, alone)
    for trial in state.trials():
        if (source := state.folder_with(trial)) is not state.folder:
            copy_trial(trial.name, source, state.folder)


def _take_pairs(state: JobState, alone: JobState) -> None:
    for pair in state.plan.pairs:
        if state.is_parsed(pair) and not alone.is_parsed(pair):
            source = state.folder_with(pair.distance)
            copy_scores(f"pairs/{pair.distance.name}", source, state.folder)
            state.folder.forget_unfinished(pair_name(pair.distance.name))


def _take_transfers(state: JobState, alone: JobState) -> None:
    for trial in state.chosen():
        for transfer in state.transfers(trial):
            if state.is_scored(transfer) and not alone.is_scored(transfer):
                copy_scores(f"transfers/{transfer.name}", state.folder_with(trial), state.folder)
                state.folder.forget_unfinished(transfer.name)


def _take_stops(state: JobState, alone: JobState) -> None:
    """Record where a search has stopped a candidate elsewhere, so that it is not started again."""
    for search in state.plan.searches:
        for trial in alone.open_candidates(search):
            history = state.history(search, trial)
            if history is not None and not state.is_done(trial):
                state.folder.save_unfinished(
                    trial.name,
                    {"status": "stopped", "search": search.name, "standings": list(history)},
                )
