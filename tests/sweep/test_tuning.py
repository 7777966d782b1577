import shutil

import pytest

from orthoray.api.running import open_job
from orthoray.job.schema import SearchRange
from orthoray.plan.goals import CandidateScore
from orthoray.sweep.halving import Halving
from orthoray.sweep.recorder import Recorder
from orthoray.sweep.stacks import Failed
from tests.helpers import dates, numbers

ONE_PROBE = ["layers=1", "seeds=2", "probes=pos_distance"]


@pytest.fixture
def tuned(monkeypatch):
    """The process of each trial that Tune ran."""
    from orthoray.sweep.tuning import _Collector

    processes, collect = {}, _Collector.on_trial_result

    def watch(self, iteration, trials, trial, result, **info):
        processes[trial.trial_id] = result["pid"]
        collect(self, iteration, trials, trial, result, **info)

    monkeypatch.setattr(_Collector, "on_trial_result", watch)
    return processes


def test_a_grid_equals_its_points_alone(reference, train, tmp_path):
    results = train(reference[1], tmp_path, ["lambda_s=[0, 5e-3]", "layers=1"])
    assert set(results.summary["lambda_s"]) == {0, 0.005}
    on_layer = {key: value for key, value in numbers(reference[0]).items() if "L01" in key[0]}
    assert on_layer.items() < numbers(results).items()


def test_a_search_stops_poor_values_keeps_them_out_and_resumes(reference, train, tmp_path, tuned):
    overrides = ["layers=1", "seeds=2", "probes=pos_distance"]
    overrides.append("lambda_s={min: 0.01, max: 100, trials: 7, goal: best_spearman}")
    results = train(reference[1], tmp_path, overrides, workers=1)
    [search] = results.job["searches"]
    assert (len(tuned), len(set(tuned.values()))) == (6, 1), "Tune reuses its actor"
    assert results.stopped
    assert not set(results.stopped) & set(results.results["trial"])
    dev = results.results.query("split == 'dev' and metric == 'spearman' and seed == 0")
    best = dev.loc[dev["value"].idxmax()]
    assert search["winner"] == best["trial"]
    counts = results.summary.query("metric == 'dims'").set_index("lambda_s")["n"]
    assert counts.pop(best["lambda_s"]) == 2
    assert set(counts) <= {1}
    kept = [*counts.index.tolist(), best["lambda_s"]]
    as_tasks = train(
        reference[1], tmp_path / "tasks", [*overrides[:3], f"lambda_s={list(map(float, kept))}"]
    )
    assert len(kept) > 1
    assert numbers(results).items() <= numbers(as_tasks).items()

    (tmp_path / "unfinished" / f"{results.stopped[-1]}.json").unlink()
    shutil.rmtree(next(tmp_path.glob("trials/*-s1-*")))
    before = dates(tmp_path)
    resumed = train(reference[1], tmp_path, overrides, workers=1)
    assert (numbers(resumed), resumed.stopped) == (numbers(results), results.stopped)
    assert before.items() < dates(tmp_path).items()


def test_a_failed_candidate_holds_nothing_up_and_is_tried_again(
    reference, train, tmp_path, monkeypatch, capsys
):
    overrides = [*ONE_PROBE, "lambda_s={min: 0.01, max: 1, trials: 3}"]
    record = Recorder.record

    def fail_the_lowest(recorder, trial, outcome):
        record(recorder, trial, Failed("planted") if trial.settings.lambda_s == 0.01 else outcome)

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "record", fail_the_lowest)
        results = train(reference[1], tmp_path, overrides)
    assert (list(results.failed.values()), results.finished, results.pending) == (["planted"], 3, 0)
    assert results.job["searches"][0]["winner"]
    assert "ASHA is off for the search from A-pos_distance" in capsys.readouterr().err
    assert train(reference[1], tmp_path, overrides).failed == {}


def test_two_searches_over_the_same_values_both_end(reference, train, tmp_path, monkeypatch):
    monkeypatch.setattr("orthoray.sweep.halving.Halving.stops", lambda *_: True)
    search = "{objectives: pos_distance, lambda_s: {min: 0.01, max: 1, trials: 3, tolerance: %s}}"
    overrides = [*ONE_PROBE, f"probes=[{search % 0.01}, {search % 0.02}]"]
    results = train(reference[1], tmp_path, overrides, workers=1)
    assert [bool(search["winner"]) for search in results.job["searches"]] == [True, True]
    assert (len(results.stopped), results.pending) == (2, 0)
    assert open_job(reference[1], tmp_path, overrides).remaining() == []


@pytest.mark.parametrize(
    ("trials", "epochs", "applies"), [(3, 6, 1), (3, 0, 0), (3, 2, 0), (2, 6, 0)]
)
def test_where_asha_cannot_apply(trials, epochs, applies):
    halving = Halving(
        SearchRange(min=1, max=2, trials=trials), [CandidateScore(0.5, 9)] * epochs, {}
    )
    assert (halving.obstacle is None) == applies
