"""Sharing the cache between runs that use, fill or prune it at the same time."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from filelock import ReadWriteLock, SoftReadWriteLock, Timeout

from orthoray.embeddings.source import ExtractingSource
from orthoray.support.files import cache_root
from orthoray.support.locks import LEASE_SECONDS, has_working_flock
from orthoray.support.ownership import by_name, guarded_cache
from orthoray.support.progress import say

LAYER_FOLDERS = "layer-[0-9][0-9]*"
_SECONDS_BETWEEN_TOUCHES = 1.0


@contextmanager
def in_use(key: str) -> Iterator[None]:
    """Keep `prune` away from a model's entries. Any number of runs may do so at once."""
    with ExitStack() as held:
        # Where the lease is another user's, the run goes on: what is pruned is extracted again.
        with suppress(PermissionError, sqlite3.OperationalError):
            lease = held.enter_context(closing(_lease(key)))
            held.enter_context(lease.read_lock())
        yield


@contextmanager
def unless_in_use(key: str) -> Iterator[bool]:
    """Yield whether no run is using a model. If so, none can start to during the block."""
    # Without the system's locks, only a silence of some time shows that a run is dead.
    patience = 0 if _has_locks() else 1.2 * LEASE_SECONDS
    with closing(_lease(key)) as lease:
        try:
            lease.acquire_write(timeout=patience)
        except Timeout:
            is_free = False
        else:
            is_free = True
        yield is_free


def _lease(key: str) -> ReadWriteLock | SoftReadWriteLock:
    """Return the lock that a model's runs share, and that pruning takes alone."""
    path = cache_root() / "locks" / f"{key}.lease"
    guarded_cache().check(path, by_name)
    if _has_locks():
        if not path.exists():
            # filelock would make the file private, and a group may share a cache.
            os.close(os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o666))
        return ReadWriteLock(path, is_singleton=False)
    return SoftReadWriteLock(
        path,
        is_singleton=False,
        heartbeat_interval=_SECONDS_BETWEEN_TOUCHES,
        stale_threshold=LEASE_SECONDS,
    )


def _has_locks() -> bool:
    # This is not tried on a lease, since closing any handle of its file would release it.
    path = cache_root() / "locks" / "test-of-flock"
    guarded_cache().check(path, by_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return has_working_flock(path)


@contextmanager
def extraction_lock(
    models: Iterable[ExtractingSource], before_waiting: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Hold the lock on extracting with the network that these models share.

    One run at a time extracts with a network, so that no shard is made twice.
    """
    first, *others = models
    lock = guarded_cache().lock(cache_root() / "locks" / f"{first.network_key}.extraction")
    with ExitStack() as held:
        try:
            held.enter_context(lock.acquire(timeout=0))
        except Timeout:
            before_waiting()
            say(f"Waiting for another run that is extracting with {first.label}.")
            held.enter_context(lock)
        for model in (first, *others):
            for layer in model.folder.glob(f"*/{LAYER_FOLDERS}"):
                guarded_cache().remove_partial(layer)
        yield
