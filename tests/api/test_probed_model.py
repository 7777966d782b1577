"""`score`, `parse` and `erase` run the probe's own model, on text that it can read."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import torch
import transformers

import orthoray
import orthoray.api.scoring
from orthoray.api.probed_model import ModelChoice, model_of
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.options import ModelOptions
from orthoray.embeddings.unknown import UnknownWords
from orthoray.probes.settings import Settings
from tests.architectures import build_architecture, save_wordpiece

COMMANDS = pytest.mark.parametrize("command", ["score", "parse", "erase"])


def save_model(folder, seed=0, **sizes):
    config = transformers.BertConfig(**save_wordpiece(folder) | sizes)
    torch.manual_seed(seed)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


def probe_of(source, **origin):
    probe = orthoray.Probe(
        Settings(objectives=("dep_distance",)), torch.eye(32)[:, :4], torch.ones(1, 4)
    )
    probe.origin = {"model": source.name, "revision": source.revision, "layer": 1, "max_pieces": 64}
    probe.origin |= source.options._asdict() | source.provenance() | origin
    probe.origin = {key: value for key, value in probe.origin.items() if value is not None}
    return probe


def write_text(path, words):
    rows = [f"{i + 1}\t{word}\t_\tX\t_\t_\t{i}\tdep\t_\t_\n" for i, word in enumerate(words)]
    path.write_text("".join(rows) + "\n" + "".join(rows[:-1]) + "\n")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command with a probe of the folder `model`, on `text.conllu`."""
    monkeypatch.setattr("orthoray.report.erasure.figures", lambda *_: {})
    source = CachedModel(find_checkpoint(str(save_model(tmp_path / "model")))).tried()
    probe = probe_of(source)
    probe.save(tmp_path / "probe")
    write_text(tmp_path / "text.conllu", "abcdef")

    def run(command, *options):
        out = ["--conllu"] if command == "parse" else ["--out", tmp_path / "out"]
        return cli(command, tmp_path / "probe", tmp_path / "text.conllu", *out, *options)

    return run


@COMMANDS
def test_an_overwritten_model_is_refused_or_named_in_the_result(command, run, tmp_path):
    save_model(tmp_path / "model", seed=1)
    status, out, error = run(command)
    assert (status, out, "is another model" in error, "--other-model" in error) == (2, "", 1, 1)
    status, out, _ = run(command, "--other-model")
    assert (status, "Another model than the probe's" in out) == (0, True)
    tables = list(tmp_path.glob("out/*.csv"))
    assert len(tables) == {"score": 2, "parse": 0, "erase": 2}[command]
    assert all(pd.read_csv(table)["other_model"].notna().all() for table in tables)


def test_each_file_of_a_table_has_its_own_remark(run, tmp_path, monkeypatch):
    """An older probe's pieces may have changed for one file's words, and not for another's."""
    remarks = iter(["another model", None])
    score_file = orthoray.api.scoring.score_file
    monkeypatch.setattr(
        "orthoray.api.scoring.score_file",
        lambda *args, **options: replace(score_file(*args, **options), other_model=next(remarks)),
    )
    assert run("score", shutil.copy(tmp_path / "text.conllu", tmp_path / "more.conllu"))[0] == 0
    table = pd.read_csv(tmp_path / "out/sentences.csv")
    assert table["other_model"].notna().equals(table["file"] == table["file"].iloc[0])


def test_repeats_leave_an_erasure_alone(run, tmp_path):
    once = run("erase")[:2]
    text = tmp_path / "text.conllu"
    text.write_text(text.read_text() * 20)
    assert run("erase")[:2] == once
    assert once[0] == 0


def test_the_same_model_in_other_files_is_the_probes_own(run, tmp_path):
    folder = tmp_path / "model"
    expected = run("score", "--json")[1]
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    shutil.move(folder / "model.safetensors", tmp_path)
    (folder / "eval_results.json").write_text("{}")
    assert run("score", "--json")[1] == run("score", "--json", "--other-model")[1] == expected
    assert json.loads(expected).keys() == {"file", "dep_distance"}

    tokenizer = folder / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"lowercase": false', '"lowercase": true'))
    assert run("score")[0] == 2
    assert "other_model" in json.loads(run("score", "--json", "--other-model")[1])


