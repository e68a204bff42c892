"""What a night transfers, and how much longer it takes, when a year's history and the report are in a bucket.

It needs `minio` on the PATH. A proxy counts the bytes, and delays each request as a real store would.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.alerts.dispatch import send_news
from aavalid.analysis.checks import analyse
from aavalid.catalog.loading import load_catalog
from aavalid.history.batches import to_batch
from aavalid.history.copying import copy_history
from aavalid.history.ledger import Ledger
from aavalid.history.listings import record_listings
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.model.catalog import Catalog
from aavalid.model.metric_data import MetricData
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.reports.site import render_history
from aavalid.storage.location import BucketUrl, Location
from tests.minio import CLOUD_PREFIXES, running_minio
from tests.storage.proxy import Request, proxy_to

METRICS, NIGHTS, FIRST_NIGHT = 200, 365, date(2025, 1, 1)
SPLITS = ("50/50", "90/10")
BROKEN_SHARE, EDITED_SHARE = 0.15, 0.5
REQUEST_SECONDS, MEGABITS_A_SECOND = 0.03, 200
TARGET_EXTRA_SECONDS = 30


def _catalog(folder: Path, place: Location, *, is_edited: bool = True) -> Catalog:
    keys = ", nulls: zero" if is_edited else ""
    lines = [
        "warehouse: duckdb:///warehouse.duckdb",
        f"history: {place / 'history.duckdb'}",
        f"report_dir: {place / 'site'}",
        "alerts: {blocks: chat/team}",
        f"defaults: {{splits: [{', '.join(SPLITS)}]}}",
        "sources: {customers: {query: select * from customers where day < :end, id: id}}",
        "metrics:",
        *(f"  metric_{number}: {{source: customers, column: x{keys}}}" for number in range(METRICS)),
    ]
    (folder / "aavalid.yaml").write_text("\n".join(lines), encoding="utf-8")
    return load_catalog(folder / "aavalid.yaml")


class _Year:
    """Two real analyses stand for every result. Metrics break, and are edited, on dates all over the year."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        values, settings = self.rng.gamma(4, 10, 20_000), MetricSettings(column="x", splits=SPLITS)
        self.models = [analyse("x", MetricData(data), settings) for data in (values, np.append(values, 1e5))]
        self.breaks_on, self.edited_on = (
            np.where(self.rng.random(METRICS) < share, self.rng.integers(1, NIGHTS, METRICS), never)
            for share, never in [(BROKEN_SHARE, NIGHTS + 9), (EDITED_SHARE, 0)]
        )
        self.breaks_on[0] = NIGHTS + 1  # So that the measured night has news.

    def results(self, night: int, is_broken: np.ndarray, *, with_draws: bool) -> list[Result]:
        def draws(model: Result, make: np.ufunc) -> np.ndarray | None:
            return make(size=model.simulations) if with_draws else None

        return [
            replace(
                model,
                key=replace(model.key, metric=f"metric_{number}"),
                as_of=FIRST_NIGHT + timedelta(night),
                p_values=draws(model, self.rng.random),
                differences=draws(model, self.rng.normal),
            )
            for number in range(METRICS)
            for model in self.models[int(is_broken[number])]
        ]

    def fill(self, ledger: Ledger, catalogs: list[Catalog]) -> None:
        """The year has no draws, which a night never reads. Its figures get noise, or they would compress too well."""
        kinds = pa.concat_tables(
            to_batch(catalog, self.results(0, np.full(METRICS, is_broken), with_draws=False))
            for catalog in catalogs
            for is_broken in (False, True)
        ).combine_chunks()
        rows = METRICS * len(SPLITS)
        for night in range(NIGHTS):
            kind = np.repeat(2 * (night >= self.edited_on) + (night >= self.breaks_on), len(SPLITS))
            batch, day = kinds.take(kind * rows + np.arange(rows)), FIRST_NIGHT + timedelta(night)
            columns = dict(zip(batch.column_names, batch.columns, strict=True))
            for name, column in columns.items():
                if name.endswith("_rate"):
                    columns[name] = pa.array(self.rng.binomial(10_000, column.to_numpy()) / 10_000)
                elif name in ("rate_low", "rate_high", "error_size", "error_margin", "skewness"):
                    columns[name] = pc.multiply(column, self.rng.normal(1, 0.01, rows))
            columns["ids"] = columns["loaded_ids"] = pa.array(self.rng.integers(19_000, 21_000, rows))
            columns["as_of"] = pa.array([day] * rows)
            columns["fields"] = pc.replace_substring(columns["fields"], str(FIRST_NIGHT), str(day))
            record_listings(ledger, [day])
            ledger.add(pa.table(columns))


