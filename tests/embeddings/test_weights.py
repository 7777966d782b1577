"""The weights that run are all those of the checkpoint, with its adapter, or it is refused."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import orthoray
from orthoray.embeddings.cache import DamagedCacheError, Entry
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.language_model import LanguageModel
from orthoray.embeddings.model import CachedModel
from orthoray.support.files import digest, file_digest
from tests.architectures import build_architecture, save_wordpiece

WORDS = ["a", "b", "c"]
CPU = torch.device("cpu")


def source(folder):
    return CachedModel(find_checkpoint(str(folder)))


def edit_tensors(file, change):
    tensors = {key: tensor.clone() for key, tensor in load_file(file).items()}
    save_file(change(tensors), file, {"format": "pt"})


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def adapted(folder, architecture="llama", head="ForCausalLM", config=None, seed=0, **settings):
    """Save a base and an adapter of it apart. Returns the model as peft itself loads them."""
    sizes = save_wordpiece(folder / "base") | {"tie_word_embeddings": True}
    sizes |= {"num_key_value_heads": 2, "num_local_experts": 2, "d_ff": 16, "d_kv": 8}
    kind = getattr(transformers, f"AutoModel{head}")
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(architecture, **sizes))
    model.save_pretrained(folder / "base")
    settings = {"r": 2, "target_modules": "all-linear"} | settings
    model = peft.get_peft_model(
        kind.from_pretrained(folder / "base"), config or peft.LoraConfig(**settings)
    )
    torch.manual_seed(seed)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data + 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder / "adapter")
    return peft.PeftModel.from_pretrained(kind.from_pretrained(folder / "base"), folder / "adapter")


def together(folder):
    shutil.copytree(folder / "base", folder / "both")
    return shutil.copytree(folder / "adapter", folder / "both", dirs_exist_ok=True)


def assert_states_of(model, folder, words=WORDS):
    [pieces] = source(folder).aligner.align([words])
    network = model.get_encoder() if model.config.is_encoder_decoder else model
    with torch.no_grad():
        output = network(input_ids=torch.tensor([pieces.ids]), output_hidden_states=True)
    expected = torch.cat(output.hidden_states)[:, 1:-1]
    [found] = orthoray.embed(folder, [words], "all")
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=2e-3)
    return found


ADAPTERS = {
    "all linear": {},
    "no head": {"head": ""},
    "by pattern": {"target_modules": r"model\.layers\.1\..*v_proj", "use_dora": True},
    "tied head": {"target_modules": ["embed_tokens", "lm_head"], "lora_dropout": 0.5},
    "whole modules": {"target_modules": ["v_proj"], "modules_to_save": ["norm", "lm_head"]},
    "classifier": {
        "architecture": "bert",
        "head": "ForSequenceClassification",
        "task_type": "SEQ_CLS",
        "bias": "all",
    },
    "masked": {"architecture": "bert", "head": "ForMaskedLM", "target_modules": ["dense"]},
    "gpt2": {"architecture": "gpt2", "fan_in_fan_out": True},
    "t5": {"architecture": "t5", "head": "ForSeq2SeqLM"},
    "experts": {"architecture": "mixtral", "target_modules": ["v_proj", "w1", "w2", "w3"]},
    "ia3": {"config": peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[])},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_is_applied_with_or_without_its_base_beside_it(name, tmp_path):
    model = adapted(tmp_path, **ADAPTERS[name])
    found = assert_states_of(model, tmp_path / "adapter")
    assert torch.equal(orthoray.embed(together(tmp_path), [WORDS], "all")[0], found)
    assert not torch.allclose(orthoray.embed(tmp_path / "base", [WORDS], "all")[0], found, 0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapters_files_make_the_same_model_on_another_node_and_its_head_is_adapted(tmp_path):
    model = adapted(tmp_path, target_modules=["v_proj", "lm_head"])
    config = tmp_path / "adapter/adapter_config.json"
    config.write_text(config.read_text(), "utf-8-sig", newline="\r\n")  # As Notepad saves it.
    (tmp_path / "node").mkdir()
    for path in find_checkpoint(str(tmp_path / "adapter")).files():
        shutil.copy(path, tmp_path / "node")
    assert_states_of(model, tmp_path / "node")
    network = LanguageModel(source(tmp_path / "adapter"), CPU, 1)
    [pieces] = network.source.aligner.align([WORDS])
    batch = network.batch_of([network.loss_row(pieces, 0)])
    expected = model(input_ids=batch.ids).logits[batch.asked].log_softmax(-1)
    torch.testing.assert_close(list(network.log_probabilities(batch)), [expected.detach()])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_may_bring_new_pieces(tmp_path):
    base = adapted(tmp_path).unload()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "base")
    tokenizer.add_tokens("yak")
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False)).eval()
    model.save_pretrained(tmp_path / "grown", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "grown")
    assert_states_of(model, tmp_path / "grown", ["a", "yak"])
    assert orthoray.embed(tmp_path / "grown", [["yak"]], 1, weights="random")[0].shape == (1, 32)


def test_the_key_holds_the_adapters_weights_and_its_base(tmp_path):
    adapted(tmp_path)
    both = together(tmp_path)
    apart = tmp_path / "adapter"
    files = [*both.glob("*.json"), both / "model.safetensors"]
    without_adapter = digest({path.name: file_digest(path) for path in files})
    revisions = [without_adapter, *(source(folder).revision for folder in (both, apart))]
    for folder, file in ((both, "adapter_model"), (apart, "adapter_model"), (apart, "model")):
        path = tmp_path / "base" if file == "model" else folder
        edit_tensors(
            path / f"{file}.safetensors", lambda tensors: {k: 2 * v for k, v in tensors.items()}
        )
        revisions.append(source(folder).revision)
    assert len(set(revisions)) == 6


def test_an_adapter_on_the_hub_has_its_base_in_its_key(tmp_path, monkeypatch):
    model = adapted(tmp_path)
    edit_json(tmp_path / "adapter/adapter_config.json", base_model_name_or_path="some/base")
    asked = []
    hub = {"some/base": tmp_path / "base", "some/lora": tmp_path / "adapter"}

    def download(name, revision, *_):
        asked.append(revision)
        return hub[name]

    monkeypatch.setattr("orthoray.embeddings.hub.snapshot", download)
    assert_states_of(model, "some/lora")
    key = source("some/lora").key
    hub["some/base"] = (tmp_path / "base").rename(tmp_path / "later")
    assert source("some/lora").key != key
    assert set(asked) == {None, "base"}  # A snapshot's folder is named by its commit.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: dict(list(tensors.items())[1:]), r"lacks model\.layers\.0"),
        (
            lambda tensors: {k.replace("layers.2", "layers.7"): v for k, v in tensors.items()},
            "holds ",
        ),
        (
            lambda tensors: {k.replace(".model.layers", ".h"): v for k, v in tensors.items()},
            "no tensor",
        ),
        (lambda tensors: {k: v.repeat(2, 2) for k, v in tensors.items()}, "does not fit its base"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(change, message, tmp_path):
    adapted(tmp_path)
    edit_tensors(tmp_path / "adapter/adapter_model.safetensors", change)
    with pytest.raises(orthoray.InputError, match=message):
        orthoray.embed(tmp_path / "adapter", [WORDS], 1)


def test_an_adapter_says_what_it_is_missing(tmp_path):
    adapted(tmp_path, config=peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(orthoray.InputError, match="pieces that it adds to the text"):
        orthoray.embed(tmp_path / "adapter", [WORDS], 1)
    (together(tmp_path) / "adapter_model.safetensors").unlink()
    with pytest.raises(orthoray.InputError, match=r"no adapter_model\.safetensors"):
        orthoray.embed(tmp_path / "both", [WORDS], 1)
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(orthoray.InputError, match=r"base of the adapter .* base_model_name_or"):
        orthoray.embed(tmp_path / "adapter", [WORDS], 1)


def in_float8(tensors):
    weights = {key: tensor for key, tensor in tensors.items() if key.endswith("proj.weight")}
    scales = {f"{key}_scale": tensor.abs().max() / 448 for key, tensor in weights.items()}
    small = {k: (v / scales[f"{k}_scale"]).to(torch.float8_e4m3fn) for k, v in weights.items()}
    return tensors | scales | small


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (in_float8, {"quantization_config": {"quant_method": "mine"}}, "quantised by 'mine'"),
        (in_float8, {}, r"hold .*layers\.0\.mlp\.down_proj\.weight_scale and 20 more"),
        (dict, {"num_hidden_layers": 2}, r"hold .*layers\.2\."),
    ],
)
def test_tensors_that_the_probed_part_leaves_unused_are_refused(
    change, settings, message, tmp_path
):
    adapted(tmp_path)
    edit_tensors(tmp_path / "base/model.safetensors", change)
    edit_json(tmp_path / "base/config.json", **settings)
    with pytest.raises(orthoray.InputError, match=message):
        orthoray.embed(tmp_path / "base", [WORDS], 1)
    with pytest.raises(orthoray.InputError, match=message):
        LanguageModel(source(tmp_path / "base"), CPU, 1)


def test_heads_and_old_constants_may_be_left_unused(tmp_path):
    expected = orthoray.embed(build_architecture(tmp_path, "gpt2"), [WORDS], 3)
    left = ("score.weight", "h.0.attn.bias", "h.0.attn.masked_bias")
    edit_tensors(
        tmp_path / "model.safetensors", lambda tensors: tensors | {k: torch.ones(2) for k in left}
    )
    assert torch.equal(orthoray.embed(tmp_path, [WORDS], 3)[0], expected[0])


@pytest.mark.parametrize(
    ("architecture", "weight"), [("llama", "layers.2.mlp.down_proj"), ("t5", "encoder.block.2")]
)
def test_float16_is_refused_where_it_overflows_or_is_clamped(architecture, weight, tmp_path):
    def enlarge(tensors):
        last = [k for k in tensors if weight in k and k.endswith(("down_proj.weight", "wo.weight"))]
        return tensors | {key: 6e4 * tensors[key].sign() for key in last}

    edit_tensors(build_architecture(tmp_path, architecture) / "model.safetensors", enlarge)
    assert orthoray.embed(tmp_path, [WORDS], 3, dtype="bfloat16")[0].isfinite().all()
    with pytest.raises(orthoray.InputError, match=r"overflow float16.*use `bfloat16`"):
        orthoray.embed(tmp_path, [WORDS], 3, dtype="float16")


def test_weights_that_have_diverged_are_refused(tmp_path):
    file = build_architecture(tmp_path, "bert") / "model.safetensors"
    edit_tensors(file, lambda tensors: {key: torch.nan * tensor for key, tensor in tensors.items()})
    with pytest.raises(orthoray.InputError, match="gives NaN or infinity"):
        orthoray.embed(tmp_path, [WORDS], 1)


def test_cached_infinities_are_not_reused(tmp_path):
    entry = Entry(source(build_architecture(tmp_path, "bert")), [WORDS])
    entry.write(1, 0, np.full((3, 32), np.inf, np.float32))
    with pytest.raises(DamagedCacheError):
        entry.read(1, np.ones(1, bool))
    assert entry.missing([1]) == {0: [1]}


def test_nothing_is_cached_of_a_folder_that_was_overwritten_after_planning(tmp_path):
    (build_architecture(tmp_path, "bert") / "log.txt").write_text("step 1")
    entry = Entry(source(tmp_path), [WORDS])
    vectors = np.zeros((3, 32), np.half)
    (tmp_path / "log.txt").write_text("step 2")
    (tmp_path / "model.safetensors").touch()
    entry.write(1, 0, vectors)
    edit_tensors(
        tmp_path / "model.safetensors", lambda tensors: {k: -v for k, v in tensors.items()}
    )
    with pytest.raises(orthoray.InputError, match=r"model\.safetensors: has changed since"):
        entry.write(2, 0, vectors)
