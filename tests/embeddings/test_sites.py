"""Sites are found by what modules do, and states can be changed there."""

import pytest
import torch
from torch import nn

import orthoray
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.sublayers import NoSublayersError, find_sublayers
from tests.architectures import build_architecture

CPU = torch.device("cpu")


class Mixer(nn.Module):
    """Gives each position the sum of those up to it."""

    def forward(self, states):
        return states.cumsum(1)


class Block(nn.Module):
    def __init__(self, first, second, is_parallel):
        super().__init__()
        self.first = first
        self.second = second
        self.is_parallel = is_parallel

    def forward(self, states):
        middle = states + self.first(states)
        return middle + self.second(states if self.is_parallel else middle)


def found_in(block):
    torch.manual_seed(0)
    states = torch.randn(1, 10, 8)
    with torch.no_grad():
        return find_sublayers([block], lambda: block(states))


@pytest.mark.parametrize("is_parallel", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_the_attention_is_what_mixes_positions_wherever_it_stands(order, is_parallel):
    sublayers = Mixer(), nn.Linear(8, 8)
    assert found_in(Block(*sublayers[::order], is_parallel)) == [sublayers]


def test_two_sublayers_of_one_kind_are_refused():
    with pytest.raises(NoSublayersError, match="both of the two"):
        found_in(Block(Mixer(), Mixer(), is_parallel=False))
    with pytest.raises(NoSublayersError, match="neither of the two"):
        found_in(Block(nn.Linear(8, 8), nn.Linear(8, 8), is_parallel=False))


@pytest.mark.parametrize("options", [{"dtype": "bfloat16"}, {"weights": "random"}])
def test_half_precision_and_the_twin_have_the_same_sites(models, options):
    def names(**options):
        states = Extractor(models["gpt2"], CPU, ModelOptions(**options)).states
        paths = {module: path for path, module in states.network.named_modules()}
        return [paths[module] for block in states._sublayers for module in block]

    assert names(**options) == names() == [f"h.{k}.{m}" for k in range(3) for m in ("attn", "mlp")]


@pytest.mark.parametrize("name", ["opt", "falcon"])
@pytest.mark.parametrize("site", ["residual", "attention", "mlp"])
def test_a_change_gets_the_states_that_are_read_and_the_model_runs_on(name, site, tmp_path):
    """OPT's MLP sees no batches, and Falcon adds to its MLP's output in place."""
    states = Extractor(build_architecture(tmp_path, name), CPU).states
    ids = torch.arange(5, 17).view(2, 6)
    mask = torch.ones_like(ids)
    read = states(ids, mask, [1], site)[1]
    before = states(ids, mask, [0, 2])
    given = []
    with states.changing(site, 1, lambda found: given.append(found.clone()) or found.flip(-1)):
        after = states(ids, mask, [0, 2])
    torch.testing.assert_close(given, [read])
    assert torch.equal(after[0], before[0])
    assert not torch.allclose(after[2], before[2], atol=0.01)
    assert torch.equal(states(ids, mask, [2])[2], before[2])


def test_a_sublayer_has_no_layer_0(models):
    [found] = orthoray.embed(models["gpt2"], [["a", "b"]], "all", site="mlp")
    assert found.shape == (3, 2, 24)
    with pytest.raises(orthoray.InputError, match="has layers 1-3, not 0"):
        orthoray.embed(models["gpt2"], [["a"]], 0, site="attention")
