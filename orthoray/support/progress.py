"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from orthoray.support.credentials import masked_addresses

_SECONDS_BETWEEN_LINES = 15

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(masked_addresses(message))


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Advance:
    """Moves a bar on. Call it as each item ends, with that item's share of the bar's cost.

    rich draws the bar. It prints nothing to a log until the end, and tqdm prints carriage returns
    there, so the plain lines are written here.
    """

    def __init__(self, display: Progress, label: str, items: int, cost: float) -> None:
        self._display = display
        self._task = display.add_task(f"0/{items}", total=cost)
        self._label = label
        self._items = items
        self._cost = cost
        self._items_done = 0
        self._cost_done = 0.0
        self._started = time.monotonic()
        self._last_line = self._started

    def __call__(self, cost: float) -> None:
        self._items_done += 1
        self._cost_done += cost
        status = f"{self._items_done}/{self._items}, {duration(self.seconds_left())} left"
        self._display.update(self._task, completed=self._cost_done, description=status)
        is_due = time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES
        if not console.is_terminal and (is_due or self._items_done == self._items):
            say(f"{self._label}: {status}")
            self._last_line = time.monotonic()

    def partly(self, cost: float) -> None:
        """Count some of an item's cost before the item has ended."""
        self._cost_done += cost
        self._display.update(self._task, completed=self._cost_done)

    def spare(self, cost: float) -> None:
        """Take off a cost that will never be spent, so that it does not pass for speed."""
        self._cost -= cost
        self._display.update(self._task, total=self._cost)

    def seconds_left(self) -> float:
        """Return the time that the remaining cost takes at the pace so far."""
        seconds_a_unit = (time.monotonic() - self._started) / max(self._cost_done, 1e-9)
        return max(self._cost - self._cost_done, 0) * seconds_a_unit


@contextmanager
def bar(label: str, items: int, cost: float) -> Iterator[Advance]:
    """Show the progress of so many items, whose costs add up to `cost`, during the block."""
    columns = (
        TextColumn(label.replace("{", "{{").replace("}", "}}"), markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as display:
        if not console.is_terminal:
            say(f"{label}: 0/{items}")
        yield Advance(display, label, items, cost)
