"""Orthogonal structural probes, from one job file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from orthoray.api.embedding import embed
    from orthoray.api.erasing import erase
    from orthoray.api.running import run
    from orthoray.api.scoring import score_file
    from orthoray.api.subspaces import subspace_similarity
    from orthoray.api.tensors import fit, score
    from orthoray.corpus.sentence import Sentence
    from orthoray.probes.probe import Probe
    from orthoray.results.results import Results
    from orthoray.structures.registry import Context, Structure, register_structure
    from orthoray.support.errors import InputError, RunError

# Imported on first use: torch alone takes longer to load than `orthoray --help` may.
_MODULES = {
    "api.embedding": ["embed"],
    "api.erasing": ["erase"],
    "api.running": ["run"],
    "api.scoring": ["score_file"],
    "api.subspaces": ["subspace_similarity"],
    "api.tensors": ["fit", "score"],
    "corpus.sentence": ["Sentence"],
    "results.results": ["Results"],
    "probes.probe": ["Probe"],
    "structures.registry": ["Context", "Structure", "register_structure"],
    "support.errors": ["InputError", "RunError"],
}
__all__ = ["Context", "InputError", "Probe", "Results", "RunError", "Sentence", "Structure"]
__all__ += ["embed", "fit", "register_structure", "run", "score"]
__all__ += ["erase", "score_file", "subspace_similarity"]


def __getattr__(name: str) -> Any:
    for module in (module for module, names in _MODULES.items() if name in names):
        return getattr(import_module(f"orthoray.{module}"), name)
    raise AttributeError(f"module 'orthoray' has no attribute {name!r}")
