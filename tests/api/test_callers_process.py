"""A call leaves the caller's process alive, and its settings as they were."""

import subprocess
import sys

from tests.helpers import ROOT, without_ray

SCRIPT = """
import faulthandler, gc, logging, os, signal, sys, threading, time
import huggingface_hub, psutil, ray, ray.tune, torch, transformers
import orthoray, orthoray.api.running, orthoray.api.publishing
from orthoray.sweep.recorder import Recorder

job, out, model = sys.argv[1:]
orthoray.api.publishing._draw = lambda *_: None


def settings():
    return {
        "environment": {k: v for k, v in os.environ.items() if k != "TORCHINDUCTOR_CACHE_DIR"},
        "logs": [logging.getLogger(n).level for n in ("", "ray", "ray.tune", "transformers")],
        "bars": transformers.logging.is_progress_bar_enabled(),
        "hub's bars": huggingface_hub.utils.are_progress_bars_disabled(),
        "hooks": (sys.excepthook, sys.breakpointhook, faulthandler.is_enabled()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "python": (gc.isenabled(), gc.get_threshold(), sys.getswitchinterval(), os.getcwd()),
        "torch": (torch.get_num_threads(), torch.get_rng_state().tolist()),
        "children": psutil.Process().children(recursive=True),
    }


def assert_unchanged():
    now = settings()
    assert now == before, {key: (before[key], now[key]) for key in now if now[key] != before[key]}


def collect_garbage_at_the_worst_moment():
    '''Ray's core worker has been shut down here, and can still be reached.'''

    def forget(worker, name):
        if name == "core_worker":
            moments.append(1)
            [[] for _ in range(100_000)]  # So many new objects start a full collection.
            gc.isenabled() and gc.collect()
        object.__delattr__(worker, name)

    type(ray._private.worker.global_worker).__delattr__ = forget


def leave_a_reference_in_a_cycle(*arguments):
    cycles.append(cycle := [ray.put(0)])
    cycle.append(cycle)
    gc.collect()  # Makes it old, so that it outlives the small collections.
    cycles.clear()
    record(*arguments)
    if interrupt:
        raise KeyboardInterrupt


moments, cycles, record, before = [], [], Recorder.record, settings()
Recorder.record = leave_a_reference_in_a_cycle
ray.cancel = lambda *_, **__: os._exit(1)  # As it does when it races with the task's reply.
collect_garbage_at_the_worst_moment()
orthoray.embed(model, [["Yes"]], 1, weights="random")
assert_unchanged()
for interrupt in (True, False):
    try:
        orthoray.run(job, out, workers=1)
    except KeyboardInterrupt:
        assert interrupt
    assert_unchanged()
print("survived", len(moments), "shutdowns")
"""


def test_the_caller_survives_a_collection_while_ray_shuts_down(write_job, models, tmp_path):
    job = write_job(tmp_path, "layers: [1]\nseeds: 2\nprobes: dep_depth")
    command = [sys.executable, "-c", SCRIPT, job, tmp_path / "out", models["bert"]]
    done = subprocess.run(command, env=without_ray(), cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "survived 2 shutdowns\n", done.stderr
