"""Three peers beside aavalid, in CPU time. uv gives each a throwaway environment."""

import os
import shutil

import numpy as np

import aavalid
from benchmarks.timing import SPLITS, median_seconds, plain_seconds, run_process

IDS, STORES = 250_000, 100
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
CLUSTERED = f"""
import cluster_experiments as ce
frame = frame.assign(target=frame.x, store=frame.index % {STORES})
parts = ce.BalancedClusteredSplitter(["store"]), ce.ClusteredOLSAnalysis(["store"])
power = ce.PowerAnalysis(ce.ConstantPerturbator(), *parts)
def simulate(splits): power.power_analysis(frame, average_effect=0.0, n_simulations=splits)
"""


def main():
    values = np.random.default_rng(4).lognormal(3, 1, IDS)
    ours = median_seconds(lambda: aavalid.validate({"x": values}))
    seconds = {"aavalid": ours, "the plain loop": plain_seconds(values)}
    seconds |= {package: _peer_seconds(package, *how) for package, how in PEERS.items()}
    for name, taken in seconds.items():
        print(f"{name:<24}{taken:8.3f} s, {1e9 * taken / IDS / SPLITS:7.3f} ns per ID per split, {taken / ours:6,.0f}x")
    clusters()


def clusters():
    frame = {"x": np.random.default_rng(4).lognormal(3, 1, IDS), "store": np.arange(IDS) % STORES}
    keys = {"id": "store", "per": "event", "test": "cluster_robust", "assignment": "balanced", "diagnose": False}
    ours = median_seconds(lambda: aavalid.validate(frame, "x", **keys))
    theirs = _peer_seconds("cluster-experiments==0.31.0", "3.11", CLUSTERED, splits=30)
    print(f"{STORES} clusters: aavalid {ours:.3f} s, cluster-experiments {theirs:,.0f} s, {theirs / ours:,.0f}x")


def _peer_seconds(package, python, define, splits=200):
    uv = [os.environ.get("UV") or shutil.which("uv"), "run", "--no-project", "--isolated", "--python", python]
    script = TIMED.format(ids=IDS, define=define, splits=splits)
    finished = run_process([*uv, "--with", package, "--with", "pandas", "python", "-c", script], exit_codes=[0])
    return SPLITS * float(finished.output.split()[-1])
