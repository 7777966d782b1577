"""Jobs on a source of vectors that a plugin registers."""

import numpy as np
import pytest

import orthoray
from orthoray import InputError
from orthoray.api.running import open_job
from tests.helpers import ROOT

PLUGIN = '''
import numpy as np
from orthoray import ModelShape, VectorSource, register_source


class Ruler(VectorSource):
    """Layer 0 is noise. In layer 1, a vector's squared length is the word's position."""

    def __init__(self, width=8, notes=None):
        self.shape = ModelShape(layers=1, width=width)

    def embed(self, sentence, layer):
        seed = [ord(letter) for letter in "".join(sentence.upos + sentence.forms)]
        noise = np.random.default_rng(seed).normal(0, 0.02, (len(sentence), self.shape.width))
        return noise + layer * np.sqrt(np.arange(len(sentence)))[:, None]


register_source("ruler", Ruler)
'''


@pytest.fixture
def job(treebank, tmp_path):
    def write(model="{source: ruler}", plugin=PLUGIN):
        (tmp_path / "ruler.py").write_text(plugin)
        (tmp_path / "job.yaml").write_text(
            f"plugins: ruler.py\nmodels: [{model}]\ntreebank: {treebank}\n"
            "layers: all\nseeds: 1\nprobes: pos_depth"
        )
        return tmp_path / "job.yaml"

    return write


def test_a_job_runs_on_a_plugins_source_and_its_probe_scores_a_file(
    job, train, treebank, no_mlflow, no_figures, tmp_path
):
    results = train(job("{source: ruler, width: 6}"), tmp_path / "out")
    tested = results.summary.query("metric == 'spearman' and split == 'test'")
    rho = tested.set_index("layer")["mean"]
    assert rho[1] > 0.95
    assert abs(rho[0]) < 0.5
    assert set(results.summary["model"]) == {"ruler"}

    [folder] = results.find(layer=1)
    assert orthoray.Probe.load(folder).width == 6
    assert orthoray.score_file(folder, treebank).scores["pos_depth"]["spearman"] > 0.95
    with pytest.raises(InputError, match="no model that can be run"):
        orthoray.erase(folder, treebank)
    open_job(job(plugin=PLUGIN.replace("0.02", "0.03")), tmp_path / "out")
    with pytest.raises(InputError, match="is another model"):
        orthoray.score_file(folder, treebank)


def test_trials_are_named_by_the_sources_code_keys_and_files(job, tmp_path):
    def names(*arguments, **options):
        state = open_job(job(*arguments, **options), tmp_path / "out")
        return frozenset(trial.name for trial in state.trials())

    def with_notes(text, name="notes.txt"):
        (tmp_path / name).write_text(text)
        return names(f"{{source: ruler, notes: ./{name}}}")

    assert names() == names(plugin="# A comment.\n" + PLUGIN)
    assert with_notes("a") == with_notes("a", "moved.txt")
    edited = names(plugin=PLUGIN.replace("0.02", "0.03"))
    assert len({names(), edited, names("{source: ruler, width: 4}"), *map(with_notes, "ab")}) == 5


def test_the_built_in_sources_have_names_too(models, treebank, tmp_path):
    def names(model):
        (tmp_path / "job.yaml").write_text(f"models: [{model}]\ntreebank: {treebank}\nlayers: 1")
        return [trial.name for trial in open_job(tmp_path / "job.yaml", tmp_path / "o").trials()]

    assert names(f"{{source: transformers, model: {models['bert']}}}") == names(models["bert"])
    with pytest.raises(InputError, match="give either model or vectors"):
        names(f"{{source: stored, model: {models['bert']}}}")


@pytest.mark.parametrize(
    ("model", "edit", "message"),
    [
        ("{source: rulr}", (), "did you mean 'ruler'"),
        ("{source: ruler, widht: 3}", (), "did you mean 'width'"),
        ("{source: ruler, width: wide}", (), "width: .*valid integer"),
        ("{source: ruler}", ("width=8", "width"), "width: is required"),
        ("{source: ruler}", ("self.shape = ", "1 / 0, "), "ruler failed .ZeroDivisionError"),
        ("{source: ruler}", ("self.shape = ", ""), "has the shape None"),
        ("{source: ruler}", ("(VectorSource)", ""), "subclass of orthoray.VectorSource"),
        ("{source: ruler}", ("[:, None]", "[:, None, None]"), r"conllu:\d+: .* of shape"),
        ("{source: ruler}", ("0, 0.02", "np.nan, 0.02"), "gave NaN"),
    ],
)
def test_a_faulty_source_is_refused_with_its_fault(job, tmp_path, model, edit, message):
    file = job(model, PLUGIN.replace(*edit) if edit else PLUGIN)
    with pytest.raises(InputError, match=message):
        open_job(file, tmp_path / "out").plan.datasets[0].read(1)


def test_the_docs_source_counts_letters(job, tmp_path):
    section = (ROOT / "docs/models.md").read_text().partition("## Sources from a plugin")[2]
    file = job("{source: letters, width: 128}", section.split("```")[1].removeprefix("python"))
    [dataset] = open_job(file, tmp_path / "out").plan.datasets
    words = [word for sentence in dataset.sentences["dev"] for word in sentence.forms]
    assert dataset.read(0)["dev"][:, ord("e")].tolist() == [word.count("e") for word in words]


def test_a_source_without_weights_has_no_twin(job, tmp_path):
    with pytest.raises(InputError, match="ruler has no weights"):
        open_job(job(), tmp_path / "out", ["weights=random"])
    assert open_job(job(), tmp_path / "out").plan.datasets[0].read(0)["dev"].dtype == np.float32
