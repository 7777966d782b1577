"""Locks that hold while their holder lives and end when it dies, on any file system.

Where `flock` works, the system sees to both. Some file systems of clusters have no `flock`, and
some have one that excludes only the processes of one node. There the lock is a lease: a file that
its holder touches every few seconds, and that others take over once it has been still for a while.
"""

import errno
import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, SoftFileLease, Timeout

from orthoray.support.progress import say

LEASE_SECONDS = 30
"""All runs that share a folder must agree on this, so it can never change."""
_SECONDS_BETWEEN_TOUCHES = 1
_MOST_LOOKS = 2 * LEASE_SECONDS // _SECONDS_BETWEEN_TOUCHES
"""A file that is still there after so many looks is no lease, and will never expire."""
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP
_LOCAL_FLOCK = {"localflock", "nolock", "local_lock=flock", "local_lock=all"}
"""The mount options under which Lustre's and NFS's locks do not reach other nodes."""


def lock_at(path: Path, on_loss: Callable[[], None]) -> FileLock:
    """Return the lock that a file stands for. The file is made if it is missing.

    `on_loss` is called, in another thread, if the lock was a lease and another run has taken it
    over. That happens to a holder that was suspended, or cut off from the disk, for too long.
    """
    if has_working_flock(path):
        return FileLock(path)
    return _Lease(
        path.with_name(f"{path.name}.held"),
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=_SECONDS_BETWEEN_TOUCHES,
        on_compromise=lambda _: on_loss(),
    )


def has_working_flock(path: Path) -> bool:
    """Return whether `flock` on this file excludes the processes of all nodes. Makes the file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        with suppress(BlockingIOError):  # Another run holds the lock, so it works.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return False
    finally:
        os.close(descriptor)
    return not _LOCAL_FLOCK & _mount_options(path.resolve())


def _mount_options(path: Path) -> set[str]:
    options_at = {Path(mount.mountpoint): mount.opts for mount in psutil.disk_partitions(all=True)}
    nearest = next((options_at[folder] for folder in path.parents if folder in options_at), "")
    return set(nearest.split(","))


class _Lease(SoftFileLease):
    def acquire(self, timeout: float | None = None, *args: Any, **kwargs: Any) -> Any:
        """Take the lease. With a timeout of 0, give up as soon as its holder shows that it lives.

        Nothing but watching the file tells a dead holder on another node from a live one. So even
        with that timeout, taking a dead holder's lease takes `LEASE_SECONDS`.
        """
        if timeout != 0:
            return super().acquire(timeout, *args, **kwargs)
        first_seen = self._last_touch()
        looks = 0
        while True:
            try:
                return super().acquire(_SECONDS_BETWEEN_TOUCHES, *args, **kwargs)
            except Timeout:
                looks += 1
                if self._last_touch() != first_seen or looks > _MOST_LOOKS:
                    raise
            if looks == 3:
                say(f"Waiting up to {LEASE_SECONDS} s to see if {self.lock_file} is a dead run's.")

    def _last_touch(self) -> int | None:
        try:
            with open(self.lock_file, "rb") as file:  # Opening makes NFS ask its server.
                return os.fstat(file.fileno()).st_mtime_ns
        except FileNotFoundError:
            return None
