"""`aavalid run` on 2,000 small, healthy metrics, where the cost of a task counts for more than its simulation."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.night import write_night

IDS = 5_000
MIX = {"dense": 700, "counts": 700, "binary": 600}


def main(python=sys.executable):
    """Needs Linux. `python` may be that of another version's environment."""
    rng, cores, seconds = np.random.default_rng(7), sorted(os.sched_getaffinity(0)), {}
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "prefect")
        # The first run creates Prefect's database and compiles the kernel, which later nights find ready.
        timed_run(python, write_night(Path(scratch, "first"), IDS, dict.fromkeys(MIX, 1), 0, rng), home, cores)
        for count in (1, 2):
            folder = write_night(Path(scratch, str(count)), IDS, MIX, 0, np.random.default_rng(8))
            before = _completed_simulations(home)
            seconds[count], command, server = timed_run(python, folder, home, cores[:count])
            recorded = _completed_simulations(home) - before
            print(
                f"cores: {count}, {seconds[count]:.1f} s; CPU: {command:.1f} s in the command + {server:.1f} s in "
                f"Prefect's server = {command + server:.1f} s; {recorded:,} completed tasks on record",
                flush=True,
            )
            if recorded != sum(MIX.values()):
                return 1
    print(f"two cores are {seconds[1] / seconds[2]:.2f}x as fast as one")
    return 0


def timed_run(python, folder, home, cores, *options):
    """The wall time, the command's own CPU time, and that of its children."""
    start = time.perf_counter()
    with subprocess.Popen(
        [python, "-m", "aavalid", "run", *options],
        cwd=folder,
        env=os.environ | {"PREFECT_HOME": str(home)},
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can be read until it is reaped
        seconds, times = time.perf_counter() - start, psutil.Process(process.pid).cpu_times()
    if process.returncode not in (0, 1):
        raise RuntimeError(f"The run exited with {process.returncode}")
    return seconds, times.user + times.system, times.children_user + times.children_system


def _completed_simulations(home):
    query = "SELECT count(*) FROM task_run WHERE name LIKE 'simulate %' AND state_type = 'COMPLETED'"
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        return database.execute(query).fetchone()[0]