def test_another_model_needs_the_probes_layer_and_width(run, tmp_path):
    narrow = save_model(tmp_path / "narrow", hidden_size=16)
    status, _, error = run("score", "--model", narrow, "--other-model")
    assert (status, "has no such layer" in error) == (2, True)


def test_a_probe_that_was_trained_on_wrong_pieces_is_not_given_the_right_ones(tmp_path):
    (save_model(tmp_path) / "tokenizer_config.json").unlink()  # Capitals used to be lost then.
    probe = probe_of(CachedModel(find_checkpoint(str(tmp_path))), model_digest=None)
    with pytest.raises(orthoray.InputError, match="other pieces than its tokenizer file"):
        model_of(probe, ModelChoice(), [["The", "dog"]])
    assert model_of(probe, ModelChoice(other_model=True), [["The", "dog"]]).other_model


def test_vectors_cached_before_a_models_tensors_were_checked_are_not_scored(tmp_path):
    config = save_model(tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 2}))
    source = CachedModel(find_checkpoint(str(config.parent)))
    write_text(tmp_path / "text.conllu", "abcdef")
    entry = source.vectors("test", [tuple("abcdef"), tuple("abcde")])
    entry.write(1, 0, torch.ones(11, 32).half().numpy())
    with pytest.raises(orthoray.InputError, match="does not use"):
        orthoray.score_file(probe_of(source), tmp_path / "text.conllu")


def test_a_twin_that_other_releases_drew_is_another_model(tmp_path, monkeypatch):
    probe = probe_of(CachedModel(find_checkpoint(str(save_model(tmp_path)))).random_twin())
    assert model_of(probe, ModelChoice(), []).source.options.weights == "random"
    monkeypatch.setattr("orthoray.embeddings.model.version", lambda _: "99")
    with pytest.raises(orthoray.InputError, match="random twin"):
        model_of(probe, ModelChoice(), [])


@COMMANDS
def test_text_that_is_the_unknown_piece_is_refused_unless_it_is_meant(command, run, tmp_path):
    write_text(tmp_path / "text.conllu", "ሀሁሂሃሄህ")
    status, out, error = run(command)
    assert (status, out) == (2, "")
    assert "11 of 11 words (100%) are only the unknown piece" in error
    assert run(command, "--allow-unknown")[0] == 0
    write_text(tmp_path / "text.conllu", "abcde😀")
    status, _, error = run(command)
    assert (status, "is only the unknown piece to model ('😀')" in error) == (0, True)


@pytest.mark.parametrize(
    ("number", "total", "refused"),
    [(1, 2, False), (2, 3, True), (19, 40, False), (20, 200, True), (20, 201, False)],
)
def test_the_limits_of_unknown_words(number, total, refused):
    assert UnknownWords(number, total, ()).are_too_many == refused


def test_the_language_is_the_probes_or_the_named_treebanks(tmp_path):
    checkpoint = find_checkpoint(str(build_architecture(tmp_path, "xlm")))
    source = CachedModel(checkpoint, ModelOptions(language="en"), languages={"a": "en", "b": "fr"})

    def language(choice, **origin):
        probe = probe_of(source, **origin)
        return model_of(probe, ModelChoice(**choice), []).source.options.language

    assert language({}, treebanks=["a"]) == "en"
    assert language({"treebank": "b"}, treebanks=["a"]) == "fr"
    assert language({"language": "fr"}, treebanks=["a"]) == "fr"
    assert language({}, treebanks=["a"], adapted_to="b") == "fr"
    with pytest.raises(orthoray.InputError, match="name one with --treebank"):
        language({}, treebanks=["a", "b"])
    with pytest.raises(orthoray.InputError, match="give --language, one of en, fr"):
        language({}, languages={}, language=None)
