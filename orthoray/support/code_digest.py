"""A hash of a plugin's code, so that results are computed again when the plugin is edited.

The hash follows a function to all that it uses: its defaults and closure, and the constants,
functions, classes and modules that it names. It stops at libraries, whose functions count by their
names. It reads bytecode, so comments, docstrings and the file's location do not matter, but
Python's minor version does.
"""

import dataclasses
import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from orthoray.support.files import digest

_LIBRARY_FOLDERS = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
_INSTALLED = {"site-packages", "dist-packages"}
_LITERALS = type(None), type(...), bool, int, float, complex, str, bytes


def code_digest(plugin_object: Any, packages: Iterable[str] = ()) -> str:
    """Return the hash of a function, a class or an object that holds some.

    `packages` names installed packages that belong to the plugin, and so are no libraries. The
    package that defines `plugin_object` is always among them.
    """
    return digest(_Walk(plugin_object, packages).description)


def plugin_modules(plugin_object: Any, packages: Iterable[str] = ()) -> list[ModuleType]:
    """Return the imported modules whose code `code_digest` covers."""
    names = _Walk(plugin_object, packages).modules
    return [sys.modules[name] for name in sorted(names) if name in sys.modules]


class _Walk:
    """Describes an object in nested lists of strings."""

    def __init__(self, root: Any, packages: Iterable[str]) -> None:
        modules = [*packages, getattr(root, "__module__", None) or ""]
        self._packages = {name.partition(".")[0] for name in modules} - {"orthoray", "functools"}
        self._seen: dict[int, tuple[int, object]] = {}
        self.modules: set[str] = set()
        self.description = self._describe(root)

    def _is_library(self, module: str | None, file: str | None) -> bool:
        if (module or "").partition(".")[0] in self._packages:
            return False
        if file is None or file.startswith("<frozen"):
            return True
        path = Path(file)
        return not _INSTALLED.isdisjoint(path.parts) or any(
            map(path.is_relative_to, _LIBRARY_FOLDERS)
        )

    def _is_library_module(self, module: ModuleType) -> bool:
        folders = list(vars(module).get("__path__", ()))
        file = vars(module).get("__file__") or (folders[0] if folders else None)
        return module.__name__ != "__main__" and self._is_library(module.__name__, file)

    def _describe(self, value: Any) -> object:
        if isinstance(value, _LITERALS):
            return repr(value)
        if isinstance(value, tuple):
            return list(map(self._describe, value))
        if isinstance(value, set | frozenset):
            return sorted(map(self._describe, value), key=repr)
        if id(value) in self._seen:
            return f"object {self._seen[id(value)][0]} again"
        self._seen[id(value)] = len(self._seen), value  # Holding it keeps its id from being reused.
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> object:
        if isinstance(value, list):
            return self._describe(tuple(value))
        if isinstance(value, Mapping):
            return self._describe(tuple(value.items()))
        if isinstance(value, CodeType):
            return [
                [step.opname, self._describe(step.argval)]
                for step in dis.get_instructions(value)
                if step.opname not in ("NOP", "EXTENDED_ARG")
            ]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, MethodType):
            return self._describe((value.__func__, value.__self__))
        if isinstance(value, property | cached_property):
            return self._describe(value.fget if isinstance(value, property) else value.func)
        if hasattr(value, "__wrapped__"):
            return self._describe(value.__wrapped__)
        if hasattr(value, "detach"):
            return [str(value.dtype), self._describe(value.detach().cpu().double().numpy())]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        return [self._describe(type(value)), self._describe(_state(value))]

    def _function(self, function: FunctionType) -> object:
        code = function.__code__
        closure = tuple(map(_content, function.__closure__ or ()))
        module = function.__globals__.get("__name__")
        if self._is_library(module, code.co_filename):
            # A function that a library has made holds what the plugin gave it in its closure.
            wrapped = tuple(
                item for item in closure if isinstance(item, (FunctionType, *_LITERALS))
            )
            return [function.__module__, function.__qualname__, self._describe(wrapped)]
        self.modules.add(str(module))
        steps = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
        names = sorted({name for inner in _nested(code) for name in inner.co_names})
        loaded = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
        used = [function.__globals__[name] for name in loaded if name in function.__globals__]
        used += [*closure, *self._imported(steps, function.__globals__.get("__package__"))]
        defaults = function.__defaults__, function.__kwdefaults__
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        attributes = tuple(part for item in used for part in self._attributes(item, names, ()))
        return self._describe((arguments, code, defaults, tuple(used), attributes))

    def _imported(self, steps: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
        """Yield the plugin's modules that a function imports in its body."""
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for number, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level = steps[number - 2].argval
                name = resolve_name("." * level + step.argval, package)
                top = name.partition(".")[0]
                spec = None if top == "__main__" else find_spec(top)
                if spec and spec.has_location and not self._is_library(top, spec.origin):
                    yield import_module(name)

    def _attributes(
        self, module: object, names: list[str], parents: tuple[object, ...]
    ) -> Iterator[object]:
        """Yield what a plugin's module, or a module within it, holds under any of these names."""
        if not isinstance(module, ModuleType) or module in parents:
            return
        if self._is_library_module(module):
            return
        self.modules.add(module.__name__)
        for name in names:
            if name in vars(module) and not name.startswith("__"):
                yield vars(module)[name]
                yield from self._attributes(vars(module)[name], names, (*parents, module))

    def _class(self, kind: type) -> object:
        module = sys.modules.get(kind.__module__)
        if module is not None and self._is_library_module(module):
            return [kind.__module__, kind.__qualname__]
        self.modules.add(kind.__module__)
        members = [
            (name, member)
            for name, member in sorted(vars(kind).items())
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        ]
        return self._describe((kind.__bases__, tuple(members)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _content(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _state(value: Any) -> object:
    """Return what tells an object from others of its class."""
    if dataclasses.is_dataclass(value):  # Leaving defaults out lets a class gain a field.
        fields = [(field, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
        return {field.name: item for field, item in fields if item is not field.default}
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # An open file or a lock has no state that can be read.
        return None
    if isinstance(recipe, str):
        return recipe
    return tuple(list(part) if isinstance(part, Iterator) else part for part in recipe[1:])
