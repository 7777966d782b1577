"""A second thread, so that the driver works while Ray starts."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

_SWITCH_SECONDS = 2e-4
"""After each system call the main thread waits this long for its turn; by default, 5 ms."""


@contextmanager
def in_background(steps: Iterable[Callable[[], object]]) -> Iterator[None]:
    """Take the steps during the block, and wait for them at its end.

    If the block fails or is interrupted, only the step that has begun is waited for.
    BLAS has one thread meanwhile: a fork ends OpenBLAS's pool, and a product that was using it in
    the other thread would wait for ever.
    """
    usual, thread = sys.getswitchinterval(), ThreadPoolExecutor(1)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with threadpool_limits(1, "blas"):
        try:
            outcomes = [thread.submit(step) for step in steps]
            yield
            for outcome in outcomes:
                outcome.result()
        finally:
            thread.shutdown(cancel_futures=True)
            sys.setswitchinterval(usual)
