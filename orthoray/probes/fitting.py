"""One way in to both solvers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch

from orthoray.probes.axes import Prepared
from orthoray.probes.data import Split
from orthoray.probes.fast import fast_epochs
from orthoray.probes.paper import PaperSolver
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.training import Epoch


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Unused scaling weights decay into denormal numbers, which CPUs are very slow at."""
    before = bool(torch.tensor(1e-38, device="cpu") / 4 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


def epochs(
    settings: Settings, train: Split, dev: Split, prepared: Prepared | None = None
) -> Iterator[Epoch]:
    """Train, yielding after each epoch. The last epoch's probe is the result."""
    # A job's splits hold the targets of all its probes, and the others' must not shape this one.
    train, dev = train.only(settings.objectives), dev.only(settings.objectives)
    if settings.solver == "paper":
        solver = PaperSolver(settings, train, dev).epochs()
    else:
        solver = fast_epochs(settings, train, dev, prepared)
    curves: dict[str, list[float]] = defaultdict(list)
    while True:
        with _flushing_denormals(), torch.no_grad():
            epoch = next(solver, None)
        if epoch is None:
            return
        for name, value in epoch.figures.items():
            curves[name].append(value)
        yield Epoch(epoch.figures, partial(_with_curves, epoch.probe, curves))


def _with_curves(build: Callable[[], Probe], curves: dict[str, list[float]]) -> Probe:
    probe = build()
    probe.curves = {name: list(values) for name, values in curves.items()}
    return probe
