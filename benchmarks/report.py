"""The report's time and size, from a real history file of 500 metrics and 365 nights."""

import sys
import tempfile
import time
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.model.metric_data import MetricData
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.reports.site import render_history
from aavalid.stats.verdict import wilson

METRICS, NIGHTS, LAST_NIGHT = 500, 365, date(2025, 12, 31)
SPLITS = ("50/50", "90/10")
BROKEN_SHARE, ERROR_SHARE = 0.15, 0.01
TARGET_SECONDS = 10
TARGET_INDEX_KB = {500: 700, 100: 300}


def _name(number: int) -> str:
    return f"shop_metric_{number:03}_per_customer"


def _catalog(folder: Path, metrics: int) -> Catalog:
    lines = [
        "warehouse: duckdb:///warehouse.duckdb",
        f"report_dir: site{metrics}",
        f"defaults: {{splits: [{', '.join(SPLITS)}]}}",
        "sources: {customers: {query: select * from customers where day < :end, id: id}}",
        "metrics:",
        *(
            f"  {_name(n)}: {{source: customers, column: x, owner: team_{n % 12}, tags: [area_{n % 7}, tier_{n % 3}]}}"
            for n in range(metrics)
        ),
    ]
    (folder / "aavalid.yaml").write_text("\n".join(lines), encoding="utf-8")
    return load_catalog(folder / "aavalid.yaml")


def _fill(history: History) -> None:
    """Two real analyses stand for every night, each time with fresh noise in the rates. The report reads no draws."""
    rng = np.random.default_rng(0)
    values, settings = rng.gamma(4, 10, 20_000), MetricSettings(column="x", splits=SPLITS)
    sound, broken = (analyse("x", MetricData(data), settings) for data in (values, np.append(values, 1e5)))
    breaks_on = np.where(rng.random(METRICS) < BROKEN_SHARE, NIGHTS - rng.geometric(0.05, METRICS), NIGHTS)

    def result_of(model: Result, number: int, night: int) -> Result:
        key, as_of = replace(model.key, metric=_name(number)), LAST_NIGHT - timedelta(days=NIGHTS - 1 - night)
        if rng.random() < ERROR_SHARE:
            return Result(key=key, as_of=as_of, verdict="error", reason="The query timed out.")
        lower, higher = (int(rng.binomial(10_000, rate)) for rate in (model.lower_rate, model.higher_rate))
        return replace(
            model,
            key=key,
            as_of=as_of,
            false_positive_rate=(lower + higher) / 10_000,
            rate_interval=wilson(lower + higher, 10_000),
            lower_rate=lower / 10_000,
            higher_rate=higher / 10_000,
            p_values=None,
            differences=None,
        )

    for nights in np.array_split(np.arange(NIGHTS), 20):
        history.store(
            [
                result_of(model, number, night)
                for night in nights.tolist()
                for number in range(METRICS)
                for model in (broken if night >= breaks_on[number] else sound)
            ]
        )


def main() -> int:
    is_small = True
    with tempfile.TemporaryDirectory() as scratch:
        _fill(History(_catalog(Path(scratch), METRICS)))
        print(f"{NIGHTS} nights, {len(SPLITS)} splits per metric; the time includes reading the history")
        for metrics, target_kb in TARGET_INDEX_KB.items():
            catalog = _catalog(Path(scratch), metrics)
            started, started_cpu = time.perf_counter(), time.process_time()
            index = render_history(catalog, History(catalog))
            seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - started_cpu
            page_kb = max((index.parent / "metrics" / f"{_name(n)}.html").stat().st_size for n in range(metrics)) / 1e3
            print(
                f"{metrics} metrics: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU (target {TARGET_SECONDS} s); "
                f"index {index.stat().st_size / 1e3:.0f} kB (target {target_kb} kB); largest page {page_kb:.0f} kB"
            )
            is_small &= index.stat().st_size / 1e3 < target_kb
    return 0 if is_small else 1


if __name__ == "__main__":
    sys.exit(main())
