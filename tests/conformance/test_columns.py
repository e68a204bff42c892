import numpy as np
import pytest
from scipy import stats

from aavalid.errors import DataError
from aavalid.sources.columns import numbers
from aavalid.sources.query.value_sql import ROWS, ValueSql
from aavalid.sources.warehouse.extract import check_columns, extract
from aavalid.sources.warehouse.queries import Queries
from tests.conformance.comparing import assert_conforms, assert_same
from tests.conformance.tables import NAMES, NUMBERS
from tests.sources.extremes import NAN_FILTERS
from tests.sources.warehouse.helpers import AS_OF

USERS = "SELECT * FROM users"
NOT_NUMBERS = ("plan", "born", "began", "zoned")


@pytest.mark.parametrize("sample_ids", [None, 10_000])
def test_each_type_with_a_row_per_id(engine, duck, sample_ids):
    metrics = {name: {"column": name, "nulls": "drop"} for name in [*NUMBERS, *NOT_NUMBERS]}
    metrics["ratio"] = {"numerator": "price", "denominator": "exact", "nulls": "zero"}
    metrics["adjusted"] = {"column": "exact", "nulls": "zero", "covariates": ["price", "plan"]}
    if sample_ids is None:  # Strata need every ID.
        metrics["adjusted"]["strata"] = "plan"
    metrics["segments"] = {"column": "big", "nulls": "zero", "segments": ["plan", "born", "tiny"]}
    assert_conforms(engine, duck, USERS, metrics, NOT_NUMBERS, sample_ids=sample_ids, pre_experiment=["rough"])


def test_each_type_in_events_whose_ids_differ_only_in_case_accent_or_spaces(engine, duck):
    metrics = {
        f"{aggregate} {name}": {"column": name, "aggregate": aggregate, "nulls": "zero"}
        for name in NUMBERS
        for aggregate in ("sum", "max", "any")
    }
    metrics |= {name: {"column": name, "aggregate": "count_distinct", "nulls": "drop"} for name in NOT_NUMBERS}
    metrics["floats"] = {"column": "exact", "aggregate": "count_distinct", "nulls": "drop"}
    metrics["segments"] = {"aggregate": "count", "segments": ["plan", "born"]}
    found = assert_conforms(engine, duck, USERS, metrics, id="name", grain="event")
    assert found.by_id("segments") == dict.fromkeys(NAMES, 2) | {"none": 1}


def test_text_ids_are_counted_and_joined_letter_for_letter(engine, duck):
    query = "SELECT name AS id, exact AS x, began FROM users WHERE tiny < 5"
    assert assert_conforms(engine, duck, query, {"x": {"column": "x"}}, sample_ids=10_000).data().ids == len(NAMES)
    population = {"query": f"{query} AND MOD(tiny, 2) = 0", "entry_time": "began"}
    source = {"grain": "event", "event_time": "began", "population": population}
    found = assert_conforms(engine, duck, query, {"x": {"aggregate": "count"}}, **source)
    assert found.by_id() == dict.fromkeys(NAMES[1::2], 1)


@pytest.mark.parametrize("id_column", ["a.tiny * 16 + b.tiny", "a.name"])
def test_each_id_has_its_own_lot_and_lots_are_uniform(engine, duck, id_column):
    pairs = f"SELECT {id_column} AS id FROM users AS a CROSS JOIN users AS b WHERE a.tiny < 99 AND b.tiny < 99"
    for each in (engine, duck):
        catalog = each.catalog(pairs)
        queries = Queries(catalog, catalog.sources["s"], AS_OF)
        values = ValueSql(queries.prepare([]), queries.dialect)
        select = f"SELECT {values.lot(values.raw(values.layout.id_part))} AS lot FROM {ROWS} AS r"
        lots, again = (np.sort(numbers(queries.run(select).column(0), "")) for _ in range(2))
        assert lots.tolist() == again.tolist()
        assert len(set(lots)) == (len(NAMES) if id_column == "a.name" else 256)
        assert 0 <= lots.min() < lots.max() < 2**31
        assert stats.kstest(np.unique(lots) / 2**31, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("column", ["began", "zoned"])
def test_the_window_ends_at_midnight_utc(engine, column):
    query = f"SELECT id, exact AS x FROM users WHERE {column} < :end"
    freshness = {"query": f"SELECT MAX({column}) AS newest FROM users WHERE {column} < :end", "max_lag_hours": 1.5}
    assert engine.read(query, freshness=freshness).data().ids == 14  # one each hour from 10:00
    assert "2024-02-29 23:00 UTC" in engine.fault(query, freshness=freshness | {"max_lag_hours": 0.5})


@pytest.mark.parametrize("grain", ["id", "event"])
def test_an_interval_is_its_seconds(engine, duck, grain):
    if engine.duration is None:
        pytest.skip("it has no type for intervals")
    metrics = {"x": {"column": "x", "nulls": "drop"} | ({"aggregate": "sum"} if grain == "event" else {})}
    readings = [
        each.read(f"SELECT id, {each.duration} AS x FROM users", metrics, grain=grain) for each in (engine, duck)
    ]
    assert_same(*readings, "x")
    assert readings[0].data().values.max() == 15 * 200 * 60


def test_nan_is_null_and_infinity_is_an_error(engine, duck):
    if not engine.has_nan:
        pytest.skip("it stores neither")
    metrics = {name: {"column": name, "aggregate": "mean", "nulls": "drop"} for name in ("nan_x", "inf_x")}
    assert_conforms(engine, duck, "SELECT * FROM extremes", metrics, ["inf_x"], grain="event")


def test_a_filter_takes_nan_for_null_and_keeps_infinity(engine):
    if not engine.has_nan:
        pytest.skip("it stores neither")
    metrics = {sql: {"aggregate": "count", "filter": sql} for sql in NAN_FILTERS}
    found = engine.read("SELECT * FROM extremes", metrics, grain="event")
    assert {sql: found.by_id(sql) for sql in NAN_FILTERS} == NAN_FILTERS


@pytest.mark.only("sqlite", "mysql", "mariadb")
def test_a_filter_that_mixes_text_and_numbers_is_refused_where_the_warehouse_would_allow_it(engine):
    wrong = ["plan = 10", "plan IN (0, 1)", "NOT plan > -1.5", "plan = tiny", "plan", "tiny = 'many'"]
    sound = {"tiny = '2'": 1, "tiny LIKE '-%'": 3, "plan = '10'": 0}
    metrics = {sql: {"aggregate": "count", "filter": sql} for sql in [*wrong, *sound]}
    found = engine.read(USERS, metrics, grain="event")
    assert {sql: found.data(sql).values.sum() for sql in sound} == sound
    assert found.fault("plan = 10").endswith(
        "plan is text, but is compared with a number; quote the number, or cast the text"
    )
    assert check_columns(found.catalog, "s", metrics, AS_OF) == {sql: found.fault(sql) for sql in wrong}
    with pytest.raises(DataError, match=r"in `where`.* plan is text"):
        extract(found.catalog, "s", sound, AS_OF, where="plan = 10")


def test_a_filter_on_each_type_of_number(engine, duck):
    metrics = {name: {"aggregate": "count", "filter": f"{name} > 1.5"} for name in NUMBERS if name != "paid"}
    found = assert_conforms(engine, duck, USERS, metrics, id="name", grain="event")
    assert found.data("rough").values.sum() == 9
