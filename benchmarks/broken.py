"""`aavalid run` on catalogs in which most results are broken: without diagnosis, with it, and on the next night."""

import json
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.diagnosis import catalog, countries, groceries
from benchmarks.many import timed_run

FIRST_NIGHT, NEXT_NIGHT = "2017-04-03", "2017-04-04"
DAYS = 28


def shop():
    """41 metrics of about 2,000 households, as on GrowthBook with daily looks, at 50/50 and 90/10."""
    shared = {"platform": "growthbook", "looks": "daily", "splits": ["50/50", "90/10"]}
    metrics = {
        name: {key: value for key, value in keys.items() if key not in ("id", "event_time")} | shared
        for name, _, keys in catalog()
    }
    return groceries(days=DAYS + 1), {"grain": "event", "event_time": "time"}, metrics


def by_country():
    """One metric in 50 segments. Each night, one day's IDs leave the window and another's enter."""
    ((_, columns, _),) = countries()
    ids = np.arange(len(columns["x"]))
    rows = pd.DataFrame(columns | {"id": ids, "time": pd.Timestamp(NEXT_NIGHT) - pd.to_timedelta(1 + ids % 29, "D")})
    return rows, {}, {"revenue": {"column": "x", "segments": ["country"], "splits": ["90/10"]}}


def write_catalog(folder, rows, source, metrics, diagnose):
    folder.mkdir()
    with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
        warehouse.from_df(rows).create("rows")
    query = "SELECT * FROM rows WHERE time >= :start AND time < :end"
    written = {
        "warehouse": "duckdb:///warehouse.duckdb",
        "sources": {"rows": {"query": query, "id": "id", "window_days": DAYS} | source},
        "metrics": {name: keys | {"source": "rows", "diagnose": diagnose} for name, keys in metrics.items()},
    }
    (folder / "aavalid.yaml").write_text(json.dumps(written))
    return folder


def main(python=sys.executable):
    """Needs Linux. `python` may be that of another version's environment."""
    with tempfile.TemporaryDirectory() as scratch:

        def seconds(folder, night):
            _, command, _ = timed_run(
                python, folder, Path(scratch, "prefect"), os.sched_getaffinity(0), "--as-of", night
            )
            return command

        for case in (shop, by_country):
            plain, diagnosed = (
                write_catalog(Path(scratch, f"{case.__name__}-{diagnose}"), *case(), diagnose)
                for diagnose in (False, True)
            )
            seconds(plain, FIRST_NIGHT)  # Creates Prefect's database and compiles the kernel.
            print(
                f"{case.__name__}: the command's CPU seconds, without Prefect's server: "
                f"{seconds(plain, NEXT_NIGHT):.1f} without diagnosis, {seconds(diagnosed, FIRST_NIGHT):.1f} with it, "
                f"{seconds(diagnosed, NEXT_NIGHT):.1f} on the next night",
                flush=True,
            )
