"""Taking a stack's steps. Each is tiny, so on CUDA it is captured once and replayed as a graph."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from orthoray.probes.solvers.stack import StackedProbes
from orthoray.support.errors import first_line

_PRUNE_EVERY = 10
_ALIGNED = 16
"""A GPU's matrix units want a multiple of this many columns."""
_CHECKED_STEPS = 2
"""One step could not show that a graph fails to move on to the next batch."""
_TOLERANCE = 0.01
"""How far a replay may differ from eager steps, as a share of what those steps changed."""

_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)
"""The streams that no stepper has. torch deals its few out in turn, so a new one may be in use."""


class Stepper:
    """Launches each step's operations from the host, and drops dead columns as it goes."""

    warning = ""

    def __init__(self, stack: StackedProbes) -> None:
        self.stack = stack

    def launch(self, steps: int) -> None:
        """Start so many steps. Nothing may touch the stack until `join` has been called."""
        for number in range(steps):
            if number % _PRUNE_EVERY == 0:
                self.stack.prune(multiple_of=1)
            self.stack.step()

    def join(self) -> None:
        """Make whatever is done next wait for the steps that were launched."""

    def close(self) -> None:
        """Give back what the stepper holds on the device."""


class GraphStepper(Stepper):
    """A stepper that replays the step as a CUDA graph, on a stream of its own.

    A graph holds addresses, so it is captured again when trials or columns have gone. It also holds
    the address of its stream's cuBLAS workspace, which is freed when any graph from that stream is
    destroyed (PyTorch's issue 193402). So a stream never has two graphs, and a graph is destroyed
    by `reset`, not whenever the garbage is collected.
    """

    def __init__(self, stack: StackedProbes) -> None:
        super().__init__(stack)
        self._device = stack.d.values.device
        idle = _idle_streams[self._device]
        self._stream = idle.pop() if idle else torch.cuda.Stream(self._device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._captured_shape: torch.Size | None = None

    def launch(self, steps: int) -> None:
        stack = self.stack
        stack.prune(_ALIGNED)
        if stack.d.values.shape != self._captured_shape:
            self._destroy_graph()
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            if self._graph is None and not self.warning and steps >= _CHECKED_STEPS:
                self._capture_and_check()
                steps -= _CHECKED_STEPS
            _repeat(stack.step if self._graph is None else self._graph.replay, steps)

    def join(self) -> None:
        torch.cuda.current_stream(self._device).wait_stream(self._stream)

    def close(self) -> None:
        self._stream.synchronize()
        self._destroy_graph()
        _idle_streams[self._device].append(self._stream)

    def _capture_and_check(self) -> None:
        """Take a few eager steps, and keep a graph if its replays take the same ones.

        The eager steps come first, since libraries cannot set themselves up under capture.
        """
        state = self.stack.state
        before = [tensor.clone() for tensor in state]
        _repeat(self.stack.step, _CHECKED_STEPS)
        expected = [tensor.clone() for tensor in state]
        try:
            graph = self._capture()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._give_up(f"CUDA could not capture the training step ({first_line(error)})")
            return
        _restore(state, before)
        _repeat(graph.replay, _CHECKED_STEPS)
        if not bool(torch.stack(list(map(_agrees, state, expected, before))).all()):
            self._give_up("A CUDA graph of the training step gave other numbers than the step")
        _restore(state, expected)

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Capture one step. `torch.cuda.graph` would first wait for the other stacks' streams."""
        graph = torch.cuda.CUDAGraph()
        self._graph = graph
        self._captured_shape = self.stack.d.values.shape
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            self.stack.step()
        finally:
            graph.capture_end()
        return graph

    def _give_up(self, cause: str) -> None:
        self._destroy_graph()
        self.warning = f"{cause}, so it runs eagerly, which is several times slower."

    def _destroy_graph(self) -> None:
        if self._graph is not None:
            self._stream.synchronize()
            self._graph.reset()
            self._graph = None
            torch.cuda.empty_cache()  # No later graph can use this one's memory until it is freed.


def _repeat(step: Callable[[], None], times: int) -> None:
    for _ in range(times):
        step()


def _restore(state: list[Tensor], values: list[Tensor]) -> None:
    for tensor, saved in zip(state, values, strict=True):
        tensor.copy_(saved)


def _agrees(found: Tensor, expected: Tensor, before: Tensor) -> Tensor:
    """Return whether a replay changed a tensor as the eager steps did. A trial may be NaN."""
    finite = expected.isfinite()
    error = (found - expected).where(finite, 0).double()
    change = (before - expected).where(finite, 0).double()
    return error.norm() <= _TOLERANCE * change.norm()


def stepper_for(stack: StackedProbes) -> Stepper:
    can_replay = stack.d.values.is_cuda and stack.is_traceable
    return GraphStepper(stack) if can_replay else Stepper(stack)
