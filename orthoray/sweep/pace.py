"""The time that a run's trials still take, for its progress bar and for `orthoray status`."""

import time

from orthoray.output.progress import Activity
from orthoray.plan.timing import trial_flops
from orthoray.plan.trials import Trial
from orthoray.support.progress import Advance


class Pace:
    """Counts each trial's work when it ends. A search's trials count epoch by epoch.

    None of those ends before half of the search is over, and then many end at once.
    """

    def __init__(self, advance: Advance, activity: Activity) -> None:
        self._advance = advance
        self._activity = activity
        self._counted: dict[Trial, float] = {}
        """The share of each unfinished trial's work that has been counted already."""

    def reach(self, trial: Trial, share: float) -> None:
        """Note that this share of a trial is done."""
        before = self._counted.get(trial, 0)
        self._counted[trial] = min(1, max(before, share))
        self._advance.partly((self._counted[trial] - before) * trial_flops(trial))
        self._update_end()

    def stop(self, trial: Trial) -> None:
        """Note that the rest of a trial will not be trained."""
        self._advance.spare(self._uncounted(trial))
        self._counted[trial] = 1

    def settle(self, trial: Trial) -> None:
        """Note that a trial has finished, failed or been stopped."""
        self._advance(self._uncounted(trial))
        self._counted.pop(trial, None)
        self._update_end()

    def _uncounted(self, trial: Trial) -> float:
        return (1 - self._counted.get(trial, 0)) * trial_flops(trial)

    def _update_end(self) -> None:
        self._activity.expected_end = time.monotonic() + self._advance.seconds_left()
