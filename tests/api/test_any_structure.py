"""Jobs on brackets and on graphs. Planted ones are found, and shuffled ones are not."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import orthoray
from orthoray.corpus.families import generate_families
from orthoray.corpus.formats import read_sentences
from orthoray.job.loading import load_job
from orthoray.structures.gold import SplitContext, gold_values
from orthoray.structures.trees import are_tree_distances
from tests.planted import random_tree

WIDTH = 24
PLANTED = 16


def random_brackets(words, random):
    if len(words) == 1:
        return f"(NN {words[0]})"
    cut = random.integers(1, len(words))
    parts = (random_brackets(part, random) for part in (words[:cut], words[cut:]))
    return f"({random.choice(['NP', 'VP'])} {' '.join(parts)})"


def points_with(distances, random):
    """Return points whose squared distances are these, turned at random within their subspace."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, axes = np.linalg.eigh(-centring @ distances @ centring / 2)
    turn = np.linalg.qr(random.normal(size=(PLANTED, PLANTED))).Q
    return axes * np.sqrt(values.clip(0)) @ turn[: len(distances)]


def study(train, folder, file, objective):
    """Train on vectors that hold each sentence's distances, and on the same ones shuffled."""
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(WIDTH, WIDTH))).Q
    planted = {}
    for number, gold in enumerate(gold_values(objective, read_sentences(file), SplitContext(""))):
        noise = random.normal(size=(len(gold), WIDTH - PLANTED))
        planted[str(number)] = np.hstack([points_with(gold, random), noise]) @ rotation
    np.savez(folder / "planted.npz", **planted)
    np.savez(folder / "shuffled.npz", **{n: random.permutation(v) for n, v in planted.items()})
    models = {name: {"vectors": f"{name}.npz"} for name in ("planted", "shuffled")}
    job = {"models": models, "treebank": file.name, "seeds": 1, "probes": objective}
    (folder / "job.yaml").write_text(json.dumps(job))
    results = train(folder / "job.yaml", folder / "out")
    rows = results.summary.query("split == 'test'")
    return results, rows.set_index(["model", "metric"])


def test_planted_brackets_are_found(train, tmp_path):
    random = np.random.default_rng(0)
    sentences = ([f"w{n}"] * random.integers(6, 12) for n in range(300))
    (file := tmp_path / "a.ptb").write_text(
        "\n".join(random_brackets(s, random) for s in sentences)
    )
    results, scores = study(train, tmp_path, file, "con_distance")
    assert (
        scores["ci_low"]["planted", "bracket_f1"]
        > 85
        > 45
        > scores["mean"]["shuffled", "bracket_f1"]
    )
    baselines = results.baselines.query("metric == 'bracket_f1' and split == 'test'")
    assert set(baselines["baseline"]) == {"right_branching", "left_branching"}

    [probe] = results.find(model="planted")
    scored = orthoray.score_file(probe, file, vectors=tmp_path / "planted.npz")
    f1 = scored.summary.set_index("metric").loc["bracket_f1"]
    assert f1["value"] > 85 > 40 > f1["right_branching"] > 10
    assert set(scored.relations.query("by == 'phrase_label'")["value"]) == {"NP", "VP"}


def test_planted_graphs_are_found(train, tmp_path):
    random = np.random.default_rng(0)
    lines = []
    for number, size in enumerate(random.integers(6, 12, 300).tolist()):
        edges = [[int(h), n] for n, h in enumerate(random_tree(size, random)) if h >= 0]
        nodes = [[2 * int(n), 2 * int(n) + 1] for n in random.permutation(size)]
        lines.append(
            json.dumps({"text": "a " * size + str(number), "nodes": nodes, "edges": edges})
        )
    (file := tmp_path / "a.jsonl").write_text("\n".join(lines))
    _, scores = study(train, tmp_path, file, "graph_distance")
    assert scores["mean"]["planted", "uuas"] > 90 > 40 > scores["mean"]["shuffled", "uuas"]


@pytest.fixture(scope="module")
def of_a_model(train, write_job, tmp_path_factory):
    """Probes of a tiny model on brackets and on graphs, in one job, with their files."""
    folder = tmp_path_factory.mktemp("structures")
    random = np.random.default_rng(0)
    words = "the old dog saw a cat near this river".split()
    trees = (random_brackets(random.permutation(words), random) for _ in range(20))
    (folder / "trees.ptb").write_text("\n".join(trees))
    stories = [line for line in generate_families(60).splitlines() if line.count(".") < 6]
    (folder / "graphs.jsonl").write_text("\n".join(stories))
    probes = [
        {"objectives": ["con_distance", "con_depth", "con_label"], "train_on": ["trees"]},
        {"objectives": ["graph_distance"], "kind": "polar", "train_on": ["graphs"]},
    ]
    overrides = [f"treebanks={{trees: {folder}/trees.ptb, graphs: {folder}/graphs.jsonl}}"]
    job = write_job(folder, f"layers: 1\nseeds: 1\nallow_unknown: true\nprobes: {probes}")
    results = train(job, folder / "out", overrides)
    return folder, *(results.find(objective=f"{name}_distance")[0] for name in ("con", "graph"))


def test_parse_prints_brackets_that_can_be_read_again_and_draws_them(of_a_model, cli, tmp_path):
    _, probe, _ = of_a_model
    status, out, _ = cli("parse", probe, "The dog (a cat) saw it.", "--draw", tmp_path / "a.svg")
    (tmp_path / "a.ptb").write_text(out)
    [sentence] = read_sentences(tmp_path / "a.ptb")
    assert (status, " ".join(sentence.forms)) == (0, "The dog ( a cat ) saw it .")
    assert len(sentence.phrases) == 5  # A binary tree over the six words.
    drawing = ElementTree.parse(tmp_path / "a.svg").getroot()
    assert list(drawing.itertext()) == list(sentence.forms)
    assert "gives brackets" in cli("parse", probe, "Hi", "--conllu")[2]


def test_parse_and_score_take_graphs(of_a_model, cli, treebank):
    folder, _, probe = of_a_model
    graphs = read_sentences(folder / "graphs.jsonl")
    status, out, _ = cli("parse", probe, folder / "graphs.jsonl", "--allow-unknown")
    assert (status, out.count("(root)")) == (0, len(graphs))
    assert out.count("(mother)") + out.count("(father)") == sum(len(g) - 1 for g in graphs)
    assert "give them in a .jsonl file" in cli("parse", probe, "Ann is Bo's mother.")[2]
    scored = orthoray.score_file(probe, folder / "graphs.jsonl", allow_unknown=True)
    assert {"uuas", "uas", "las", "label_accuracy"} <= scored.scores["graph_distance"].keys()
    assert "no file of graphs" in cli("score", probe, treebank)[2]


def test_the_demo_of_graphs_writes_a_job_whose_stories_are_trees(cli, tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr("orthoray.cli.demo.STORIES", 20)
    monkeypatch.setattr("orthoray.cli.demo.run", lambda job, _: jobs.append(load_job(job).job))
    assert cli("demo", "--graphs", "--out", tmp_path)[0] == 0
    [file] = jobs[0].named_treebanks.values()
    stories = read_sentences(Path(file))
    assert len(stories) == 20
    assert all(map(are_tree_distances, gold_values("graph_distance", stories, SplitContext(""))))
