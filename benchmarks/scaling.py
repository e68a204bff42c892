"""Cores, IDs and splits: wall time and peak memory of `validate`, each case in a fresh process."""

import json
import sys
import time
import tracemalloc

import numpy as np

import aavalid
from benchmarks.generated import shaped
from benchmarks.timing import median_seconds, run_process


def main():
    for name, case in [
        ("one metric of 1,000,000 IDs", (1, 1_000_000)),
        ("one metric of 10,000,000 IDs", (1, 10_000_000)),
        ("40 metrics of 100,000 IDs", (40, 100_000)),
        ("200 metrics of 5,000 IDs", (200, 5_000)),
    ]:
        one, two = (_measured(*case, threads=threads)[0] for threads in (1, 2))
        print(f"{name}: {one:.3f} s on one core, {two:.3f} s on two, {one / two:.2f}x")
    base_seconds, base_bytes = _measured(1, 1_000_000)
    print(f"1,000,000 IDs: {base_seconds:.3f} s, {base_bytes / 1e6:.0f} MB")
    for name, case in [("10,000,000 IDs", (1, 10_000_000)), ("100,000 splits", (1, 1_000_000, 100_000))]:
        seconds, peak = _measured(*case)
        print(f"{name}: {seconds / base_seconds:.1f}x the time, {peak / base_bytes:.1f}x the memory")


def _measured(metrics, ids, splits=10_000, threads=2):
    command = [sys.executable, "-m", "benchmarks.scaling", *map(str, (metrics, ids, splits))]
    return json.loads(run_process(command, environment={"NUMBA_NUM_THREADS": str(threads)}, exit_codes=[0]).output)


def _measure(metrics, ids, splits):
    """Memory is what `validate` allocates, beyond the frame that it is given."""
    rng = np.random.default_rng(3)
    frame = {f"m{number}": shaped("dense", ids, rng) for number in range(metrics)}
    seconds = median_seconds(lambda: aavalid.validate(frame, simulations=splits), 5, time.perf_counter)
    tracemalloc.start()
    aavalid.validate(frame, simulations=splits)
    print(json.dumps([seconds, tracemalloc.get_traced_memory()[1]]))


if __name__ == "__main__":
    _measure(*map(int, sys.argv[1:]))
