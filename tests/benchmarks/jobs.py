"""Whole jobs, as users run them: time, and the memory of the process tree."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from orthoray.corpus.grammar import generate_conllu
from orthoray.output.folder import OutputFolder
from tests.tiny import build_model


def watch(job, out, overrides):
    """Seconds, peak memory with shared pages counted once, spilt bytes, and seconds in trials."""
    started, peak, spilt = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "orthoray", "run", job, *overrides, "--out", out]
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            family = [driver, *driver.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
            spilt = max(spilt, _spilt(family))
        with suppress(psutil.TimeoutExpired):
            driver.wait(3)
    seconds = time.perf_counter() - started
    folder = OutputFolder(out)
    scores = [folder.scores(name) for name in folder.job()["trials"]]
    inside = sum(row[3] for s in scores for row in s["rows"] if row[2] == "train_seconds")
    return seconds, peak, spilt, inside + sum(s["evaluation_seconds"] for s in scores)


def _spilt(family):
    arguments = (a for member in family if member.name() == "raylet" for a in member.cmdline())
    sessions = (Path(a.partition("=")[2]) for a in arguments if a.startswith("--session_dir="))
    return sum(p.stat().st_size for s in sessions for p in s.glob("ray_spilled_objects*/*"))


def memory(job, scratch, overrides):
    overrides = ["layers=all", "seeds=1", "probes=[dep_depth]", *overrides]
    _, peak, spilt, _ = watch(job, scratch / "memory", overrides)
    yield "peak memory of all processes", f"{peak / 1e9:.1f} GB; {spilt / 1e9:.1f} GB spilt"


def overhead(scratch, trials):
    """What a run spends outside its trials: start-up, Ray, files, the report and MLflow."""
    build_model(scratch / "model")
    (scratch / "a.conllu").write_text(generate_conllu(12))
    job = f"model: model\ntreebank: a.conllu\nseeds: {trials // 4}\nprobes: [dep_depth]"
    (scratch / "job.yaml").write_text(job)
    seconds, _, _, inside = watch(scratch / "job.yaml", scratch / "overhead", ["--workers=2"])
    yield f"overhead a trial, of {trials:,}", f"{(seconds - inside / 2) / trials:.3f} s"
