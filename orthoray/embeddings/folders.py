"""Which files make a model, and which folders hold them."""

from pathlib import Path
from typing import NamedTuple

SMALL_FILES = ("*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.tiktoken")
# In order of preference: a repository often holds the same weights in both forms.
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
ADAPTER_CONFIG = "adapter_config.json"
_VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab*", "*.model", "*.spm", "*.tiktoken")
_LOADED_TEXTS = ("*config.json", "*.index.json", "*token*", "tekken.json", "*vocab*", "merges.txt")


class Folders(NamedTuple):
    """Where a model's parts are. Only an adapter without its base has more than one folder."""

    weights: Path
    tokenizer: Path
    adapter: Path | None

    @classmethod
    def of(cls, model: "Path | Folders") -> "Folders":
        if isinstance(model, Folders):
            return model
        return cls(model, model, model if has_adapter(model) else None)

    def files(self) -> list[Path]:
        """Return the files that make the same model when they are copied into one folder."""
        files = [path for path in small_files(self.tokenizer) if not _is_of_network(path)]
        files += filter(_is_of_network, small_files(self.weights))
        files += weight_files(self.weights)
        if self.adapter is not None:
            files += [self.adapter / ADAPTER_CONFIG, *adapter_weights(self.adapter)]
        return sorted({path.name: path for path in files}.values())


def _is_of_network(path: Path) -> bool:
    return path.name == "config.json" or path.name.endswith(".index.json")


def is_loaded(path: Path) -> bool:
    """Return whether one of a folder's files may be read with the model, as a log is not."""
    return path.suffix not in (".json", ".txt") or any(map(path.match, _LOADED_TEXTS))


def small_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in SMALL_FILES for path in folder.glob(pattern))


def weight_files(folder: Path) -> list[Path]:
    return _first_found(folder, WEIGHT_FILES)


def adapter_weights(folder: Path) -> list[Path]:
    return _first_found(folder, ADAPTER_WEIGHTS)


def has_adapter(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).is_file()


def has_vocabulary(folder: Path) -> bool:
    return bool(_first_found(folder, _VOCABULARIES))


def _first_found(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    """Return the files of the first pattern that has any."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])
