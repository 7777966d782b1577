"""The ways in which a model can be run and read. Each of them changes its vectors."""

from typing import Literal, NamedTuple

Precision = Literal["float32", "float16", "bfloat16"]
Site = Literal["residual", "attention", "mlp"]
Pooling = Literal["mean", "first", "last"]
Spacing = Literal["words", "natural"]


class ModelOptions(NamedTuple):
    """The keys of a job's model that determine its vectors."""

    weights: str = "pretrained"
    dtype: str = "float32"
    language: str | None = None
    site: str = "residual"
    pooling: str = "mean"
    spacing: str = "words"
    prefix: str = ""

    def unusual(self) -> dict[str, str]:
        """Return the options other than `weights` that are not at their default."""
        changed = self._asdict().items() - self._field_defaults.items()
        return {key: value for key, value in sorted(changed) if key != "weights"}

    def of_network(self) -> "ModelOptions":
        """Return only the options that change the loaded network, and not how it is read."""
        return ModelOptions(self.weights, self.dtype, self.language)


class Reading(NamedTuple):
    """One set of word vectors that a forward pass gives."""

    site: str
    pooling: str
    layer: int
