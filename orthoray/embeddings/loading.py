"""Loading a model's architecture and weights with transformers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from orthoray.embeddings.alignment import Aligner
from orthoray.embeddings.folders import Folders
from orthoray.embeddings.languages import known_languages, tell_network
from orthoray.embeddings.library import load_config, reading
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.source import ModelShape
from orthoray.embeddings.tokenizer import load_tokenizer, tokenizer_digest
from orthoray.embeddings.weights import check_loaded, check_quantisation
from orthoray.support.files import digest

if TYPE_CHECKING:
    from orthoray.embeddings.placement import Placement

_UNSTATED_LIMIT = 8192
"""Pieces in a sentence, for a model that states no limit or a huge one."""
_BOOKKEEPING = frozenset(
    "_name_or_path architectures transformers_version dtype use_cache id2label label2id "
    "problem_type initializer_range output_attentions output_hidden_states".split()
)
"""Keys of a configuration that change no state of a trained model."""


class Architecture(NamedTuple):
    """What is known of a model without its weights."""

    shape: ModelShape
    parameters: int
    stored_dtype: str
    languages: list[str]
    """The codes that it can be told, one of which it then needs."""
    vocabulary: int | None
    """The number of pieces that have an embedding."""
    setup: str
    """A digest of what the configuration and the tokenizer do, however their files are written."""


def load_aligner(
    model: Path | Folders, language: str | None = None, vocabulary: int | None = None
) -> Aligner:
    tokenizer = load_tokenizer(model, language)
    with reading("tokenizer", Folders.of(model).tokenizer):
        return Aligner(tokenizer, vocabulary)


def load_architecture(model: Path | Folders) -> Architecture:
    """Build the model on the `meta` device, which takes no memory, and measure it."""
    import torch

    folders = Folders.of(model)
    config = load_config(folders.weights)
    with reading("configuration", folders.weights) as library:
        check_quantisation(config, folders.weights)
        stored_dtype = str(config.dtype or torch.float32).removeprefix("torch.")
        settings = _settings(config.to_dict())
        with torch.device("meta"):
            built = _build(library, config)
        network = probed_part(built)
        layers = text_config(network).num_hidden_layers
        width = text_config(network).hidden_size
    tokenizer = load_tokenizer(folders)
    limits = [*_position_limits(network), tokenizer.model_max_length, _UNSTATED_LIMIT]
    return Architecture(
        ModelShape(layers, width, int(min(limit for limit in limits if limit > 0))),
        sum(parameter.numel() for parameter in network.parameters()),
        stored_dtype,
        known_languages(network, tokenizer),
        _adapted_vocabulary(built, folders) or _vocabulary(network),
        digest([settings, tokenizer_digest(tokenizer)]),
    )


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    return {
        str(key): _settings(value) if isinstance(value, dict) else str(value)
        for key, value in config.items()
        if key not in _BOOKKEEPING and "drop" not in str(key)
    }


def text_config(network: Any) -> Any:
    config = network.config
    return config if getattr(config, "is_encoder_decoder", False) else config.get_text_config()


def _position_limits(network: Any) -> Iterator[int]:
    yield getattr(text_config(network), "max_position_embeddings", None) or 0
    for name, table in network.named_modules():
        # A table of positions that has a padding entry counts from after it, as RoBERTa's does.
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            yield len(table.weight) - table.padding_idx - 1


def _vocabulary(network: Any) -> int | None:
    with suppress(NotImplementedError):  # Models of characters hash them, and have no table.
        return getattr(network.get_input_embeddings(), "num_embeddings", None)
    return None


def _adapted_vocabulary(model: Any, folders: Folders) -> int | None:
    """Return the number of embeddings that an adapter was saved with, if it was."""
    if folders.adapter is None:
        return None
    from orthoray.embeddings.adapters import saved_vocabulary

    with reading("adapter", folders.adapter):
        return saved_vocabulary(probed_part(model), folders.adapter)


def _model_class(library: Any, config: Any) -> Any:
    """Return AutoModel, but for DPR's checkpoints, which it takes all for question encoders."""
    saved_as = next(iter(config.architectures or ()), "")
    is_dpr = config.model_type == "dpr" and saved_as in ("DPRContextEncoder", "DPRReader")
    return getattr(library, saved_as) if is_dpr else library.AutoModel