def _night(catalog: Catalog, results: list[Result]) -> tuple[float, float]:
    """Every step of a run that meets the history or the report. Gives the seconds, and those of CPU."""
    started, started_cpu, history, messages = time.perf_counter(), time.process_time(), History(catalog), []
    claim(catalog, history)
    history.last_remedies(catalog.metrics, results[0].as_of)
    history.store(results)
    render_history(catalog, history)
    assert not send_news(catalog, history, {"chat/team": messages.append})
    history.back_up()
    assert len(messages) == 1
    return time.perf_counter() - started, time.process_time() - started_cpu


def _kind(request: Request) -> str:
    endings = {".duckdb": "index", ".parquet": "draws", ".gz": "details", ".html": "report", ".json": "report"}
    return endings.get(Path(request.name).suffix, "other")


def main() -> int:
    if not (minio := shutil.which("minio")):
        print("minio is not on the PATH; install conda-forge's minio-server")
        return 1
    with tempfile.TemporaryDirectory() as name, running_minio(minio) as server, proxy_to(server.port) as proxy:
        for variable in [variable for variable in os.environ if variable.startswith(CLOUD_PREFIXES)]:
            del os.environ[variable]
        os.environ.update(server.variables | {"AWS_ENDPOINT_URL": proxy.endpoint})
        folder, year = Path(name), _Year()
        unedited = _catalog(folder, folder, is_edited=False)
        on_disk, in_bucket = _catalog(folder, folder), _catalog(folder, BucketUrl("s3", server.new_bucket()))
        History(on_disk).update(lambda ledger: year.fill(ledger, [unedited, on_disk]))
        copy_history(on_disk.history, in_bucket.history)
        stored = sum(len(request.body) for request in proxy.requests)
        print(f"{METRICS} metrics, {len(SPLITS)} splits, {NIGHTS} nights without their draws: ", end="")
        print(f"{on_disk.history.stat().st_size / 1e6:,.0f} MB on a disk, {stored / 1e6:,.0f} MB in the bucket")

        for night in (NIGHTS, NIGHTS + 1):  # The first makes the report, and the disk's last good copy.
            results = year.results(night, night >= year.breaks_on, with_draws=True)
            proxy.requests.clear()
            proxy.delay_seconds = REQUEST_SECONDS
            (disk, disk_cpu), (bucket, bucket_cpu) = _night(on_disk, results), _night(in_bucket, results)

    requests, sent, fetched = Counter[str](), Counter[str](), Counter[str]()
    for request in proxy.requests:
        for kind in (_kind(request), "all"):
            requests[kind] += 1
            sent[kind] += len(request.body)
            fetched[kind] += request.answer_bytes
    print(f"{'a night with news':20}{'requests':>10}{'MB sent':>10}{'MB fetched':>12}")
    for kind in ("index", "details", "draws", "report", "other", "all"):
        print(f"{kind:20}{requests[kind]:10}{sent[kind] / 1e6:10.1f}{fetched[kind] / 1e6:12.1f}")
    on_the_line = 8 * (sent["all"] + fetched["all"]) / 1e6 / MEGABITS_A_SECOND
    print(f"on a disk: {disk:.1f} s, {disk_cpu:.1f} s of CPU")
    print(f"in the bucket, at {1000 * REQUEST_SECONDS:.0f} ms a request: {bucket:.1f} s, {bucket_cpu:.1f} s of CPU")
    print(f"those bytes would add {on_the_line:.1f} s at {MEGABITS_A_SECOND} Mbit/s")
    extra = bucket + on_the_line - disk
    print(f"{extra:.1f} s more than on a disk (target {TARGET_EXTRA_SECONDS} s)")
    return 0 if extra < TARGET_EXTRA_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
