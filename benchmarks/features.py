"""One catalog of event metrics that uses each feature, through each interface, on a small shop and a large one."""

import json
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.generated import healthy_events
from benchmarks.timing import run_process

SHOPS, DAYS, AS_OF = (10_000, 1_000_000), 56, "2026-04-27"
SUM = {"column": "x", "aggregate": "sum"}
METRICS = {
    "revenue": SUM,
    "growthbook": SUM | {"platform": "growthbook", "cap": "p99"},
    "eppo_daily": SUM | {"platform": "eppo", "looks": "daily"},
    "cuped": SUM | {"pre_period_days": 7},
    "windowed": SUM | {"window": "3d"},
    "large_orders": {"column": "x", "aggregate": "count", "filter": "x > 60"},
    "order_value": {"column": "x", "per": "event"},
    "p95": {"column": "x", "per": "event", "quantile": 0.95},
    "stratified": SUM | {"strata": ["country"]},
    "by_country": SUM | {"segments": ["country"]},
}
QUERY = "SELECT * FROM orders WHERE time >= :start AND time < :end"
EVENTS = ["orders.parquet", "--id", "id", "--event-time", "time", "--metric", "x", "--aggregate", "sum"]
PLAN = ["plan", "--days", "14", "--as-of", AS_OF]
COMMANDS = {
    "check, Eppo with daily looks": ["check", *EVENTS, "--platform", "eppo", "--looks", "daily"],
    "lint": ["lint"],
    "plan": PLAN,
    "plan, 5/5 in one country": [*PLAN, "--split", "5/5", "--where", "country = 'DE'"],
    "plan, with the days for a lift": [*PLAN, "--lift", "0.5%"],
    "run": ["run", "--as-of", AS_OF],
    "backfill, 4 weeks": ["backfill", "--from", "2026-03-30", "--to", "2026-04-20", "--every", "week"],
    "report": ["report"],
}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        environment = {"PREFECT_HOME": str(Path(scratch, "prefect"))}
        # The first shop only warms the caches.
        for place, ids in enumerate((SHOPS[0], *SHOPS)):
            folder = write_shop(Path(scratch, str(place)), ids)
            for name, arguments in COMMANDS.items():
                finished = run_process([sys.executable, "-m", "aavalid", *arguments], folder, environment)
                if place:
                    print(f"{ids:>10,} IDs  {name:<32}{finished.seconds:6.1f} s {finished.peak_gb:5.2f} GB", flush=True)


def write_shop(folder, ids):
    orders = pd.DataFrame(healthy_events(np.random.default_rng(3), ids, DAYS))
    orders["country"] = np.array(["BR", "DE", "IN", "US"])[orders.id % 4]
    folder.mkdir()
    with duckdb.connect(folder / "warehouse.duckdb") as warehouse:
        warehouse.execute("SET enable_progress_bar = false")
        warehouse.from_df(orders).order("time").create("orders")
        warehouse.sql(f"FROM orders WHERE time >= DATE '{AS_OF}' - 14").to_parquet(str(folder / "orders.parquet"))
    source = {"query": QUERY, "id": "id", "grain": "event", "event_time": "time", "window_days": 14}
    catalog = {
        "warehouse": "duckdb:///warehouse.duckdb",
        "sources": {"orders": source},
        "metrics": {name: {"source": "orders"} | keys for name, keys in METRICS.items()},
    }
    (folder / "aavalid.yaml").write_text(json.dumps(catalog))
    return folder
