"""The program as users start it, with a Ray of its own, ended in every way."""

import ipaddress
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from orthoray.support.files import cache_root
from tests.helpers import ROOT, dates, numbers, wait_for, without_ray


def is_loopback(address):
    return ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback


def heed_ctrl_c():
    """A shell starts background jobs, these tests perhaps, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def has_raylet(driver):
    return any("raylet" in child.name() for child in driver.children())


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ending_the_driver_loses_nothing_and_leaves_nothing(
    reference, train, tmp_path, monkeypatch
):
    to_compute = shutil.ignore_patterns("layer-*", "gold")
    shutil.copytree(cache_root(), tmp_path / "cache", ignore=to_compute)
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    out, addresses = tmp_path / "out", []
    moments = [
        (signal.SIGINT, has_raylet),
        (signal.SIGTERM, has_raylet),  # Inside ray.init.
        (signal.SIGKILL, lambda _: any(tmp_path.glob("cache/embeddings/*/*/layer-*/0*"))),
        (signal.SIGTERM, lambda _: dates(out)),
    ]
    for ending, reached in moments:
        command = [sys.executable, "-m", "orthoray", "run", reference[1], "--out", out]
        with (tmp_path / "log").open("w") as log:
            driver = psutil.Popen(
                [*command, "--workers", "1"],
                env=without_ray(),
                cwd=ROOT,
                stderr=log,
                preexec_fn=heed_ctrl_c,
            )

        def ready(driver=driver, reached=reached):
            assert driver.poll() is None, (tmp_path / "log").read_text()
            with suppress(psutil.NoSuchProcess):
                return reached(driver)

        wait_for(ready)
        driver.suspend()  # Or so small a job may be over before the signal comes.
        family = driver.children(recursive=True)
        for member in [driver, *family]:
            with suppress(psutil.NoSuchProcess):
                addresses += [a for c in member.net_connections() for a in (c.laddr, c.raddr) if a]
        driver.send_signal(ending)
        driver.resume()
        assert driver.wait(60) == (-signal.SIGKILL if ending == signal.SIGKILL else 130)
        wait_for(lambda family=family: all(map(is_gone, family)), 30)
        assert "Traceback" not in (tmp_path / "log").read_text()

    assert addresses
    assert all(map(is_loopback, addresses))
    assert numbers(train(reference[1], out)) == numbers(reference[0])
    assert not list(tmp_path.rglob(".partial-*"))


def test_the_callers_sigterm_handler_outlives_a_run(write_job, tmp_path):
    """ray.shutdown resets SIGTERM natively, so only a real signal shows whose handler is set."""
    script = (
        "import signal, sys, orthoray, orthoray.api.running, orthoray.api.publishing\n"
        "orthoray.api.publishing._draw = lambda *_: None\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))\n"
        "orthoray.run(*sys.argv[1:], workers=1)\n"
        "signal.raise_signal(signal.SIGTERM)"
    )
    job = write_job(tmp_path, "layers: [1]\nseeds: 1")
    command = [sys.executable, "-c", script, job, tmp_path / "out"]
    done = subprocess.run(command, env=without_ray(), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 42, done.stderr