def _build(library: Any, config: Any, **how: Any) -> Any:
    if (kind := _model_class(library, config)) is library.AutoModel:
        return kind.from_config(config, trust_remote_code=False, **how)
    return kind._from_config(config, **how)


def probed_part(model: Any) -> Any:
    """Return what turns pieces into hidden states, out of whatever it is wrapped in."""
    # A T5 saved without its decoder is loaded with one, yet says that it has none.
    has_decoder = hasattr(model, "encoder") and hasattr(model, "decoder")
    if has_decoder and hasattr(model.encoder, "main_input_name"):
        return model.encoder
    if model.config.model_type == "dpr":
        return next(part for name, part in model.named_modules() if name.endswith("bert_model"))
    text = getattr(model, "language_model", model)
    return text.model if hasattr(text, "lm_head") else model  # Llama 4 always comes with a head.


@contextmanager
def _without_adapter(folders: Folders) -> Iterator[Path]:
    """Yield a folder of the base weights alone.

    transformers would apply an adapter beside them itself, and not say if it fitted no module.
    """
    if folders.adapter != folders.weights:
        yield folders.weights
        return
    with TemporaryDirectory(prefix="orthoray-base-") as folder:
        for path in folders._replace(adapter=None).files():
            if not path.name.startswith("adapter_"):
                Path(folder, path.name).symlink_to(path.absolute())
        yield Path(folder)


def load_pretrained(kind: Any, config: Any, folders: Folders, **how: Any) -> tuple[Any, Any]:
    """Return a model with its base weights, and transformers' report on loading them."""
    check_quantisation(config, folders.weights)
    with _without_adapter(folders) as folder:
        return kind.from_pretrained(
            folder, config=config, output_loading_info=True, trust_remote_code=False, **how
        )


def adapt(model: Any, probed: Any, folders: Folders) -> None:
    """Apply the adapter to a model and its `probed` part, if the folders have one."""
    if folders.adapter is None:
        return
    import torch

    from orthoray.embeddings.adapters import apply_adapter

    if (rows := _adapted_vocabulary(probed, folders)) not in (None, _vocabulary(probed)):
        with reading("adapter", folders.adapter), torch.random.fork_rng(devices=[]):
            model.resize_token_embeddings(rows, mean_resizing=False)
    apply_adapter(model, probed, folders.adapter)


def _random_model(library: Any, config: Any, folders: Folders, dtype: Any) -> Any:
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = _build(library, config, dtype=dtype)
        if rows := _adapted_vocabulary(model, folders):
            model.resize_token_embeddings(rows, mean_resizing=False)
    return model


def load_network(model: Path | Folders, options: ModelOptions, placement: "Placement") -> Any:
    """Return what turns pieces into hidden states: of an encoder-decoder, the encoder."""
    import torch

    folders = Folders.of(model)
    dtype = getattr(torch, options.dtype)
    config = load_config(folders.weights)
    with reading("weights", folders.weights) as library:
        if options.weights == "random":
            whole = _random_model(library, config, folders, dtype)
            placement.move(whole)
        else:
            kind = _model_class(library, config)
            whole, report = load_pretrained(
                kind, config, folders, dtype=dtype, **placement._asdict()
            )
            check_loaded(whole, probed_part(whole), report, folders.weights)
            adapt(whole, probed_part(whole), folders)
    network = probed_part(whole)
    tell_network(network, options.language)
    network.config.use_cache = False
    return network.eval().requires_grad_(False)
