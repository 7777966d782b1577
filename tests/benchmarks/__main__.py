"""The benchmark: `make bench ARGS="solvers treebank=FOLDER"`. Run nothing else beside it."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import orthoray
from orthoray.output.folder import OutputFolder
from orthoray.runner import make_plan
from tests.benchmarks import jobs, solvers
from tests.helpers import ROOT

JOB = ROOT / "jobs/quick.yaml"
PARTS = ("solvers", "memory", "overhead")


def hardware():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"


def stored_trial(folder):
    rows = OutputFolder(folder.parents[1]).scores(folder.name)["rows"]
    [spearman] = (row[3] for row in rows if row[:3] == ["dep_distance", "dev", "spearman"])
    return {"steps": orthoray.Probe.load(folder).curves["step"][-1], "spearman": spearman}


def solver_rows(options, scratch, overrides):
    plan = make_plan(JOB, scratch / "fill", overrides)
    [layer] = plan.file.job.layers
    if any(entry.missing([layer]) for entry in plan.entries["pretrained"].values()):
        orthoray.run(JOB, scratch / "fill", [*overrides, "seeds=1", "probes=[dep_depth]"])
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    threadpool_limits(options.threads)
    paper = options.paper_trial and stored_trial(options.paper_trial)
    yield "threads, for both sides", options.threads
    yield from solvers.measure(plan, layer, options.steps, paper)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"parts of {PARTS}, and overrides of {JOB.name}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--steps", type=int, default=30, help="steps to time the baseline over")
    parser.add_argument("--trials", type=int, default=5000, help="for the overhead")
    parser.add_argument("--paper-trial", type=Path, help="a finished one, to save running it")
    options = parser.parse_args()
    overrides = [word for word in options.words if word not in PARTS]

    print(f"| measure | {hardware()} |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "solvers": solver_rows(options, Path(scratch), overrides),
            "memory": jobs.memory(JOB, Path(scratch), overrides),
            "overhead": jobs.overhead(Path(scratch), options.trials),
        }
        for part in [word for word in options.words if word in PARTS] or PARTS:
            for measure, value in parts[part]:
                print(f"| {measure} | {value} |", flush=True)


main()
