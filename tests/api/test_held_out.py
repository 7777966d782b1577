"""Vectors of pure noise hold no tree, so whatever a probe finds in them it has learnt by heart."""

import pytest

import orthoray
from tests.studies import random_trees, write_study

TRAIN, DEV, TEST, OTHER_TRAIN, OTHER_DEV, OTHER_TEST = (random_trees(12, n) for n in range(6))
PROBES = [
    {"objectives": "dep_distance", "train_on": ["a"], "test_on": "all", "adapt": 12},
    {"objectives": ["dep_distance", "rnd_depth"], "train_on": "all"},
]


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    def run(leaks_of_a=(), leaks_of_b=()):
        folder = tmp_path_factory.mktemp("noise")
        treebanks = {
            "a": {"train": [*leaks_of_a, *TRAIN], "dev": DEV, "test": TEST},
            "b": {"train": [*OTHER_TRAIN, *leaks_of_b], "dev": OTHER_DEV, "test": OTHER_TEST},
        }
        return train(write_study(folder, treebanks, width=256, probes=PROBES), folder / "out")

    return run


@pytest.fixture(scope="module")
def clean(run):
    return run()


def scores(results):
    rows = results.summary.query("split in ('dev', 'test')")
    cell = ["objectives", "trained_on", "adapted_on", "treebank", "objective", "split", "metric"]
    return rows.set_index(cell)["mean"].to_dict()


@pytest.mark.parametrize(
    ("leaks_of_a", "leaks_of_b"),
    [
        (TEST[:8] + DEV[:4], OTHER_TEST),
        (OTHER_TEST, OTHER_TEST[:6] + OTHER_DEV[:6]),
    ],
    ids=["within treebanks", "across treebanks"],
)
def test_overlapping_splits_score_as_clean_ones(run, clean, leaks_of_a, leaks_of_b):
    leaking = run(leaks_of_a, leaks_of_b)
    assert not leaking.failed
    assert len(scores(clean)) > 40
    assert scores(leaking) == pytest.approx(scores(clean), abs=1e-6)


def test_these_probes_do_learn_by_heart(clean):
    [folder] = clean.find(trained_on="a", adapted_on=0)
    file = clean.folder.parent / "a-train.conllu"
    found = orthoray.score_file(folder, file, vectors=file.with_suffix(".npz"))
    assert found.scores["dep_distance"]["spearman"] > 0.8


def test_a_control_is_scored_on_the_training_sentences_that_it_had(run):
    results = run(leaks_of_b=TEST[:5])
    rows = results.summary.query("split == 'train' and metric == 'spearman'")
    assert rows.set_index("treebank")["sentences"].to_dict() == {"a": 12, "b": 12}
    assert rows["mean"].between(rows["ci_low"] - 1e-6, rows["ci_high"] + 1e-6).all()
    assert results.job["datasets"][1]["splits"]["train"]["sentences"] == 17
