"""The benchmark: `make bench ARGS="solvers treebank=FOLDER"`. Run nothing else beside it."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from tests.benchmarks import (
    clusters,
    counted,
    extraction,
    few,
    formats,
    gpu,
    heads,
    jobs,
    judging,
    solvers,
    studies,
)

PARTS = {
    "memory": jobs.memory,  # First, since it fills the cache.
    "solvers": solvers.measure,
    "extraction": extraction.measure,
    "sites": extraction.sites,
    "utilisation": jobs.utilisation,
    "joint": jobs.joint,
    "trials": jobs.many_trials,
    "sentences": jobs.many_sentences,
    "planning": jobs.planning,
    "models": studies.many_models,
    "intervals": studies.intervals,
    "languages": studies.languages,
    "labels": studies.labels,
    "reading": formats.reading,
    "judge": judging.measure,
    "search": clusters.search,
    "allocation": clusters.allocation,
    "heads": heads.measure,
    "few": few.small_treebanks,
    "widths": few.widths,
    "counted": counted.measure,
    "gpu": gpu.quick,
    "gpu-grid": gpu.grid,
}


def hardware():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores{card}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"parts ({', '.join(PARTS)}), and KEY=VALUE")
    parser.add_argument("--threads", type=int, default=1, help="for a solver and its baseline")
    parser.add_argument("--steps", type=int, default=40, help="steps to time the baseline over")
    parser.add_argument("--trials", type=int, default=5000, help="for the part `trials`")
    parser.add_argument(
        "--keep", type=Path, default=Path("runs/bench"), help="keeps the `paper` solver's trials"
    )
    parser.add_argument(
        "--paper-e", action="store_true", help="run preset E under `paper` too, which takes hours"
    )
    parser.add_argument("--scratch", type=Path, help="where the timed jobs' output is left")
    options = parser.parse_intermixed_args()
    options.overrides = [word for word in options.words if "=" in word]
    parts = [word for word in options.words if "=" not in word] or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"{min(unknown)} is none of {', '.join(PARTS)}")
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    threadpool_limits(options.threads)

    print(f"{hardware()}; threads a trial: {options.threads}\n")
    print("| measure | must reach | measured |\n| --- | --- | --- |")
    for part in parts:
        with tempfile.TemporaryDirectory() as temporary:
            scratch = Path(tempfile.mkdtemp(dir=options.scratch) if options.scratch else temporary)
            for row in PARTS[part](options, scratch):
                print(f"| {' | '.join(row)} |", flush=True)


main()
