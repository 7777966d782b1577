import os
import subprocess
import sys

from tests.helpers import ROOT


def test_output_survives_an_ascii_locale(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-m", "orthoray", "cache"],
        env=os.environ | {"PYTHONIOENCODING": "ascii", "ORTHORAY_CACHE": str(tmp_path / "café")},
        cwd=ROOT,
        capture_output=True,
        check=False,
    )
    assert (ended.returncode, rb"caf\xe9" in ended.stdout) == (0, True)


def test_the_demo_says_that_its_text_is_generated(
    cluster, cli, models, no_mlflow, tmp_path, monkeypatch
):
    from orthoray import demo

    job = demo._JOB.replace(demo.MODEL, str(models["bert"])).replace("[0, 3, 6]", "[1]")
    monkeypatch.setattr(demo, "_JOB", job)
    monkeypatch.setattr(demo, "SENTENCES", 30)
    status, out, _ = cli("demo", "--out", tmp_path)
    assert status == 0
    assert "a small grammar generates" in out
    assert "layer 1, n=3" in out
