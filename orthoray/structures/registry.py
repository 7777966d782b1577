"""The structures that a job may name, and the objectives that they give."""

import re
from typing import get_args

from orthoray.readouts.registry import readouts
from orthoray.structures import (
    constituency,
    dependency,
    graph,
    lexical,
    position,
    random,
    word_type,
)
from orthoray.structures.needs import NEEDS
from orthoray.structures.objective import Objective
from orthoray.structures.structure import Baseline, Structure, TreeKind
from orthoray.support.errors import InputError, unknown

BUILT_IN = tuple(
    module.STRUCTURE
    for module in (dependency, lexical, position, random, constituency, graph, word_type)
)
_STRUCTURES: dict[str, Structure] = {}


def register_structure(structure: Structure) -> None:
    """Let jobs name the structure's objectives. A later one of the same name replaces it."""
    if not isinstance(structure, Structure):
        raise InputError(f"register_structure takes an orthoray.Structure, not {structure!r:.60}")
    if fault := _fault(structure):
        raise InputError(f"structure {structure.name!r}: {fault}")
    _STRUCTURES[structure.name] = structure


def _fault(structure: Structure) -> str | None:
    if not re.fullmatch(r"[a-z][a-z0-9]{0,19}", str(structure.name)):
        return "use up to 20 lower-case letters and digits as its name"
    if not isinstance(structure.needs, tuple | list):
        return 'give `needs` as a list, such as ["misc"]'
    for need in structure.needs:
        if need not in NEEDS:
            return f"needs: {unknown('field', need, NEEDS)}"
    if structure.tree not in (*get_args(TreeKind), "auto", None):
        return f'`tree` must be "edges", "brackets", "auto" or None, not {structure.tree!r}'
    baselines = structure.baselines
    if not isinstance(baselines, tuple | list) or not all(
        isinstance(baseline, Baseline) and re.fullmatch(r"[a-z][a-z0-9_]{0,29}", baseline.name)
        for baseline in baselines
    ):
        return "give `baselines` as a list of orthoray.Baseline, with names like `next_word`"
    if len({baseline.name for baseline in baselines}) < len(baselines):
        return "give each of its baselines another name"
    return None


def structures() -> list[Structure]:
    return list(_STRUCTURES.values())


def objectives() -> list[str]:
    """Return the names of all objectives that a job may ask for."""
    return [
        Objective(structure.name, readout.name).name
        for structure in structures()
        for readout in sorted(readouts(), key=lambda readout: readout.has_labels)
        if getattr(structure, readout.targets) is not None
    ]


def structure_of(objective: str) -> Structure:
    return _STRUCTURES[Objective.named(objective).structure]


for _structure in BUILT_IN:
    register_structure(_structure)
