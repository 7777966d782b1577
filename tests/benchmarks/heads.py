"""What the head probe reaches and costs on bert-base-cased's layer 7. Give it GUM."""

import time

from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.sweep.stacks import TrialData, run_stack
from tests.benchmarks.solvers import load_layer
from tests.benchmarks.studies import BASE


def measure(options, scratch):
    splits = load_layer([*BASE, "probes=[dep_distance, dep_head]", *options.overrides], scratch)
    data = TrialData(splits, principal_axes(splits["train"].vectors), frozenset(), [])
    seconds = {}
    for objective in ("dep_distance", "dep_head"):
        started = time.process_time()
        [updates] = run_stack({0: Settings(objectives=(objective,))}, data)
        seconds[objective] = time.process_time() - started
    test = {row[2]: row[3] for row in updates[0].scores["rows"] if row[1] == "test"}
    yield "`dep_head` on test", "UUAS 75, UAS 65", f"UUAS {test['uuas']:.1f}, UAS {test['uas']:.1f}"
    head, distance = seconds["dep_head"], seconds["dep_distance"]
    result = f"{head / distance:.2f}x: {head:.1f} s against {distance:.1f} s"
    yield "its trial, against that of `dep_distance`", "2x at most", result
