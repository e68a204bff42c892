"""Columns are held in smaller forms, batch by batch. Each must give back exactly what the warehouse holds."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid.sources.columns import plain
from aavalid.sources.values.compact import compacted
from aavalid.sources.warehouse import connectors
from aavalid.sources.warehouse.extract import extract
from tests.sources.warehouse.helpers import AS_OF

EDGES = [None, 0, 1, 127, 128, -128, -129, 32_767, 32_768, 65_536, 2**32, 2**62 + 1]


@given(st.one_of(st.lists(st.sampled_from(EDGES)), st.lists(st.floats() | st.none())), st.integers(0, 300))
def test_a_compact_column_has_the_same_values(values, zeros):
    column = pa.chunked_array([[0] * zeros + values], pa.float64() if float in map(type, values) else pa.int64())
    small = compacted(column)
    assert small.nbytes <= column.nbytes
    assert repr([value if value != 0 else 0 for value in plain(small).cast(column.type).to_pylist()]) == repr(
        [value if value != 0 else 0 for value in column.to_pylist()]
    )


@pytest.mark.parametrize(
    ("value", "most_bytes"),
    [
        ("i % 3", 1.2),
        ("i // 100", 2.2),
        ("CASE WHEN i % 50 = 0 THEN i / 7 ELSE 0 END", 1),
        ("CASE WHEN i % 50 = 0 THEN i / 7 END", 1),
        ("CASE WHEN i > 19500 THEN i / 7 ELSE 0 END", 1),
        ("CASE WHEN i < 9000 THEN NULL WHEN i % 50 = 0 THEN i / 7 ELSE 0 END", 1),
        ("CASE WHEN i < 9000 THEN (i % 50 = 0)::INT / 7 ELSE i / 7 END", 8.2),
    ],
)
def test_batches_of_different_forms_make_one_small_column(duck, monkeypatch, value, most_bytes):
    monkeypatch.setattr(connectors, "BATCH_ROWS", 2_048)
    duck.execute(f"CREATE TABLE t AS SELECT i AS id, ({value})::DOUBLE AS x FROM range(20000) AS r(i)")
    catalog = duck.catalog("SELECT * FROM t", {"x": {"column": "x", "nulls": "drop"}})
    source = extract(catalog, "s", ["x"], AS_OF)
    expected = [x for (x,) in duck.execute("SELECT x FROM t WHERE x IS NOT NULL ORDER BY x")]
    np.testing.assert_array_equal(np.sort(source.metric_data(catalog.metrics["x"]).values), expected)
    (column,) = source.tables[0].columns.values()
    assert column.nbytes <= most_bytes * 20_000
