"""When graphs are captured and replayed, on a CPU. test_devices.py does it on CUDA itself."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from orthoray.probes.solvers import replay
from orthoray.probes.solvers.stack import StackedProbes
from tests.elsewhere import is_composite
from tests.stacks import CASES, eagerly, maps, stack_of, through_changes, varied


class Graph(TorchDispatchMode):
    """As on CUDA, capture changes nothing, and replay uses the captured tensors and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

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
        return result

    def capture_begin(self, pool, capture_error_mode):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def pool(self):
        return None

    @torch.inference_mode()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            found = tree_leaves(operation(*args, **kwargs))
            for target, values in zip(tree_leaves(result), found, strict=True):
                target.copy_(values)


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    made = []
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: made.append(Graph()) or made[-1])
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, lambda _: nullcontext())
    for name in ("current_stream", "current_device"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    monkeypatch.setattr(replay, "_side_stream", Mock())
    monkeypatch.setattr("orthoray.support.products._on_one_core", lambda _: False)
    return made


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_replayed_steps_are_the_steps_also_after_trials_and_columns_go(options, graphs):
    eager, replayed = (stack_of(varied(options)) for _ in range(2))
    through_changes(eager, eagerly(eager))
    through_changes(replayed, (stepper := replay.GraphStepper(replayed)).advance)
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
    replay.Stepper(eager).advance(7)
    stepper = replay.GraphStepper(fallen_back)
    stepper.advance(3)
    stepper.advance(4)
    assert "not permitted" in stepper.warning
    assert len(graphs) == 1
    assert torch.equal(maps(fallen_back), maps(eager))
