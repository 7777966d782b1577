"""What the cache knows of a model: its architecture, and what trying it has found."""

from pathlib import Path
from typing import NamedTuple

from orthoray.embeddings.checkpoint import Checkpoint
from orthoray.embeddings.loading import load_architecture
from orthoray.embeddings.locations import model_folders
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.source import ModelShape
from orthoray.embeddings.traits import Traits
from orthoray.storage.vector_cache import MODEL_CARD

_TYPES = {"shape": ModelShape, "parameters": int, "stored_dtype": str}


class ModelCard(NamedTuple):
    """The content of a model.json. The first six fields are those of `Architecture`."""

    shape: ModelShape
    parameters: int
    stored_dtype: str
    languages: list[str]
    vocabulary: int | None
    setup: str
    corrected: bool | None = None
    """As in `Traits`. It is None until the model has been tried."""
    weights: str = ""
    """A digest of the loaded weights. It is empty until the model has been tried."""
    has_sites: bool = False
    """Whether its attention and MLP sites have been found."""

    def with_traits(self, traits: Traits) -> "ModelCard":
        widths = traits.widths if len(set(traits.widths)) > 1 else ()
        return self._replace(
            shape=self.shape._replace(width=max(traits.widths), widths=widths),
            corrected=traits.corrected,
            weights=traits.weights_digest,
            has_sites=not traits.site_refusal,
        )

    def text(self, checkpoint: Checkpoint, options: ModelOptions) -> str:
        """Return the card's file, which also says what its folder holds, for `orthoray cache`."""
        about = {"name": checkpoint.name, "revision": checkpoint.revision}
        parts = {"shape": self.shape._asdict(), "options": options.unusual()}
        return MODEL_CARD.text(self._asdict() | parts | about)


def measured_card(checkpoint: Checkpoint, stored: ModelCard | None) -> ModelCard:
    """Return the stored card if it has the architecture, and otherwise measure that."""
    if stored is not None and stored.setup:
        return stored
    measured = ModelCard(*load_architecture(checkpoint.folders))
    if stored is None or stored.corrected is None:
        return measured
    return measured._replace(shape=stored.shape, corrected=stored.corrected)


def fullest_card(key: str, known: ModelCard | None = None) -> ModelCard | None:
    """Return the card that knows the most, out of this one and those stored under a model's key."""
    stored = (_read_card(folder / "model.json") for folder in model_folders(key))
    cards = filter(None, [known, *stored])
    return max(cards, key=lambda c: (c.has_sites, bool(c.weights), bool(c.setup)), default=None)


def _read_card(path: Path) -> ModelCard | None:
    if (stored := MODEL_CARD.read(path, _TYPES)) is None:
        return None
    stored["shape"] = ModelShape(**stored["shape"])
    return ModelCard(**{key: stored[key] for key in ModelCard._fields})
