import pyarrow as pa
import pytest

from aavalid.analysis.table_check import table_source
from aavalid.model.settings import MetricSettings
from aavalid.sources.tables import from_table
from aavalid.sources.warehouse.extract import extract
from tests.sources.extremes import EXTREMES, NAN_FILTERS
from tests.sources.warehouse.helpers import AS_OF

METRICS = {sql: {"aggregate": "count", "filter": sql} for sql in NAN_FILTERS}
TABLE = pa.Table.from_pylist([{"id": id_, "nan_x": float(nan), "inf_x": float(inf)} for id_, nan, inf in EXTREMES])


@pytest.mark.parametrize("type_", ["DOUBLE PRECISION", "NUMERIC"])
def test_a_filter_takes_nan_for_null_in_a_warehouse(typed, type_):
    type_ = "DOUBLE" if typed.kind == "duckdb" else type_  # only PostgreSQL's decimals have a NaN
    typed.table("t", f"id INT, nan_x {type_}, inf_x {type_}", [(id_, str(a), str(b)) for id_, a, b in EXTREMES])
    found = typed.read("SELECT * FROM t", METRICS, grain="event")
    assert {sql: found.by_id(sql) for sql in NAN_FILTERS} == NAN_FILTERS


@pytest.mark.parametrize("sql", NAN_FILTERS)
def test_a_filter_takes_nan_for_null_in_a_table(sql):
    settings = MetricSettings(**METRICS[sql])
    found = from_table(TABLE, table_source(id="id"), [settings]).metric_data(settings)
    assert sorted(found.values) == sorted(NAN_FILTERS[sql].values())


def test_where_takes_nan_for_null(typed):
    typed.table("t", "id INT, x INT, score REAL", [(1, 10, "NaN"), (2, 20, 0.5), (3, 30, -1)])
    catalog = typed.catalog("SELECT * FROM t")
    found = extract(catalog, "s", ["x"], AS_OF, where="score > 0").metric_data(catalog.metrics["x"])
    assert found.values.tolist() == [20]


def test_a_field_of_a_struct_can_still_be_named(duck):
    duck.execute("SELECT 1")
    query = "SELECT 1 AS id, {'size': range} AS Props FROM range(5)"
    assert duck.read(query, {"x": {"aggregate": "count", "filter": "props.size > 2"}}, grain="event").by_id() == {1: 2}
