"""Each key on event rows, on the retail data, against pandas."""

import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

from tests.sources.event_oracle import METRICS, assert_matches, with_looks
from tests.sources.warehouse.helpers import AS_OF

START = pd.Timestamp(AS_OF) - pd.Timedelta(days=14)
QUERY = "SELECT * FROM lines WHERE seen >= :start AND seen < :end"


@pytest.fixture(scope="module")
def lines(public_data):
    """The five weeks before 1 November 2011, moved to end on the tests' date."""
    raw = pd.read_parquet(public_data / "online_retail.parquet").dropna(subset="customer_id")
    lines = {
        "id": raw.customer_id.astype(int),
        "seen": (raw.invoiced_at + (pd.Timestamp(AS_OF) - pd.Timestamp("2011-11-01"))).dt.as_unit("us"),
        "x": raw.quantity * raw.unit_price,
        "kind": (raw.quantity > 0).map({True: "buy", False: "refund"}),
        "item": raw.stock_code.astype(str),
    }
    return pd.DataFrame(lines)[lines["seen"].between("2024-01-26", "2024-03-02")].reset_index(drop=True)


def test_every_key_matches_pandas(typed, lines):
    if typed.kind == "duckdb":
        with typed.connect() as connection:
            connection.from_df(lines).create("lines")
    else:
        with dbapi.connect(typed.url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("lines", pa.table(lines))
    entries = lines[(lines.seen >= START) & (lines.seen < pd.Timestamp(AS_OF))].groupby("id").seen.min()
    assert len(entries) > 700
    reading = typed.read(QUERY, METRICS | with_looks(METRICS), grain="event", event_time="seen", window_days=14)
    for name, settings in reading.metrics.items():
        ids = reading.source.metric_ids(settings).to_pylist()
        assert_matches(reading.data(name), ids, settings, lines, entries, START, AS_OF, days=[9])
