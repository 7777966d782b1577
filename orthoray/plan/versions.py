"""Which version of its solver each cell of a job has, so that no mean mixes two.

A cell that an older version finished is kept as it is. Any other is trained whole by the present
one. A search compares its cells, so they are kept, or trained again, together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from orthoray.plan.released_names import scores_still_hold
from orthoray.plan.state import JobState
from orthoray.plan.trials import SOLVER_VERSIONS, Pair, Search, Trial


class Unit(NamedTuple):
    """A cell's seeds, or a search."""

    cells: frozenset[Trial]
    is_finished: Callable[[int], bool]
    """Whether this version of the solver has finished it."""


def keeping_finished_cells(state: JobState) -> JobState:
    """Return the job with the cells that an older solver finished set to that solver's version."""
    plan = state.plan
    if not state.folder.has_trials():
        return state
    kept, with_released_names = kept_versions(_units(state)), _paper_cells_as_released(state)

    def versioned(trial: Trial) -> Trial:
        if (cell := _cell(trial)) in with_released_names:
            return replace(trial, keeps_released_name=True)
        return replace(trial, solver_version=kept[cell]) if cell in kept else trial

    searches = [replace(s, candidates=tuple(map(versioned, s.candidates))) for s in plan.searches]
    pairs = [Pair(*map(versioned, pair)) for pair in plan.pairs]
    plan = plan._replace(trials=list(map(versioned, plan.trials)), searches=searches, pairs=pairs)
    return JobState(plan, state.folder)


def is_superseded(state: JobState, trial: Trial) -> bool:
    """Return whether an older version of its solver had finished this trial."""
    return any(_are_done(state, [trial], version) for version in range(1, trial.solver_version))


def _cell(trial: Trial) -> Trial:
    return trial.with_settings(seed=0)


def _cell_seeds(state: JobState) -> dict[Trial, list[Trial]]:
    cells = defaultdict(list)
    for trial in state.plan.trials:
        cells[_cell(trial)].append(trial)
    return cells


def _paper_cells_as_released(state: JobState) -> set[Trial]:
    """Return the `paper` cells that a release has begun. Its numbers are still today's."""
    cells: set[Trial] = set()
    searches = (search.candidates for search in state.plan.searches)
    for trials in (*_cell_seeds(state).values(), *searches):
        if trials[0].settings.solver == "paper":
            released = [replace(trial, keeps_released_name=True) for trial in trials]
            done = list(filter(state.is_done, released))
            if done and all(scores_still_hold(state, trial) for trial in done):
                cells.update(map(_cell, trials))
    return cells


def _units(state: JobState) -> list[Unit]:
    cells = _cell_seeds(state).items()
    units = [Unit(frozenset([cell]), partial(_are_done, state, own)) for cell, own in cells]
    return units + [
        Unit(frozenset(map(_cell, search.candidates)), partial(_is_over, state, search))
        for search in state.plan.searches
    ]


def _are_done(state: JobState, trials: list[Trial], version: int) -> bool:
    versioned = (replace(trial, solver_version=version) for trial in trials)
    return all(state.is_done(trial) and _is_as_planned(state, trial) for trial in versioned)


def _is_over(state: JobState, search: Search, version: int) -> bool:
    candidates = tuple(replace(trial, solver_version=version) for trial in search.candidates)
    is_open = state.is_open(replace(search, candidates=candidates))
    return not is_open and all(_is_as_planned(state, trial) for trial in candidates)


def _is_as_planned(state: JobState, trial: Trial) -> bool:
    return not trial.is_named_as_released or scores_still_hold(state, trial)


def kept_versions(units: Sequence[Unit]) -> dict[Trial, int]:
    """Return the cells that stay with an older version, and that version."""
    kept: dict[Trial, int] = {}
    open_units = [u for u in units if _newest(u) > 1 and not u.is_finished(_newest(u))]
    for version in range(max(SOLVER_VERSIONS.values()) - 1, 0, -1):
        finished = [u for u in open_units if version < _newest(u) and u.is_finished(version)]
        cells = _cells(finished) - _cells(set(units) - set(finished))
        while torn := [u for u in finished if u.cells & cells and not u.cells <= cells]:
            cells -= _cells(torn)
        kept |= dict.fromkeys(cells, version)
        open_units = [unit for unit in open_units if not unit.cells & cells]
    return kept


def _newest(unit: Unit) -> int:
    return next(iter(unit.cells)).solver_version


def _cells(units: Iterable[Unit]) -> set[Trial]:
    return {cell for unit in units for cell in unit.cells}
