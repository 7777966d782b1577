"""The readouts that an objective may name, and how a plugin's readouts reach the workers."""

import inspect
import pickle
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orthoray.readouts.depth import DEPTH
from orthoray.readouts.description import ReadoutDescription
from orthoray.readouts.distance import DISTANCE
from orthoray.readouts.head import HEAD
from orthoray.readouts.label import LABEL
from orthoray.readouts.metrics import STANDARD_METRICS, MetricDescription
from orthoray.readouts.polar import POLAR
from orthoray.readouts.readout import Readout
from orthoray.support.code_digest import code_digest, plugin_modules
from orthoray.support.errors import InputError, unknown

_BUILT_IN = {readout.name: readout for readout in (DEPTH, LABEL, DISTANCE, HEAD)}
"""A joint probe adds its objectives' gradients up in this order, and then its plugins' by name."""

READOUT_OF_KIND = {"polar": POLAR}
"""The readouts that a job asks for by `kind`. Each takes the place of its objective's readout."""

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class PackedReadout(NamedTuple):
    """A plugin's readout on its way from the driver to a worker. It is never written to a file."""

    description: ReadoutDescription
    content: bytes


@dataclass
class _Registered:
    """A plugin's readout, in the process that ran the plugin."""

    readout: Readout
    plugin: str
    module: str

    @cached_property
    def description(self) -> ReadoutDescription:
        code = code_digest(self.readout, [self.module])[:16]
        return replace(_described(self.readout), plugin=self.plugin, code=code, python=PYTHON)

    def packed(self) -> PackedReadout:
        """Return the readout with the code of the plugin's modules, which a worker may lack."""
        import cloudpickle

        with ExitStack() as stack:
            by_value = cloudpickle.list_registry_pickle_by_value()
            for module in plugin_modules(self.readout, [self.module]):
                if module.__name__ not in by_value:
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return PackedReadout(self.description, cloudpickle.dumps(self.readout))


@dataclass
class _Received:
    """A plugin's readout in a worker, which unpacks it only if a trial uses it."""

    sent: PackedReadout

    @property
    def description(self) -> ReadoutDescription:
        return self.sent.description

    @cached_property
    def readout(self) -> Readout:
        return pickle.loads(self.sent.content)

    def packed(self) -> PackedReadout:
        return self.sent


_plugins: dict[str, _Registered | _Received] = {}


def register_readout(readout: Readout) -> None:
    """Give every structure that has the readout's targets the objective `<structure>_<name>`.

    A later readout of the same name replaces an earlier one, but not a built-in one.
    """
    if not isinstance(readout, Readout):
        raise InputError(f"register_readout takes an orthoray.Readout, not {readout!r:.60}")
    if readout.name in _BUILT_IN or readout.name in READOUT_OF_KIND:
        raise InputError(f"readout {readout.name!r}: is built in; give yours another name")
    caller = inspect.stack(context=0)[1]
    spec = caller.frame.f_globals.get("__spec__")
    plugin = spec.name if spec else Path(caller.filename).name
    _plugins[readout.name] = _Registered(readout, plugin, spec.name if spec else "")


def readouts() -> list[Readout]:
    """Return the readouts that an objective may name."""
    return [*_BUILT_IN.values(), *(_plugins[name].readout for name in sorted(_plugins))]


def is_registered(name: str) -> bool:
    return name in _BUILT_IN or name in _plugins


def order_of(name: str) -> tuple[int, str]:
    """Return the key by which a joint probe sorts its objectives' readouts."""
    return list(_BUILT_IN).index(name) if name in _BUILT_IN else len(_BUILT_IN), name


def readout_named(name: str) -> Readout:
    if not is_registered(name):
        raise InputError(unknown("readout", name, [*_BUILT_IN, *sorted(_plugins)]))
    return _BUILT_IN[name] if name in _BUILT_IN else _plugins[name].readout


def describe(name: str) -> ReadoutDescription:
    return _plugins[name].description if name in _plugins else _described(readout_named(name))


def _described(readout: Readout) -> ReadoutDescription:
    return ReadoutDescription(readout.name, readout.targets, readout.metric)


def describe_metrics(name: str) -> dict[str, MetricDescription]:
    """Return the standard metrics, and those that a readout adds."""
    return STANDARD_METRICS | {
        metric.name: MetricDescription(metric.title or metric.name, "mean", metric.higher_is_better)
        for metric in readout_named(name).metrics
    }


def rehash(name: str) -> None:
    """Hash a plugin's readout anew: a constant that it reads may have changed since it was used."""
    if isinstance(entry := _plugins.get(name), _Registered):
        _plugins[name] = replace(entry)


def pack(name: str) -> PackedReadout:
    return _plugins[name].packed()


def pack_plugins() -> dict[str, PackedReadout]:
    """Return all plugins' readouts. One that cannot be packed was refused if the job uses it."""
    packed = {}
    for name in _plugins:
        with suppress(Exception):
            packed[name] = pack(name)
    return packed


def receive_plugins(packed: Mapping[str, PackedReadout]) -> None:
    """Register the driver's plugins in a worker."""
    for name, sent in packed.items():
        if name not in _plugins or _plugins[name].description != sent.description:
            _plugins[name] = _Received(sent)
