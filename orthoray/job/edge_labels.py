"""Refusing a probe that reads labels from edges, where its structure has no labelled edges."""

from orthoray.probes.settings import Settings
from orthoray.structures.registry import structure_of


def check_edge_labels(settings: Settings) -> None:
    """Raise ValueError if the probe needs heads and labels that its structure does not give."""
    if settings.edge_labels is None:
        return
    structure = structure_of(settings.objectives[0])
    if not (structure.heads and structure.labels and structure.tree in ("edges", "auto")):
        raise ValueError(
            f"a {settings.kind} probe reads the labels of a tree's edges, which {structure.name} "
            "does not have; give it dep_distance, graph_distance, or a structure with heads and "
            "labels"
        )
