"""A year of nights on steady generated data, each extracted, analysed, stored and rendered as a run does it."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.model.results import Result
from aavalid.reports.publish import publish
from aavalid.reports.site import site_files
from aavalid.sources.warehouse.extract import extract

NIGHTS, IDS, FIRST_NIGHT = 365, 20_000, date(2025, 1, 1)
# Metric, first night, nights: one huge value, or for `converted` an event that all but stops.
PLANTED = [("revenue", 40, 3), ("minutes", 120, 1), ("converted", 200, 10), ("revenue", 280, 30), ("orders", 350, 2)]
PARTIAL_LOAD = 290  # It drops revenue's outlier, so it would pass for a recovery.
TIMED_NIGHTS, REPEATS, SLOWEST_RATIO = (9, NIGHTS - 1), 9, 1.25
CATALOG = """
warehouse: duckdb:///warehouse.duckdb
defaults: {splits: [50/50, 90/10]}
sources:
  users: {query: "select * from users where day >= :start and day < :end", id: id, window_days: 1}
metrics:
  revenue: {source: users, column: revenue}
  minutes: {source: users, column: minutes}
  orders: {source: users, column: orders}
  converted: {source: users, column: converted}
  score: {source: users, column: score}
  order_value: {source: users, numerator: basket, denominator: baskets}
"""


def _users(number: int) -> pa.Table:
    rng = np.random.default_rng(number)
    ids = int(IDS * rng.uniform(0.85, 1.15))
    baskets = rng.poisson(2, ids)
    columns = {
        "revenue": rng.lognormal(3, 0.7, ids) * (rng.random(ids) < 0.4),
        "minutes": rng.gamma(2, 10, ids),
        "orders": rng.poisson(1.5, ids).astype(float),
        "converted": (rng.random(ids) < 0.2).astype(float),
        "score": rng.normal(50, 10, ids),
        "basket": rng.gamma(4 * baskets, 10),
        "baskets": baskets,
    }
    for metric, first, nights in PLANTED:
        if first <= number < first + nights:
            if metric == "converted":
                columns[metric] = (np.arange(ids) < 3).astype(float)
            else:
                columns[metric][-1] = 1e6
    table = pa.table({"id": np.arange(ids), "day": [FIRST_NIGHT + timedelta(number - 1)] * ids, **columns})
    return table[: ids // 5] if number == PARTIAL_LOAD else table


def _build(folder: Path) -> Catalog:
    with duckdb.connect(folder / "warehouse.duckdb") as db:
        db.from_arrow(_users(0)).create("users")
        for number in range(1, NIGHTS):
            db.from_arrow(_users(number)).insert_into("users")
    (folder / "aavalid.yaml").write_text(CATALOG)
    return load_catalog(folder / "aavalid.yaml")


def _night(catalog: Catalog, number: int) -> tuple[list[Result], dict[str, float]]:
    day, history, times = FIRST_NIGHT + timedelta(number), History(catalog), [time.perf_counter()]
    data = extract(catalog, "users", list(catalog.metrics), day)
    times.append(time.perf_counter())
    found = [one for name, metric in catalog.metrics.items() for one in analyse(name, data.metric_data(metric), metric)]
    times.append(time.perf_counter())
    stored = history.store([result.dated(day) for result in found])
    times.append(time.perf_counter())
    snapshot = history.snapshot()
    times.append(time.perf_counter())
    publish(catalog.report_dir, site_files(catalog, snapshot))
    times.append(time.perf_counter())
    seconds = dict(zip(["extract", "analyse", "store", "snapshot", "render"], np.diff(times).tolist(), strict=True))
    return stored.results, {**seconds, "whole night": times[-1] - times[0]}


def _compare_nights(catalog: Catalog) -> float:
    """Replays both nights in turn, from the history that each met, so that the machine's load is the same for both."""
    runs: dict[int, list[dict[str, float]]] = {number: [] for number in TIMED_NIGHTS}
    for _ in range(REPEATS):
        for number in TIMED_NIGHTS:
            shutil.copy(catalog.history.with_suffix(f".{number}"), catalog.history)
            with catalog.history.open("r+b") as copy:  # Or the night's own commit would wait for the whole copy.
                os.fsync(copy.fileno())
            runs[number].append(_night(catalog, number)[1])
    tenth, last = ({step: statistics.median(run[step] for run in own) for step in own[0]} for own in runs.values())
    print(f"{f'median of {REPEATS}, seconds':24}{'night 10':>10}{f'night {NIGHTS}':>11}")
    for step in tenth:
        print(f"{step:24}{tenth[step]:10.3f}{last[step]:11.3f}")
    return last["whole night"] / tenth["whole night"]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        catalog, results = _build(Path(folder)), []
        for number in range(NIGHTS):
            if number in TIMED_NIGHTS:
                shutil.copy(catalog.history, catalog.history.with_suffix(f".{number}"))
            results += [(number, one.metric, one.split, one.change, one.suspect) for one in _night(catalog, number)[0]]
        print(f"{NIGHTS} nights, {len(results):,} results, {catalog.history.stat().st_size / 1e6:.0f} MB of history")
        ratio = _compare_nights(catalog)

    is_right = {number for number, *_, suspect in results if suspect} == {PARTIAL_LOAD}
    print(f"only the partial load was suspect: {is_right}")
    for change in ("regressed", "recovered"):
        found = {(number, metric, split) for number, metric, split, its_change, _ in results if its_change == change}
        planted = {
            (first if change == "regressed" else first + nights, metric, split.label)
            for metric, first, nights in PLANTED
            for split in catalog.metrics[metric].splits
        }
        print(f"{change}: {len(found & planted)} of {len(planted)} on their night, {len(found - planted)} false")
        is_right &= found == planted
    print(f"the last night took {ratio:.2f} times as long as the tenth")
    return 0 if is_right and ratio <= SLOWEST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
