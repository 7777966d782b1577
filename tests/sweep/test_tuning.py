import shutil
from collections import Counter

import pytest

from orthoray.api.running import open_job
from orthoray.sweep.halving import Rung
from orthoray.sweep.recorder import Recorder
from orthoray.sweep.stacks import Failed
from tests.helpers import dates, numbers

ONE_PROBE = ["layers=1", "seeds=2", "probes=pos_distance"]


@pytest.fixture
def tuned(monkeypatch):
    """The number of epochs that the workers of searches have trained, by their processes."""
    from orthoray.sweep.tuning import _Director

    epochs, direct = Counter(), _Director.on_trial_result

    def watch(self, iteration, trials, trial, result, **info):
        epochs[result["pid"]] += len(result["updates"])
        direct(self, iteration, trials, trial, result, **info)

    monkeypatch.setattr(_Director, "on_trial_result", watch)
    return epochs


def test_a_grid_equals_its_points_alone(reference, train, tmp_path):
    results = train(reference[1], tmp_path, ["lambda_s=[0, 5e-3]", "layers=1"])
    assert set(results.summary["lambda_s"]) == {0, 0.005}
    on_layer = {key: value for key, value in numbers(reference[0]).items() if "L01" in key[0]}
    assert on_layer.items() < numbers(results).items()


def test_a_search_stops_poor_values_keeps_them_out_and_resumes(
    reference, train, tmp_path, tuned, capsys
):
    overrides = ["layers=1", "seeds=2", "probes=pos_distance"]
    overrides.append("lambda_s={min: 0.01, max: 100, trials: 7, goal: best_spearman}")
    results = train(reference[1], tmp_path, overrides, workers=1)
    [search] = results.job["searches"]
    assert len(results.stopped) == 4
    assert list(tuned.values()) == [3 * 3 + 5 + 3 * 6], "one process, and no epoch twice"
    assert not set(results.stopped) & set(results.results["trial"])
    dev = results.results.query("split == 'dev' and metric == 'spearman' and seed == 0")
    best = dev.loc[dev["value"].idxmax()]
    assert search["winner"] == best["trial"]
    said = f"stopped 4 of its 7 values early. The winner is λ_S = {best['lambda_s']:g}"
    assert f"{said} ({best['trial']})." in capsys.readouterr().err
    counts = results.summary.query("metric == 'dims'").set_index("lambda_s")["n"]
    assert counts.pop(best["lambda_s"]) == 2
    assert set(counts) <= {1}
    kept = [*counts.index.tolist(), best["lambda_s"]]
    as_tasks = train(
        reference[1], tmp_path / "tasks", [*overrides[:3], f"lambda_s={list(map(float, kept))}"]
    )
    assert len(kept) > 1
    assert numbers(results).items() <= numbers(as_tasks).items()

    for stopped in results.stopped[::2]:
        (tmp_path / "unfinished" / f"{stopped}.json").unlink()
    shutil.rmtree(next(tmp_path.glob("trials/*-s1-*")))
    before = dates(tmp_path)
    resumed = train(reference[1], tmp_path, overrides, workers=2)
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
        results = train(reference[1], tmp_path, overrides, workers=1)
    assert (list(results.failed.values()), results.finished, results.pending) == (["planted"], 3, 0)
    assert results.job["searches"][0]["winner"]
    assert "for pos_distance on layer 1 has too few values to stop any" in capsys.readouterr().err
    assert train(reference[1], tmp_path, overrides).failed == {}


def test_two_searches_over_the_same_values_both_end(
    reference, train, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("orthoray.sweep.tuning.rungs_for", lambda *_: [Rung(epoch=1, kept=1)])
    monkeypatch.setattr("orthoray.sweep.halving.survivors", lambda *_: {0})
    search = "{objectives: pos_distance, lambda_s: {min: 0.01, max: 1, trials: 3, tolerance: %s}}"
    overrides = [*ONE_PROBE, f"probes=[{search % 0.01}, {search % 0.02}]"]
    results = train(reference[1], tmp_path, overrides, workers=1)
    assert [bool(search["winner"]) for search in results.job["searches"]] == [True, True]
    assert (len(results.stopped), results.pending) == (2, 0)
    assert open_job(reference[1], tmp_path, overrides).remaining() == []
    assert capsys.readouterr().err.count("λ_S lies at the lower end of the range") == 2
