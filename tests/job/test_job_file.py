import pytest

from orthoray.embeddings.source import ModelShape
from orthoray.job.expansion import expand
from orthoray.job.loading import load_job
from orthoray.support.errors import InputError

SHAPES = {"base": ModelShape(layers=12, width=768)}
START = "model: org/name\ntreebank: data\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, encoding="utf-8"):
        (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return load_job(tmp_path / "job.yaml", overrides)

    return load


@pytest.fixture
def requests(load):
    return lambda text, *overrides: expand(load(START + text, *overrides), SHAPES, {"t": 100})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layer: 3", "job.yaml:3: layer: unknown key 'layer'; did you mean 'layers'"),
        ("probes:\n- objectives: [dep_dept]", "job.yaml:4: probes.0.objectives: .* 'dep_depth'"),
        ("probes: [e]", "unknown preset 'e'; did you mean 'E'"),
        ("solver: papers", "did you mean 'paper'"),
        ("layers: [3, 14]", "job.yaml: layers: base has layers 0-12, not 14"),
        ("layers: 3, 4", "a list goes in brackets"),
        ("layers: 9-6", "9-6 is empty"),
        ("layers: 0-999999999", "too long"),
        ("lambda_s: [0,005]", "decimal comma; write 0.005"),
        ("layers: []", "the list is empty"),
        ("layers:", "layers: has no value"),
        ("seeds: 0", "job.yaml:3: seeds: .* 1"),
        ("seeds: [1, 1]", "a value twice"),
        ("seeds: yes", "integer, not 'yes'"),
        ("seeds: 2\nseeds: 3", "job.yaml:4: seeds is given twice"),
        ("seeds: 100000", "100,000 trials at most"),
        ("lambda_s: -1", "lambda_s: .* 0"),
        ("lambda_s: nan", "lambda_s"),
        ("lambda_s: {min: 1, max: 0.1}", "min must be below max"),
        ("lambda_s: {min: 1, max: 2, trails: 3}", "did you mean 'trials'"),
        ("lambda_o: 0.5", "lambda_o: applies to none of the probes"),
        ("probes: [{preset: A, lambda_o: 1}]", "probes.0: lambda_o and penalty apply only"),
        ("probes: [{preset: II, lambda_s: 1}]", "a linear probe takes no lambda_s"),
        ("probes: [{preset: A, kind: linear}]", "a preset decides the kind"),
        ("probes: [{preset: A, max_pieces: 9}]", "move it to the top level"),
        ("objectives: [dep_depth]", "move it under `probes`"),
        ("probes:\n\t- E", "job.yaml:4: not valid YAML"),
        ("format: 2\nnovelty: 1", "upgrade orthoray"),
        ("seeds: &a [*a]", "too large or deep"),
        ("#" * 1_000_000, "1,000,000 bytes at most"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_place_and_the_fix(requests, text, message):
    with pytest.raises(InputError, match=message):
        requests(text)


def test_required_keys_and_bad_overrides(load):
    with pytest.raises(InputError, match="treebank: is required"):
        load("model: a/b")
    with pytest.raises(InputError, match=r"^seds=2: .* did you mean 'seeds'"):
        load(START, "seds=2")
    with pytest.raises(InputError, match="an override is KEY=VALUE"):
        load(START, "seeds")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_was_typed(load, encoding):
    text = START + "lambda_s: 5e-3 \t\nlayers:\xa0[010]\nrevision: 0123456\n"
    job = load(text.replace("\n", "\r\n"), encoding=encoding).job
    assert (job.lambda_s, job.layers, job.revision) == ((0.005,), (10,), "0123456")


def test_paths_start_at_the_file_and_in_overrides_at_the_working_directory(
    load, tmp_path, monkeypatch
):
    (tmp_path / "here/local").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    job = load(START).job
    assert (job.model, job.treebank) == ("org/name", str(tmp_path / "data"))
    job = load(START, "treebank=a #1", "model=local").job
    assert (job.model, job.treebank) == (str(tmp_path / "here/local"), str(tmp_path / "here/a #1"))


@pytest.mark.parametrize(
    ("preset", "sizes"),
    {"I": [1] * 8, "II": [1] * 8, "A": [1] * 8, "B": [2] * 4, "C": [4], "D": [4], "E": [8]}.items(),
)
def test_presets(requests, preset, sizes):
    found = requests(f"layers: 1\nseeds: 1\nprobes: [{preset}]").all()
    assert [len(request.settings.objectives) for request in found] == sizes
    assert {r.settings.kind for r in found} == {
        {"I": "scaling", "II": "linear"}.get(preset, "orthogonal")
    }


def test_entries_override_the_job_and_the_command_line_overrides_both(requests):
    text = "layers: [1]\nseeds: 1\nprobes: [dep_depth, {objectives: pos_depth, layers: [5]}]"
    assert [r.layer for r in requests(text).all()] == [1, 5]
    assert [r.layer for r in requests(text, "layers=2").all()] == [2, 2]
    assert [r.layer for r in requests(text, "probes.0.layers=7", "probes.1.layers=3").all()] == [
        7,
        3,
    ]


def test_a_probe_that_is_asked_for_twice_runs_once(requests):
    entries = "{objectives: [dep_distance, dep_depth]}, {preset: B}"
    assert len(requests(f"layers: 1\nseeds: 1\nprobes: [{entries}]").all()) == 4


def test_lists_of_lambdas_are_a_full_grid(requests):
    found = requests("layers: 1\nseeds: 2\nsolver: paper\nlambda_s: [0, 1]\nlambda_o: [1, 2, 3]")
    assert (len(found.searches), len(found.plain)) == (0, 2 * 2 * 2 * 3)


def test_a_range_is_log_uniform(requests):
    text = "layers: 1\nprobes: dep_depth\nlambda_s: {min: 1e-3, max: 1, trials: 4}"
    [search] = requests(text).searches
    assert [r.settings.lambda_s for r in search.candidates] == [0.001, 0.01, 0.1, 1]
    assert search.other_seeds == (1, 2)


@pytest.mark.parametrize(
    ("text", "layers"),
    [("0-12", tuple(range(13))), ("[0, 6-8, 11–12]", (0, 6, 7, 8, 11, 12)), ("3 - 3", (3,))],
)
def test_ranges(load, text, layers):
    assert load(f"{START}layers: {text}").job.layers == layers
    assert load(START, f"layers={text}", f"seeds={text}").job.seeds == layers


def test_a_list_in_an_override_holds_numbers(load):
    job = load(START, "layers=[8,9]", "probes=[{preset: A, lambda_s: [0,5e-3], seeds: [2]}]").job
    given = job.model_dump(mode="json", exclude_unset=True)
    assert (given["layers"], given["probes"][0]["lambda_s"]) == ([8, 9], [0, 0.005])
    with pytest.raises(InputError, match="give a list of KEY=VALUE"):
        load_job("job.yaml", "seeds=2")


@pytest.mark.parametrize(
    ("file", "is_hubs"),
    [
        (".lock", True),
        ("job.json", True),
        ("first/job.json", True),
        ("config.json", False),
        ("model.safetensors", False),
    ],
)
def test_an_output_folder_of_a_hub_models_name_is_not_the_model(load, tmp_path, file, is_hubs):
    (tmp_path / "gpt2" / file).parent.mkdir(parents=True)
    (tmp_path / "gpt2" / file).touch()
    model = load("model: gpt2\ntreebank: data").job.model
    assert model == ("gpt2" if is_hubs else str(tmp_path / "gpt2"))
