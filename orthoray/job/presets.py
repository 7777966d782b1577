"""The paper's configurations (§4.3), as ways of grouping objectives into probes."""

from collections import defaultdict
from collections.abc import Sequence

from orthoray.structures.objective import Objective, readout_of

PRESETS = ("I", "II", "A", "B", "C", "D", "E")
_PAPER_READOUTS = ("depth", "distance")
PAPER_OBJECTIVES = tuple(
    Objective(structure, readout).name
    for structure in ("dep", "lex", "pos", "rnd")
    for readout in _PAPER_READOUTS
)
KIND_OF = {"I": "scaling", "II": "linear"}
"""The presets whose probes are not orthogonal ones."""
_ONLY_TARGETS = {"C": "distances", "D": "depths"}
_PRESET_OF_LONE = {"orthogonal": "A", "scaling": "I", "linear": "II"}


def in_order(objectives: Sequence[str]) -> tuple[str, ...]:
    """Return one order for a set of objectives, so that how a job lists them changes nothing."""
    others = sorted(set(objectives) - set(PAPER_OBJECTIVES))
    return (*(name for name in PAPER_OBJECTIVES if name in objectives), *others)


def groups(preset: str, objectives: Sequence[str] = PAPER_OBJECTIVES) -> list[tuple[str, ...]]:
    """Return the objectives of each probe of a preset."""
    if preset in _ONLY_TARGETS:
        wanted = _ONLY_TARGETS[preset]
        objectives = [name for name in objectives if readout_of(name).targets == wanted]
    probes: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name in in_order(objectives):
        probes[_probe_of(name, preset)] += (name,)
    return list(probes.values())


def _probe_of(objective: str, preset: str) -> str:
    """Return a name that the objectives of one of the preset's probes share."""
    if preset in ("C", "D", "E"):
        return preset
    return Objective.named(objective).structure if preset == "B" else objective


def preset_of(kind: str, objectives: Sequence[str]) -> str | None:
    """Return the preset that has such a probe, if one does.

    A kind of probe that the paper lacks stands as a preset of its own.
    """
    if len(objectives) == 1:
        return _PRESET_OF_LONE.get(kind, kind)
    readouts = {Objective.named(name).readout for name in objectives}
    if len(groups("B", objectives)) == 1 and readouts <= set(_PAPER_READOUTS):
        return "B"
    return next((preset for preset in "CDE" if groups(preset) == [in_order(objectives)]), None)
