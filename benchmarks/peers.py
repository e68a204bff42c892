"""tea-tasting and Ambrosia beside aavalid, in CPU time. uv gives each peer a throwaway environment."""

import os
import shutil

import numpy as np

import aavalid
from benchmarks.timing import SPLITS, median_seconds, plain_seconds, run_process

IDS = 250_000
TIMED = """
import time, numpy as np, pandas as pd
frame = pd.DataFrame({{"x": np.random.default_rng(4).lognormal(3, 1, {ids})}})
{define}
simulate(5)
start = time.process_time()
simulate({splits})
print((time.process_time() - start) / {splits})
"""
PEERS = {
    "tea-tasting==2.0.0": (
        os.environ.get("PYTHON_3_12", "3.12"),
        "import pyarrow, tea_tasting as tt; table = pyarrow.table(frame)\n"
        "def simulate(splits): tt.Experiment(x=tt.Mean('x')).simulate(table, splits, rng=0)",
    ),
    "ambrosia==0.5.3.post1": (
        "3.11",
        "from ambrosia.tools.tools import get_empirical_table_power as power; half = [len(frame) // 2]\n"
        "def simulate(splits): power(frame, ['x'], half, half, [1.0], [0.05], bs_samples=splits, random_seed=0)",
    ),
}


def main():
    values = np.random.default_rng(4).lognormal(3, 1, IDS)
    ours = median_seconds(lambda: aavalid.validate({"x": values}))
    seconds = {"aavalid": ours, "the plain loop": plain_seconds(values)}
    for package, (python, define) in PEERS.items():
        uv = [os.environ.get("UV") or shutil.which("uv"), "run", "--no-project", "--isolated", "--python", python]
        script = TIMED.format(ids=IDS, define=define, splits=200)
        finished = run_process([*uv, "--with", package, "--with", "pandas", "python", "-c", script], exit_codes=[0])
        seconds[package] = SPLITS * float(finished.output.split()[-1])
    for name, taken in seconds.items():
        print(f"{name:<24}{taken:8.3f} s, {1e9 * taken / IDS / SPLITS:7.3f} ns per ID per split, {taken / ours:6,.0f}x")
