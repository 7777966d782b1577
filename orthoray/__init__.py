"""Orthogonal structural probes, from one job file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from orthoray.corpus.sentence import Sentence
    from orthoray.errors import InputError, RunError
    from orthoray.output.results import Results
    from orthoray.probes.probe import Probe
    from orthoray.runner import run
    from orthoray.structures import Context, Structure, register_structure
    from orthoray.tensors import fit, score

# Imported on first use: torch alone takes longer to load than `orthoray --help` may.
_HOMES = {
    "Context": "structures",
    "InputError": "errors",
    "Probe": "probes.probe",
    "Results": "output.results",
    "RunError": "errors",
    "Sentence": "corpus.sentence",
    "Structure": "structures",
    "fit": "tensors",
    "register_structure": "structures",
    "run": "runner",
    "score": "tensors",
}
__all__ = [
    "Context",
    "InputError",
    "Probe",
    "Results",
    "RunError",
    "Sentence",
    "Structure",
    "fit",
    "register_structure",
    "run",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orthoray' has no attribute {name!r}")
    return getattr(import_module(f"orthoray.{_HOMES[name]}"), name)
