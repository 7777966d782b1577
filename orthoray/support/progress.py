"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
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


@contextmanager
def bar(label: str, items: int, cost: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call as each item ends, with its share of `cost`.

    Time left is the cost that remains, at the pace so far.
    """
    started = last_line = time.monotonic()
    done, spent = 0, 0.0
    columns = (
        TextColumn(label.replace("{", "{{").replace("}", "}}"), markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task(f"0/{items}", total=cost)
        if not console.is_terminal:
            say(f"{label}: 0/{items}")

        def advance(expected: float) -> None:
            nonlocal done, spent, last_line
            done, spent, now = done + 1, spent + expected, time.monotonic()
            left = max(cost - spent, 0) * (now - started) / max(spent, 1e-9)
            status = f"{done}/{items}, {duration(left)} left"
            progress.update(task, completed=spent, description=status)
            if not console.is_terminal and (
                done == items or now > last_line + _SECONDS_BETWEEN_LINES
            ):
                say(f"{label}: {status}")
                last_line = now

        yield advance
