import time
from types import SimpleNamespace

from orthoray.output import progress
from orthoray.output.folder import OutputFolder
from orthoray.output.progress import Activity, read_progress, recording_progress
from orthoray.support.progress import bar
from orthoray.sweep import pace
from tests.helpers import wait_for


def test_a_live_run_shows_its_trials_and_its_time_adds_to_the_earlier_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_SAVES", 0.01)
    folder = OutputFolder(tmp_path)
    assert read_progress(folder) is None
    with recording_progress(folder) as activity:
        assert read_progress(folder).seconds_left is None
        activity.expected_end = time.monotonic() + 1000
        activity.running = ("a", "b")
        wait_for(lambda: read_progress(folder).running == ["a", "b"])
        assert read_progress(folder).is_live
    first = read_progress(folder)
    assert (first.is_live, first.running, 0 < first.seconds_left < 1000) == (False, [], True)
    with recording_progress(folder):
        assert read_progress(folder).seconds_used >= first.seconds_used > 0


def test_a_killed_run_is_seen_at_once_on_its_machine_and_by_its_silence_elsewhere(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_SAVES", 1000)
    folder = OutputFolder(tmp_path)
    with monkeypatch.context() as dead, recording_progress(folder):
        dead.setattr("psutil.Process.status", lambda _: "zombie")
        assert not read_progress(folder).is_live
        dead.setattr("socket.gethostname", lambda: "login-node")
        assert read_progress(folder).is_live
        dead.setattr(progress, "_SECONDS_UNTIL_DEAD", -1)
        assert not read_progress(folder).is_live


def test_the_time_left_counts_a_searchs_epochs_and_not_what_it_stops(monkeypatch):
    monkeypatch.setattr(pace, "trial_flops", lambda _: 6)
    now = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(pace, "time", now)
    monkeypatch.setattr("orthoray.support.progress.time", now)
    seconds, activity = 0, Activity()
    with bar("Training", 4, 24) as advance:
        counter = pace.Pace(advance, activity)
        seconds = 12  # An epoch takes a second, and each of four trials has had three of its six.
        for trial in "abcd":
            counter.reach(trial, 1 / 2)
        assert activity.expected_end == 24
        for trial in "ab":
            counter.stop(trial)
            counter.settle(trial)
        assert activity.expected_end == 18
