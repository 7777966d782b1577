"""One machine's examination, as lines to print."""

import platform
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

import torch

from orthoray.doctor.agreement import agreements
from orthoray.doctor.rates import WIDTH, Timed, measure_card, time_stack
from orthoray.plan.cards import Card
from orthoray.plan.execution import Device
from orthoray.support.devices import why_unusable
from orthoray.support.errors import first_line
from orthoray.support.files import size_text
from orthoray.support.version import __version__

_LIBRARIES = ("torch", "numpy", "transformers", "accelerate", "ray", "mlflow")


class Diagnosis(NamedTuple):
    is_sound: bool
    card: Card | None = None
    """The rates of a GPU that has passed."""


def examine(wanted: Device, show: Callable[[str], None]) -> Diagnosis:
    """Show the versions and devices, prove the device against the CPU, and time it."""
    for line in _inventory():
        show(line)
    device = torch.device("cpu")
    # A GPU that the driver shows and torch cannot use is the commonest fault of all.
    if wanted == "cuda" or (wanted == "auto" and torch.cuda.device_count()):
        if obstacle := why_unusable(device := torch.device("cuda", 0)):
            show(f"FAILED: {obstacle}.")
            return Diagnosis(False)
        show("Each kind of probe on GPU 0, against the CPU:")
    else:
        show("No GPU is tried. Each kind of probe on the CPU, against a second run there:")
    is_sound = True
    for kind, agrees, text in agreements(device):
        show(f"  {'ok' if agrees else 'FAILED':<8}{kind:<20}{text}")
        is_sound &= agrees
    if not is_sound:
        return Diagnosis(False)
    try:
        timed, card = (
            measure_card(device) if device.type == "cuda" else (time_stack(device, 1), None)
        )
    except RuntimeError as error:
        show(f"FAILED: a stack of width {WIDTH:,} did not run ({first_line(error)}).")
        return Diagnosis(False)
    show(_speed(timed, card))
    return Diagnosis(True, card)


def examine_quietly(wanted: Device) -> tuple[Diagnosis, list[str]]:
    """Return the verdict with its lines, for a machine whose output nobody sees."""
    lines: list[str] = []
    return examine(wanted, lines.append), lines


def _inventory() -> Iterator[str]:
    libraries = ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES)
    yield f"orthoray {__version__}, Python {platform.python_version()}, {libraries}"
    cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    system = f"{platform.system()} on {platform.machine()}"
    yield f"{platform.node()}: {system}; torch is built for {cuda}"
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        capability = f"compute capability {gpu.major}.{gpu.minor}"
        yield f"GPU {index}: {gpu.name}, {size_text(gpu.total_memory)}, {capability}"


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "missing"


def _speed(timed: Timed, card: Card | None) -> str:
    stack = f"a stack of {timed.trials}, for distances at width {WIDTH:,}"
    text = f"A step of {stack}, takes {1e3 * timed.seconds:.2f} ms."
    if card is None:
        return text
    return (
        f"{text} That is {1e6 * card.kernel_seconds:.1f} µs a kernel and "
        f"{size_text(card.bytes_a_second)} a second."
    )
