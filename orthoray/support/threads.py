"""A second thread, so that the driver works while Ray starts."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def in_background(steps: Iterable[Callable[[], object]]) -> Iterator[None]:
    """Take the steps during the block, and wait for them at its end.

    If the block fails or is interrupted, only the step that has begun is waited for.
    BLAS has one thread meanwhile: a fork ends OpenBLAS's pool, and a product that was using it in
    the other thread would wait for ever.
    """
    thread = ThreadPoolExecutor(1)
    with threadpool_limits(1, "blas"):
        try:
            outcomes = [thread.submit(step) for step in steps]
            yield
            for outcome in outcomes:
                outcome.result()
        finally:
            thread.shutdown(cancel_futures=True)
