"""Which version of its solver each cell of a job has, so that no mean mixes two.

A cell that an older version finished is kept as it is. Any other is trained whole by the present
one. A search compares its cells, so they are kept, or trained again, together.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from orthoray.plan.released_names import scores_still_hold
from orthoray.plan.state import JobState
from orthoray.plan.trials import SOLVER_VERSIONS, Pair, Search, Trial


class CellGroup(NamedTuple):
    """Cells that must have one version: a single cell, or the candidates of a search."""

    cells: frozenset[Hashable]
    newest_version: int
    is_finished: Callable[[int], bool]
    """Says whether a version of the solver has finished the group."""


def keeping_finished_cells(state: JobState) -> JobState:
    """Return the job with the cells that an older solver finished set to that solver's version."""
    if not state.has_trials():
        return state
    kept = kept_versions(_groups(state))
    with_released_names = _paper_cells_as_released(state)

    def versioned(trial: Trial) -> Trial:
        if trial.cell in with_released_names:
            return replace(trial, keeps_released_name=True)
        return replace(trial, solver_version=kept[trial.cell]) if trial.cell in kept else trial

    plan = state.plan._replace(
        trials=[versioned(trial) for trial in state.plan.trials],
        searches=[
            replace(search, candidates=tuple(map(versioned, search.candidates)))
            for search in state.plan.searches
        ],
        pairs=[Pair(*map(versioned, pair)) for pair in state.plan.pairs],
    )
    return replace(state, plan=plan)


def is_superseded(state: JobState, trial: Trial) -> bool:
    """Return whether an older version of its solver had finished this trial."""
    return any(_are_done(state, [trial], version) for version in range(1, trial.solver_version))


def kept_versions(groups: Sequence[CellGroup]) -> dict[Hashable, int]:
    """Return the cells that stay with an older version, each with the newest that finished it."""
    kept: dict[Hashable, int] = {}
    undecided = [
        group
        for group in groups
        if group.newest_version > 1 and not group.is_finished(group.newest_version)
    ]
    for version in range(max(SOLVER_VERSIONS.values()) - 1, 0, -1):
        finished = [
            group
            for group in undecided
            if version < group.newest_version and group.is_finished(version)
        ]
        cells = _cells(finished) - _cells(set(groups) - set(finished))
        # A group that would be kept only in part is trained again, and may tear further groups.
        while torn := [g for g in finished if g.cells & cells and not g.cells <= cells]:
            cells -= _cells(torn)
        kept |= dict.fromkeys(cells, version)
        undecided = [group for group in undecided if not group.cells & cells]
    return kept


def _cells(groups: Iterable[CellGroup]) -> set[Hashable]:
    return {cell for group in groups for cell in group.cells}


def _seeds_by_cell(state: JobState) -> list[list[Trial]]:
    cells = defaultdict(list)
    for trial in state.plan.trials:
        cells[trial.cell].append(trial)
    return list(cells.values())


def _paper_cells_as_released(state: JobState) -> set[Hashable]:
    """Return the `paper` cells that a release has begun. That solver's numbers have not changed."""
    cells: set[Hashable] = set()
    searches = (search.candidates for search in state.plan.searches)
    for trials in (*_seeds_by_cell(state), *searches):
        if trials[0].settings.solver == "paper":
            released = [replace(trial, keeps_released_name=True) for trial in trials]
            done = list(filter(state.is_done, released))
            if done and all(scores_still_hold(state, trial) for trial in done):
                cells.update(trial.cell for trial in trials)
    return cells


def _groups(state: JobState) -> list[CellGroup]:
    def group(trials: Sequence[Trial], is_finished: Callable[[int], bool]) -> CellGroup:
        cells = frozenset(trial.cell for trial in trials)
        return CellGroup(cells, trials[0].solver_version, is_finished)

    groups = [group(seeds, partial(_are_done, state, seeds)) for seeds in _seeds_by_cell(state)]
    for search in state.plan.searches:
        groups.append(group(search.candidates, partial(_is_over, state, search)))
    return groups


def _are_done(state: JobState, trials: list[Trial], version: int) -> bool:
    versioned = (replace(trial, solver_version=version) for trial in trials)
    return all(state.is_done(trial) and _is_as_planned(state, trial) for trial in versioned)


def _is_over(state: JobState, search: Search, version: int) -> bool:
    candidates = tuple(replace(trial, solver_version=version) for trial in search.candidates)
    is_open = state.is_open(replace(search, candidates=candidates))
    return not is_open and all(_is_as_planned(state, trial) for trial in candidates)


def _is_as_planned(state: JobState, trial: Trial) -> bool:
    return not trial.is_named_as_released or scores_still_hold(state, trial)
