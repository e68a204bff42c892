"""Each command as a whole process, in wall time: the median of three, after one that warms the caches."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from aavalid.flows.server.starting import NO_TELEMETRY, prefect_server
from benchmarks.generated import shaped
from benchmarks.night import MIX, write_night
from benchmarks.timing import run_process

AAVALID = [sys.executable, "-m", "aavalid"]
EMPTY_FLOW = [sys.executable, "-c", "from prefect import flow\nflow(lambda: None, name='empty')()"]


def main():
    rng = np.random.default_rng(6)
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_night(Path(scratch, "small"), 20_000, dict.fromkeys(MIX, 1), 0, rng)
        large = pd.DataFrame({"id": rng.permutation(1_000_000)} | {kind: shaped(kind, 1_000_000, rng) for kind in MIX})
        large.to_csv(folder / "large.csv", index=False)
        large.to_parquet(folder / "large.parquet")
        large.head(2_000).to_excel(folder / "small.xlsx", index=False)
        month = ["--from", "2025-01-01", "--to", "2025-01-30", "--every", "day", "--replace"]
        commands = {
            "--help": [*AAVALID, "--help"],
            "check, xlsx, 4 x 2,000": [*AAVALID, "check", "small.xlsx", "--id", "id"],
            "check, CSV, 4 x 1,000,000": [*AAVALID, "check", "large.csv", "--id", "id"],
            "check, Parquet, 4 x 1,000,000": [*AAVALID, "check", "large.parquet", "--id", "id"],
            "an empty Prefect flow, no server": EMPTY_FLOW,
            "run, 4 x 20,000, no server": [*AAVALID, "run"],
            "backfill, 30 nights of the same": [*AAVALID, "backfill", *month],
            "report": [*AAVALID, "report"],
            "explain": [*AAVALID, "explain", "dense_0"],
            "lint": [*AAVALID, "lint"],
        }
        if data := os.environ.get("AAVALID_TEST_DATA"):
            cats = [*AAVALID, "check", str(Path(data, "cookie_cats.csv").resolve()), "--id", "userid"]
            commands["check, Cookie Cats"] = cats
            commands["check, Cookie Cats, two splits"] = [*cats, "--split", "50/50", "--split", "90/10"]
        os.environ.update(NO_TELEMETRY, PREFECT_HOME=str(Path(scratch, "prefect")))
        for name, command in commands.items():
            _time(name, command, folder)
        with prefect_server() as connect:
            connect()
            _time("an empty Prefect flow, with a server", EMPTY_FLOW, folder)
            _time("run, 4 x 20,000, with a server", [*AAVALID, "run"], folder)


def _time(name, command, folder):
    seconds = [run_process(command, folder).seconds for _ in range(4)]
    print(f"{name:<38}{statistics.median(seconds[1:]):6.2f} s")
