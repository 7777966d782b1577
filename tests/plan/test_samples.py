"""`sentences:` trains on nested samples of the training split."""

import numpy as np
import pytest

from orthoray.api.running import open_job
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.samples import outside_sample
from orthoray.support.errors import InputError

CURVE = "layers: 1\nseeds: 2\nsentences: [5, 12, all]\nprobes: [dep_depth, dep_distance]\n"


@pytest.fixture
def plan(write_job, tmp_path):
    return lambda *overrides: open_job(write_job(tmp_path, CURVE), tmp_path / "out", overrides)


def trained_on(state):
    return {
        (trial.train_sentences, trial.settings.seed): {
            sentence.forms for sentence in trial.data.members[0].sentences["train"]
        }
        for trial in state.trials()
    }


def test_samples_are_nested_and_each_seed_has_its_own(plan):
    samples = trained_on(plan())
    assert [len(samples[size, 0]) for size in (5, 12)] == [5, 12]
    assert all(samples[5, seed] < samples[12, seed] < samples[0, seed] for seed in (0, 1))
    assert samples[12, 0] != samples[12, 1]
    assert trained_on(plan("weights=random")) == samples


def test_a_sample_skips_what_is_not_usable_and_changes_no_more_than_that():
    usable = np.ones(100, bool)
    drawn = ~outside_sample(usable, 30, seed=3)
    usable[np.flatnonzero(drawn)[0]] = False
    redrawn = ~outside_sample(usable, 30, seed=3)
    assert (redrawn.sum(), (redrawn & drawn).sum(), (redrawn & ~usable).sum()) == (30, 29, 0)


def test_a_curve_renames_nothing_and_extracts_no_more(plan, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    curve, whole = plan(), plan("sentences=all")
    names = {trial.name for trial in curve.trials()}
    assert len(names) == 12
    assert names > {trial.name for trial in whole.trials()}
    assert names > {trial.name for trial in plan("sentences=12").trials()}
    sizes = [CostEstimate(state, Execution()).cache_bytes for state in (curve, whole)]
    assert sizes[0] == sizes[1] > 0


def test_a_cell_and_a_pair_keep_to_one_size(plan):
    state = plan()
    assert len({trial.cell for trial in state.trials()}) == 6
    assert len(state.plan.pairs) == 6
    assert all(distance.data is depth.data for distance, depth in state.plan.pairs)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sentences=500", "500 is no sample of them; ask for fewer, or `all`"),
        ("sentences=0", "a whole number above 0"),
        ("sentences=[1,000]", "without separators"),
        ("sentences=0.5", "a whole number"),
        ("lambda_s={min: 0.01, max: 0.1}", "a search chooses λ on all of the training split"),
    ],
)
def test_bad_sizes_are_refused(plan, override, message):
    with pytest.raises(InputError, match=message):
        plan(override)
