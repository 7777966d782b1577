"""A model that is spread over devices gives the vectors that it gives on one."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from accelerate.hooks import AlignDevicesHook, add_hook_to_module

from orthoray.embeddings import extraction
from orthoray.embeddings.extraction import Extractor
from orthoray.embeddings.loading import load_aligner, load_network
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.placement import Placement
from tests.elsewhere import elsewhere
from tests.tiny import LAYERS

CPU = torch.device("cpu")
EVERY_LAYER = range(LAYERS + 1)
SENTENCES = [["The", "farmer", "slept"], ["Yes"]]


def vectors(folder, extractor):
    return extractor.word_vectors(load_aligner(folder).align(SENTENCES), EVERY_LAYER)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_device_map_leaves_the_vectors_alone(models, family):
    """The map is transformers' own, with its hooks. Without GPUs, its second place is the disk."""
    whole = Extractor(models[family], CPU)
    size = sum(weight.nbytes for weight in whole.states.network.parameters())
    spread = Extractor(
        models[family], CPU, placement=Placement("balanced", {"cpu": size * 9 // 10})
    )
    assert set(spread.states.network.hf_device_map.values()) == {"cpu", "disk"}
    assert spread.states.blocks is not None and spread.states.traits == whole.states.traits
    torch.testing.assert_close(vectors(models[family], spread), vectors(models[family], whole))


def test_states_come_back_from_the_devices_of_their_blocks(models, monkeypatch):
    expected = vectors(models["bert"], Extractor(models["bert"], CPU))
    network = load_network(models["bert"], ModelOptions(), Placement())
    network.set_attn_implementation("eager")
    monkeypatch.setattr(extraction, "load_network", lambda *_: network)
    with elsewhere() as device:
        for block in [*network.encoder.layer[1:], network.pooler]:
            for module in block.modules():
                for name, weight in list(module.named_parameters(recurse=False)):
                    delattr(module, name)
                    setattr(module, name, weight.data.to(device))
            add_hook_to_module(block, AlignDevicesHook(execution_device=device))
        found = vectors(models["bert"], Extractor(models["bert"], CPU, placement=Placement({})))
    torch.testing.assert_close(found, expected)


def test_weights_go_straight_to_their_gpus_and_leave_room_for_a_batch(models, monkeypatch):
    gpus = [torch.device("cuda", index) for index in range(2)]
    asked = []
    load = transformers.AutoModel.from_pretrained

    def watched(folder, device_map, max_memory, **options):
        asked.append((device_map, max_memory))
        return load(folder, **options)

    card = SimpleNamespace(total_memory=1000)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", watched)
    for devices in ([CPU], gpus[1:], gpus):
        load_network(models["bert"], ModelOptions(), Placement.on(devices))
    assert asked == [(None, None), ({"": gpus[1]}, None), ("balanced", {0: 850, 1: 850})]


def test_a_random_twin_is_the_same_wherever_it_is_put(models):
    placements = Placement(), Placement("balanced", {"cpu": 10**9})
    twins = (Extractor(models["gpt2"], CPU, ModelOptions("random"), p) for p in placements)
    torch.testing.assert_close(*(vectors(models["gpt2"], twin) for twin in twins))
