"""The paper's configurations (§4.3), as ways of grouping objectives into probes."""

from collections.abc import Sequence

PRESETS = ("I", "II", "A", "B", "C", "D", "E")
PAPER_OBJECTIVES = tuple(
    f"{structure}_{kind}"
    for structure in ("dep", "lex", "pos", "rnd")
    for kind in ("depth", "distance")
)
KIND_OF = {"I": "scaling", "II": "linear"}


def in_order(objectives: Sequence[str]) -> tuple[str, ...]:
    """One order for a set of objectives, so that how a job lists them changes nothing."""
    own = sorted(set(objectives) - set(PAPER_OBJECTIVES))
    return (*(name for name in PAPER_OBJECTIVES if name in objectives), *own)


def groups(preset: str, objectives: Sequence[str] = PAPER_OBJECTIVES) -> list[tuple[str, ...]]:
    """The objectives of each probe of a preset."""
    ordered = in_order(objectives)
    if preset == "B":
        structures = dict.fromkeys(name.partition("_")[0] for name in ordered)
        return [tuple(o for o in ordered if o.startswith(f"{s}_")) for s in structures]
    if preset in ("C", "D", "E"):
        ending = {"C": "_distance", "D": "_depth", "E": ""}[preset]
        chosen = tuple(name for name in ordered if name.endswith(ending))
        return [chosen] if chosen else []
    return [(name,) for name in ordered]


def preset_of(kind: str, objectives: Sequence[str]) -> str | None:
    """The preset that has such a probe, if one does."""
    if len(objectives) == 1:
        return {"scaling": "I", "linear": "II"}.get(kind, "A")
    if len(groups("B", objectives)) == 1:
        return "B"
    return next((p for p in "CDE" if groups(p) == [in_order(objectives)]), None)
