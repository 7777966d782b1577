"""Settings for a Ray that orthoray starts, so that it talks to nobody outside the job.

Left to itself, a Ray head listens on every interface and asks cloud metadata addresses where it
runs, even with usage statistics and the dashboard off.
"""

import os
import secrets
import shutil
import site
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orthoray.support.files import cache_root, size_text
from orthoray.support.ownership import guarded_cache, never
from orthoray.support.process_settings import environment
from orthoray.support.progress import say

NODE_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # Some heads post once regardless.
    # By default no task starts while running tasks' arguments would fill 70% of the store.
    # Ours is sized to its layers, so the trials of one layer would wait for another's.
    "RAY_max_task_args_memory_fraction": "1",
    # Workers that Ray starts ahead lack our runtime_env, and would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # By default any busy process starves the workers.
    # There is no dashboard to show what these would gather.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "3600000",
    "METRICS_RECORD_INTERVAL_S": "3600",
    # Ray would refuse a large store on macOS, and one that does not fit in /dev/shm.
    "RAY_ENABLE_MAC_LARGE_OBJECT_STORE": "1",
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",
}
"""The environment of every Ray node that orthoray starts: a local one, or one of a Slurm job."""
# Ray reads its token once per process, so every local Ray of this process gets the same one.
_TOKEN = secrets.token_hex(32)
_BIND_ALL = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_SHARED_MEMORY = Path("/dev/shm")


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Ray on loopback, from before it is imported until the local Ray has stopped."""
    variables = NODE_VARIABLES | {
        _BIND_ALL: "0",  # This binds loopback, on Linux too.
        # Without this, a token is put in the private HOME, where workers do not find it.
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    usual = os.environ.get(_BIND_ALL, "1" if os.uname().sysname == "Linux" else "0")
    with environment(variables):
        # Ray reads the variable only when it is imported, which the caller may have done already.
        # This name is private, so pyproject.toml allows only the tested releases.
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False
        try:
            yield
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = usual.lower() in ("1", "true")


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """Give a starting head a private HOME: only a cluster file there skips the metadata look-up.

    The folder outlives the start, since the head's processes may look into it later. Yields the
    variables that give workers the real HOME back.
    """
    real = {"HOME": str(Path.home())}
    home = cache_root() / "ray-home"
    guarded_cache().write(home / "ray_bootstrap_config.yaml", "{}\n", never)
    # The user base lets workers find packages that came by `pip install --user`.
    with environment({"HOME": str(home.absolute()), "PYTHONUSERBASE": site.getuserbase()}):
        yield real


def note_small_shared_memory(store_bytes: int, scratch: Path) -> None:
    """Say so if the object store does not fit in shared memory. Ray then puts it on disk."""
    if _SHARED_MEMORY.is_dir() and (free := shutil.disk_usage(_SHARED_MEMORY).free) < store_bytes:
        say(
            f"Ray's object store takes {size_text(store_bytes)}, and {_SHARED_MEMORY} has only "
            f"{size_text(free)} free. So the store is a file under {scratch}, which may be slower."
        )
