"""The vector sources that a job may name, as `{source: NAME, ...}`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from orthoray.embeddings.model import open_model
from orthoray.embeddings.source import ModelShape, VectorSource
from orthoray.embeddings.stored import StoredVectors
from orthoray.support.code_digest import code_digest
from orthoray.support.errors import InputError, first_line, unknown
from orthoray.support.files import digest, file_digest

Factory = Callable[..., VectorSource]
TRANSFORMERS = "transformers"
STORED = "stored"
"""These two are the sources that a job's `model` and `vectors` stand for."""
_FACTORIES: dict[str, Factory] = {}


def register_source(name: str, factory: Factory) -> None:
    """Let a job name a source, as `{source: NAME, ...}`. A later one of the name replaces it.

    `factory` is a subclass of `VectorSource`, or a function that returns one. It is called with the
    model's other keys as keyword arguments. A job file's values are strings, and each is converted
    to the type of its parameter's annotation or, failing that, of its default.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise InputError(
            f"source {name!r}: use up to 40 lower-case letters, digits, `_` and `-` as its name"
        )
    if name in (TRANSFORMERS, STORED) and name in _FACTORIES:
        raise InputError(f"source {name!r}: is built in; give yours another name")
    if not callable(factory):
        raise InputError(f"source {name!r}: give its class, or a function that makes one")
    _FACTORIES[name] = factory


def source_names() -> list[str]:
    return list(_FACTORIES)


def open_source(source_name: str, keys: Mapping[str, Any], default_name: str) -> VectorSource:
    """Return the source that a job's keys describe, with defaults for what it leaves unnamed."""
    factory = _FACTORIES[source_name]
    arguments = _arguments(factory, keys)
    try:
        source = factory(**arguments)
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:  # A plugin's code may raise anything.
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"source: {source_name} failed ({cause}); mend its plugin") from error
    _check_interface(source_name, source)
    source.name = source.name or default_name
    source.key = source.key or _default_key(factory, source, arguments)
    source.revision = source.revision or source.key
    source._job_keys = {"source": source_name, "source_keys": dict(keys)}
    return source


def _arguments(factory: Factory, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys with their values converted for the factory, or raise InputError."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # An annotation names what only a type checker imports.
        signature = inspect.signature(factory)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    for key in keys:
        if key not in parameters and not takes_any:
            raise InputError(unknown("key", key, [*parameters, "source", "series", "step"]))
    for name, parameter in parameters.items():
        if name not in keys and parameter.default is parameter.empty:
            raise InputError(f"{name}: is required; add it")
    return {
        key: _converted(value, parameters[key]) if key in parameters else value
        for key, value in keys.items()
    }


def _converted(value: Any, parameter: inspect.Parameter) -> Any:
    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str):
        kind = type(parameter.default) if isinstance(parameter.default, int | float) else Any
    try:
        adapter = TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        return adapter.validate_python([value])[0]
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise InputError(f"{parameter.name}: {problem}, and is {value!r}") from None


def _check_interface(source_name: str, source: object) -> None:
    if not isinstance(source, VectorSource):
        raise InputError(
            f"source: {source_name} made a {type(source).__name__}; return an instance of a "
            "subclass of orthoray.VectorSource"
        )
    shape = getattr(source, "shape", None)
    if not isinstance(shape, ModelShape) or shape.layers < 0 or shape.width < 1:
        raise InputError(
            f"source: {source_name} has the shape {shape!r}; give it one such as "
            "orthoray.ModelShape(layers=0, width=64)"
        )


def _default_key(factory: Factory, source: VectorSource, arguments: Mapping[str, Any]) -> str:
    values = {key: _content_of(value) for key, value in arguments.items()}
    return digest([code_digest(factory), code_digest(type(source)), values])


def _content_of(value: Any) -> Any:
    """Return a value for a digest. A path stands for its files' content, wherever they are."""
    if isinstance(value, Mapping):
        return {str(key): _content_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_content_of, value))
    if isinstance(value, str | Path) and os.path.isfile(value):
        return {"file": file_digest(Path(value))}
    if isinstance(value, str | Path) and os.path.isabs(value) and os.path.isdir(value):
        files = filter(Path.is_file, Path(value).rglob("*"))
        return {"folder": {str(file.relative_to(value)): file_digest(file) for file in files}}
    return repr(sorted(value) if isinstance(value, set | frozenset) else value)


register_source(TRANSFORMERS, open_model)
register_source(STORED, StoredVectors)
