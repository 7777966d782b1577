"""Gold depths and distances. Importing this package registers the built-in structures."""

from orthoray.structures import dependency, lexical, position, random
from orthoray.structures.registry import (
    Context,
    LexicalPairs,
    Structure,
    gold_values,
    objectives,
    register_structure,
    structure_of,
)

for _module in (dependency, lexical, position, random):
    register_structure(_module.STRUCTURE)

__all__ = [
    "Context",
    "LexicalPairs",
    "Structure",
    "gold_values",
    "objectives",
    "register_structure",
    "structure_of",
]
