import shutil
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from orthoray.api.publishing import publish
from orthoray.output.folder import OutputFolder
from tests.safety.folders import draw_figures, mine

JOB = """
layers: [1]
seeds: 1
probes:
  - {objectives: [dep_depth, dep_distance], seeds: 2}
  - dep_depth
  - dep_distance
"""


@pytest.fixture(scope="session")
def study(train, write_job, models, tmp_path_factory):
    """One job with a cache of its own: its folder before any report, and with one."""
    import transformers

    folder = tmp_path_factory.mktemp("safety")
    model = shutil.copytree(models["bert"], folder / "model")
    transformers.AutoModelForMaskedLM.from_pretrained(model).save_pretrained(model)
    job = write_job(folder, JOB, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORTHORAY_CACHE", str(folder / "cache"))
        train(job, folder / "trained")
        shutil.copytree(folder / "trained", folder / "reported")
        mine(folder / f"cache/mlflow-{version('mlflow')}/notes.txt")  # Beside the empty database.
        draw_figures(patch)
        publish(OutputFolder(folder / "reported"))
    [probe] = folder.glob("trained/trials/A-dep_distance-*")
    names = {name: folder / name for name in ("cache", "trained", "reported")}
    return SimpleNamespace(job=job, model=model, probe=probe, **names)


@pytest.fixture
def cache(study, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(study.cache, tmp_path / "cache")


@pytest.fixture
def out(study, cache, tmp_path):
    """A copy of the finished folder."""
    return shutil.copytree(study.reported, tmp_path / "out")
