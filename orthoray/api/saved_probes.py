"""Opening a saved probe for the commands that apply it to other text."""

from orthoray.probes.probe import Probe, require_plugins
from orthoray.structures import registry
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath


def as_probe(probe: Probe | AnyPath) -> Probe:
    return probe if isinstance(probe, Probe) else Probe.load(probe)


def check_registered(probe: Probe) -> None:
    """Raise InputError if one of the probe's objectives comes from a plugin that has not run."""
    require_plugins(probe)
    if lacking := sorted(set(probe.objectives).difference(registry.objectives())):
        raise InputError(f"the probe's {lacking[0]} is not built in; name its file with --plugin")
