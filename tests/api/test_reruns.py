"""Whatever an output folder has seen before, a job gives there what it gives in a fresh one."""

import json
import shutil
from random import Random

import pandas as pd
import pytest

import orthoray
from orthoray.structures import registry
from tests.studies import SPLITS, sentences, write_noise, write_study

PROBES = [
    {"objectives": "dep_distance", "test_on": "all"},
    {"objectives": "dep_distance", "train_on": "all", "rotations": "each"},
]
TREEBANKS, MODELS = ("first", "second", "relabelled"), ("one", "two")


class Study:
    """A job whose names for its models and treebanks change.

    Two treebanks differ only in their relations, and two models share their vectors on those.
    """

    def __init__(self, folder):
        self.folder = folder
        self.treebanks, self.models = {"a": "first", "b": "second"}, {"m": "one"}
        for treebank in TREEBANKS:
            for number, split in enumerate(SPLITS):
                text = "".join(sentences(6, 10 * (treebank == "second") + number))
                if treebank == "relabelled":
                    text = text.replace("\tdet\t", "\tamod\t")
                self.file(treebank, split).write_text(text)
                for model in MODELS:
                    draw = (model, treebank) == ("two", "second")
                    path = self.vectors(model, treebank, split)
                    write_noise(self.file(treebank, split), path, model=int(draw))

    def file(self, treebank, split):
        return self.folder / f"{treebank}-{split}.conllu"

    def vectors(self, model, treebank, split):
        return self.folder / f"{model}-{treebank}-{split}.npz"

    def write(self):
        def by_treebank(path):
            return {n: {s: str(path(t, s)) for s in SPLITS} for n, t in self.treebanks.items()}

        models = {
            name: {"vectors": by_treebank(lambda *where, model=model: self.vectors(model, *where))}
            for name, model in self.models.items()
        }
        job = {"models": models, "treebanks": by_treebank(self.file), "seeds": 1, "probes": PROBES}
        (self.folder / "job.yaml").write_text(json.dumps(job))
        return self.folder / "job.yaml"

    def change(self, action, kind, draw):
        named = getattr(self, kind)
        name, contents = draw.choice(list(named)), TREEBANKS if kind == "treebanks" else MODELS
        new_name = draw.choice([own for own in "abcmnz" if own not in named])
        if action == "add":
            named[new_name] = next(own for own in contents if own not in named.values())
        elif action == "remove":  # Without the second treebank, the models would be one.
            del named[draw.choice([n for n, own in named.items() if own != "second"])]
        elif action == "rename":
            named[new_name] = named.pop(name)
        else:
            other = draw.choice([own for own in named if own != name])
            named[name], named[other] = named[other], named[name]

    def outcome(self, results):
        """The tables, and each probe's origin and scores on each of its treebanks."""
        assert (results.failed, results.pending) == ({}, 0)
        tables = [
            table[table["metric"] != "train_seconds"].reset_index(drop=True)
            for table in (results.results, results.summary, results.baselines)
        ]
        origins = {}
        for trial, record in results.job["trials"].items():
            probe = orthoray.Probe.load(results.folder / "trials" / trial)
            origins[trial] = probe.origin
            for name in record["trained_on"]:
                treebank, model = self.treebanks[name], self.models[record["model"]]
                found = orthoray.score_file(
                    probe,
                    self.file(treebank, "test"),
                    treebank=name,
                    vectors=self.vectors(model, treebank, "test"),
                )
                tables.append(found.summary)
                rows = results.results.query("trial == @trial and treebank == @name")
                [uuas] = rows.query("split == 'test' and metric == 'uuas'")["value"]
                assert found.scores["dep_distance"]["uuas"] == pytest.approx(uuas)
        return tables, origins


def test_models_and_treebanks_may_be_renamed_swapped_added_and_removed(train, tmp_path):
    draw, study = Random(0), Study(tmp_path)
    train(study.write(), tmp_path / "used")
    changes = {
        kind: ["add", *draw.sample(["swap", "rename"], 2), "remove"]
        for kind in ("treebanks", "models")
    }
    changes["treebanks"].insert(0, "swap")
    changes["models"].insert(0, "rename")
    for step, actions in enumerate(zip(*changes.values(), strict=True)):
        for kind, action in zip(changes, actions, strict=True):
            study.change(action, kind, draw)
        (used, used_origins), (fresh, fresh_origins) = (
            study.outcome(train(study.write(), tmp_path / out)) for out in ("used", f"new{step}")
        )
        assert used_origins == fresh_origins
        for first, second in zip(used, fresh, strict=True):
            pd.testing.assert_frame_equal(first, second)
        trials = len(study.models) * (len(study.treebanks) + 1)
        assert len(used_origins) == trials


def test_a_structure_that_becomes_a_control_is_scored_as_one(train, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_STRUCTURES", dict(registry._STRUCTURES))
    treebank = {split: sentences(6, number) for number, split in enumerate(SPLITS)}
    job = write_study(tmp_path, {"a": treebank}, probes="size_depth")
    for control in (False, True):
        orthoray.register_structure(
            orthoray.Structure("size", lambda own, _: list(map(len, own.forms)), control=control)
        )
        results = train(job, tmp_path / "out")
        for table in (results.summary, results.baselines):
            assert ("train" in set(table["split"])) == control


def test_a_probe_finds_its_model_where_the_last_run_had_it(train, write_job, models, tmp_path):
    first = shutil.copytree(models["bert"], tmp_path / "first")
    job = write_job(tmp_path, "layers: 1\nseeds: 1\nprobes: dep_depth", model=first)
    results = train(job, tmp_path / "out")
    [folder], [file] = results.find(), results.job["datasets"][0]["files"]
    before = orthoray.score_file(folder, file).scores
    second = first.rename(tmp_path / "second")
    shutil.copytree(models["gpt2"], first)
    assert train(job, tmp_path / "out", [f"model={second}"]).find() == [folder]
    assert orthoray.score_file(folder, file).scores == before
