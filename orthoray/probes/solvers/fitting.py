"""One way in to both solvers."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import torch

from orthoray.probes.data import Split
from orthoray.probes.probe import Probe
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import PrincipalAxes
from orthoray.probes.solvers.fast import FastSolver
from orthoray.probes.solvers.paper import PaperSolver
from orthoray.probes.solvers.training import DivergedError, Epoch
from orthoray.support.products import tensor_float_32


@contextmanager
def _arithmetic() -> Iterator[None]:
    """Turn off autograd, reduced precision and denormal numbers.

    Unused scaling weights decay into denormal numbers, and CPUs are very slow at those. A caller's
    inference mode is left too, since a readout may turn autograd on for its own part of a step.
    """
    before = bool(torch.tensor(1e-38, device="cpu") / 4 == 0)
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode(False), torch.no_grad(), tensor_float_32(False):
            yield
    finally:
        torch.set_flush_denormal(before)


class Training:
    """The epochs of a stack: `fast` trials of one shape, or one `paper` trial.

    Iterating yields, after each epoch, the updates of the trials that took part, by their numbers.
    A trial ends with an epoch that is `last`, with an error, or when it is put in `stopped`.
    An empty update means that steps are under way, and that the caller may launch other work.
    """

    def __init__(
        self,
        trials: Sequence[Settings],
        train: Split,
        dev: Split,
        axes: PrincipalAxes | None = None,
        starts: Sequence[Probe] = (),
    ) -> None:
        self.stopped: set[int] = set()
        self._epochs = _solve(trials, train, dev, axes, starts, self.stopped)
        self._curves: list[dict[str, list[float]]] = [defaultdict(list) for _ in trials]

    def __iter__(self) -> Generator[dict[int, Epoch | DivergedError], None, None]:
        with closing(self._epochs):  # A solver may hold a CUDA graph, which must end in its turn.
            while True:
                with _arithmetic():
                    epochs = next(self._epochs, None)
                if epochs is None:
                    return
                yield {number: self._checked(number, epoch) for number, epoch in epochs.items()}

    def _checked(self, number: int, epoch: Epoch) -> Epoch | DivergedError:
        if not all(map(math.isfinite, epoch.figures.values())):
            self.stopped.add(number)
            return DivergedError(
                f"the loss is not finite at step {epoch.figures['step']:.0f}; "
                "check the vectors for huge values, or lower λ"
            )
        for name, value in epoch.figures.items():
            self._curves[number][name].append(value)
        return replace(epoch, probe=partial(_with_curves, epoch.probe, self._curves[number]))


def _solve(
    trials: Sequence[Settings],
    train: Split,
    dev: Split,
    axes: PrincipalAxes | None,
    starts: Sequence[Probe],
    stopped: set[int],
) -> Generator[dict[int, Epoch], None, None]:
    if trials[0].solver == "fast":
        yield from FastSolver(trials, train, dev, axes, starts).epochs(stopped)
        return
    [settings] = trials
    solver = PaperSolver(settings, train.only(settings.objectives), dev.only(settings.objectives))
    for epoch in solver.epochs():
        yield {0: epoch}
        if stopped:
            return


def _with_curves(build: Callable[[], Probe], curves: dict[str, list[float]]) -> Probe:
    with _arithmetic():
        probe = build()
    probe.curves = {name: list(values) for name, values in curves.items()}
    return probe


def fit_one(settings: Settings, train: Split, dev: Split) -> Probe:
    """Train a single probe to its end, and return it on the vectors' device."""
    for updates in filter(None, Training([settings], train, dev)):
        if isinstance(epoch := updates[0], DivergedError):
            raise epoch
    assert isinstance(epoch, Epoch)
    if epoch.warning:
        warnings.warn(epoch.warning, RuntimeWarning, stacklevel=3)
    return epoch.probe().to(train.vectors.device)
