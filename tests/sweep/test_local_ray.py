"""The Ray that orthoray starts for itself."""

import subprocess
import sys

from tests.helpers import ROOT, without_ray

MEETING = """
import sys, time
from pathlib import Path
from types import SimpleNamespace
import numpy as np
from orthoray.sweep.connection import connect
from orthoray.sweep.execution import Execution

def meet(layer, mine, other):
    mine.touch()
    deadline = time.monotonic() + 60
    while not other.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return other.exists()

a, b = Path(sys.argv[1], "a"), Path(sys.argv[1], "b")
with connect(SimpleNamespace(execution=Execution(), workers=2, store_bytes=lambda _: 10**8)):
    import ray
    layers = [ray.put(np.zeros(37_500_000, np.uint8)) for _ in range(2)]
    task = ray.remote(meet)
    print(ray.get([task.remote(layers[0], a, b), task.remote(layers[1], b, a)]))
"""


def test_tasks_on_two_layers_run_at_once_in_a_store_that_is_sized_to_them(tmp_path):
    command = [sys.executable, "-c", MEETING, tmp_path]
    done = subprocess.run(command, env=without_ray(), cwd=ROOT, capture_output=True, text=True)
    assert "[True, True]" in done.stdout, done.stderr
