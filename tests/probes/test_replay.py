"""When graphs are captured and replayed, on a CPU. test_devices.py does it on CUDA itself."""

from collections import defaultdict
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from orthoray.probes.settings import Settings
from orthoray.probes.solvers import fast, replay
from orthoray.probes.solvers.fitting import Training
from orthoray.probes.solvers.stack import StackedProbes
from tests.elsewhere import is_composite
from tests.stacks import (
    CASES,
    advancing,
    eagerly,
    maps,
    stack_of,
    through_changes,
    two_structures,
    varied,
)


class Stream:
    """Has a cuBLAS workspace, which its graphs use and which destroying any of them frees."""

    current = None

    def __init__(self, device=None):
        self.workspace = self.wait_stream = self.synchronize = Mock()

    @contextmanager
    def entered(self):
        Stream.current = self
        yield
        Stream.current = None


class Graph(TorchDispatchMode):
    """As on CUDA, capture changes nothing, and replay uses the captured tensors and no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.stream, self.replays = [], None, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        kwargs = kwargs or {}
        if is_composite(operation):
            with self:
                return operation.decompose(*args, **kwargs)
        result = args[0] if operation._schema.is_mutable else operation(*args, **kwargs)
        if not operation.is_view:
            self.calls.append((operation, args, kwargs, result))
        return result if operation._schema.returns else None

    def capture_begin(self, capture_error_mode):
        self.stream, self.workspace = Stream.current, Stream.current.workspace
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def reset(self):
        self.stream.workspace, self.stream = Mock(), None

    @torch.inference_mode()
    def replay(self):
        assert self.workspace is self.stream.workspace, "an illegal memory access"
        assert Stream.current is self.stream, "the workspace is another stream's"
        self.replays += 1
        for operation, args, kwargs, result in self.calls:
            found = operation(*args, **kwargs)
            if not operation._schema.is_mutable:
                for target, values in zip(tree_leaves(result), tree_leaves(found), strict=True):
                    target.copy_(values)


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    made = []

    def new_graph():
        assert all(graph.stream is not Stream.current for graph in made), "a stream has two graphs"
        made.append(Graph())
        return made[-1]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", new_graph)
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", Stream.entered)
    monkeypatch.setattr(torch.cuda, "current_stream", Stream)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    monkeypatch.setattr(replay, "_idle_streams", defaultdict(list))
    monkeypatch.setattr("orthoray.support.products._on_one_core", lambda _: False)
    return made


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_replayed_steps_are_the_steps_also_after_trials_and_columns_go(options, graphs):
    eager, replayed = (stack_of(varied(options)) for _ in range(2))
    through_changes(eager, eagerly(eager))
    through_changes(replayed, advancing(stepper := replay.GraphStepper(replayed)))
    assert (len(graphs), stepper.warning) == (2 if eager.v is None else 3, "")
    assert maps(eager)[0].any()
    assert torch.equal(maps(replayed), maps(eager))
    assert torch.equal(replayed.summed_loss, eager.summed_loss)


def test_if_capture_fails_no_step_is_lost_and_it_is_not_tried_again(graphs, monkeypatch):
    step = StackedProbes.step
    monkeypatch.setattr(
        StackedProbes, "step", lambda stack: (step(stack), stack.summed_loss[0].item())
    )
    eager, fallen_back = (stack_of(varied(CASES["distance"])) for _ in range(2))
    replay.Stepper(eager).launch(7)
    stepper = replay.GraphStepper(fallen_back)
    stepper.launch(3)
    stepper.launch(4)
    assert "not permitted" in stepper.warning
    assert [graph.stream for graph in graphs] == [None]
    assert torch.equal(maps(fallen_back), maps(eager))


@pytest.mark.parametrize("lost", ["add_", "_fused_adam_", "baddbmm_", "clamp_"])
def test_a_wrong_replay_is_caught_and_the_stack_runs_eagerly(graphs, monkeypatch, lost):
    end = Graph.capture_end

    def spoil(graph):
        end(graph)
        index = [call[0].overloadpacket.__name__ for call in graph.calls].index(lost)
        written = graph.calls[index][-1]
        written = written[0] if isinstance(written, list) else written
        graph.calls[index] = torch.ops.aten.fill_.Scalar, (written, 0), {}, written

    monkeypatch.setattr(Graph, "capture_end", spoil)
    eager, fallen_back = (stack_of(varied(CASES["distance"])) for _ in range(2))
    replay.Stepper(eager).launch(7)
    (stepper := replay.GraphStepper(fallen_back)).launch(7)
    assert "gave other numbers than the step, so it runs eagerly" in stepper.warning
    assert [(graph.replays, graph.stream) for graph in graphs] == [(2, None)]
    assert torch.equal(maps(fallen_back), maps(eager))


def test_a_trial_that_has_diverged_is_not_taken_for_a_wrong_replay():
    stack = stack_of(varied(CASES["distance"]))
    stack.v.values[0] = torch.nan
    (stepper := replay.GraphStepper(stack)).launch(3)
    assert stepper.warning == ""


def test_no_graph_outlives_its_turn_on_a_stream_or_frees_anothers_workspace(graphs, monkeypatch):
    """Three fits take turns, as stacks do side by side. One is abandoned, and a fourth follows."""
    monkeypatch.setattr(fast, "stepper_for", replay.GraphStepper)
    monkeypatch.setattr(replay, "_ALIGNED", 1)
    split, settings = two_structures([5, 9, 6], 8), Settings(objectives=("dep_depth",), lambda_s=1)
    first, second, abandoned, later = (iter(Training([settings], split, split)) for _ in range(4))
    for fit in (first, second, abandoned):
        next(fit)
    assert len({graph.stream for graph in graphs}) == 3
    abandoned.close()
    assert len(list(zip(first, second, later, strict=False))) == 7
    list(second), list(later)
    assert len(graphs) > 4, "columns died, and the step was captured again"
    assert all(graph.replays and graph.stream is None for graph in graphs)
    assert len(replay._idle_streams[torch.device("cpu")]) == 3
