"""Clocks, and the plain loop's speed, which every ratio is taken against."""

import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.oracle import plain_loop

SPLITS = 10_000


def median_seconds(work, repeats=5, clock=time.process_time):
    """After one call that is not timed. The default clock adds up the CPU time of all threads."""
    work()
    seconds = []
    for _ in range(repeats):
        start = clock()
        work()
        seconds.append(clock() - start)
    return statistics.median(seconds)


def plain_seconds(values, treated=0.5, **options):
    """For 10,000 splits, scaled up from a few. Only the mask and the test are timed, not the difference."""
    splits = max(5, 5_000_000 // len(values))
    options = {"estimate": len} | options
    return median_seconds(lambda: plain_loop(values, splits, treated, **options), 3) * SPLITS / splits


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_gb: float
    """Resident memory of the process and all its children together."""
    output: str


def run_process(command, folder=None, environment=None, exit_codes=(0, 1)):
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | (environment or {}), stdout=output, stderr=log)
        with ThreadPoolExecutor(1) as watcher:
            peak = watcher.submit(_peak_bytes, psutil.Process(process.pid))
            code = process.wait()
            seconds = time.perf_counter() - start
        output.seek(0)
        log.seek(0)
        if code not in exit_codes:
            raise RuntimeError(f"{command} exited with {code}:\n{log.read()[-3000:]}")
        return Finished(seconds, peak.result() / 1e9, output.read())


def _peak_bytes(process):
    peak = 0
    while process.is_running():
        with suppress(psutil.Error):  # A process may end while it is being read.
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    return peak
