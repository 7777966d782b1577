"""The plugin file and the job of docs/plugins.md, from end to end."""

import re
import sys
from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import spearmanr

import orthoray
from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.grammar import generate_conllu
from orthoray.embeddings import registry as sources
from orthoray.plan.stacking import stacks
from orthoray.readouts import registry as readouts
from orthoray.structures import registry as structures
from tests.helpers import ROOT

PAGE = (ROOT / "docs/plugins.md").read_text()
PLUGIN, JOB = re.findall(r"^```(?:python|yaml).*?\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[:2]


def with_mentions(conllu):
    """Mark each determiner and the word after it as a mention."""
    lines, is_open = [], False
    for line in conllu.splitlines():
        columns = line.split("\t")
        if len(columns) == 10 and (is_open or columns[3] == "DET"):
            columns[9] = "Entity=1)" if is_open else "Entity=(1-thing|Note=(x)"
            is_open = not is_open
        lines.append("\t".join(columns))
    return "\n".join(lines) + "\n"


@pytest.fixture
def forget_plugins(monkeypatch):
    usual = dict(structures._STRUCTURES), dict(sources._FACTORIES)

    def forget():
        monkeypatch.setattr(structures, "_STRUCTURES", dict(usual[0]))
        monkeypatch.setattr(sources, "_FACTORIES", dict(usual[1]))
        monkeypatch.setattr(readouts, "_plugins", {})

    forget()
    return forget


def test_the_page(cluster, cli, forget_plugins, no_mlflow, no_figures, tmp_path):
    folder, out = tmp_path / "data/gum/dep", tmp_path / "out"
    folder.mkdir(parents=True)
    sentences = with_mentions(generate_conllu(70)).strip().split("\n\n")
    for split, part in {
        "train": sentences[:40],
        "dev": sentences[40:50],
        "test": sentences[50:],
    }.items():
        (folder / f"gum-{split}.conllu").write_text("\n\n".join(part) + "\n\n")
    (tmp_path / "mentions.py").write_text(PLUGIN)
    job = tmp_path / "mentions.yaml"
    job.write_text(JOB.replace("width: 48", "width: 16").replace(", dep_hyperbolic", ""))
    assert sorted(map(len, stacks(open_job(job, out).trials(), 1e9))) == [2, 2]

    results = orthoray.run(job, out)
    [row] = results.summary.query(
        "objective == 'mention_hyperbolic' and split == 'test' and metric == 'spearman'"
    ).itertuples()
    assert 0.5 < row.ci_low < row.mean < row.ci_high

    names = {}
    exec(PLUGIN, names)
    values = []
    for trial in results.find(objective="mention_hyperbolic"):
        probe, by_length = orthoray.Probe.load(trial), defaultdict(list)
        for sentence in read_sentences(folder / "gum-test.conllu"):
            gold = np.ravel(names["mention_distances"](sentence, None))
            if len(sentence) >= 5 and gold.any():
                predicted = probe.distances(names["Spelling"](16).embed(sentence, 0))
                by_length[len(sentence)].append(spearmanr(predicted.flatten(), gold)[0])
        values.append(np.mean([np.mean(found) for found in by_length.values()]))
    assert row.mean == pytest.approx(np.mean(values), abs=2e-3)

    forget_plugins()
    assert "orthoray_plugin" not in sys.modules
    (out / "report.html").unlink()
    assert cli("report", out)[0] == 0
    assert "mention_hyperbolic" in (out / "report.html").read_text()
    assert orthoray.Probe.load(trial).plugins == {"hyperbolic": "mentions.py"}
    with pytest.raises(InputError, match=r"mentions\.py"):
        orthoray.score_file(trial, folder / "gum-test.conllu")
    status, shown, error = cli(
        "score", trial, folder / "gum-test.conllu", "--plugin", tmp_path / "mentions.py"
    )
    assert (status, f"{values[-1]:.2f}"[:3] in shown) == (0, True), error

    (tmp_path / "mentions.py").write_text(PLUGIN.replace("1.001", "1.002"))
    state = open_job(job, out)
    left = [trial.settings.objectives for trial in state.trials() if not state.scores(trial)]
    assert left == [("mention_hyperbolic",)] * 2
