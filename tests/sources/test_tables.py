import pickle
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import hypothesis
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid.analysis.table_check import table_source
from aavalid.errors import DataError
from aavalid.model.definition import MAX_COVARIATE_LEVELS
from aavalid.model.settings import MAX_SEGMENT_LEVELS, MetricSettings
from aavalid.sources.columns import find_column
from aavalid.sources.tables import from_table, metric_columns, rows_where

NAN, INF = float("nan"), float("inf")


def read(columns, id_column=None, pre_experiment=(), **keys):
    settings = MetricSettings(**({} if "numerator" in keys else {"column": "x"}) | keys)
    return from_table(
        pa.table(columns), table_source(id=id_column, pre_experiment=pre_experiment), [settings]
    ).metric_data(settings)


def labels(factor):
    return [factor.levels[code] for code in factor.codes]


NUMBERS = [
    (pa.array([True, None, False]), [1, 0, 0]),
    (pa.array([2**64 - 1, None, 1], pa.uint64()), [2.0**64, 0, 1]),
    (pa.array([0.5, NAN, 1], pa.float16()), [0.5, 0, 1]),
    (pa.array([Decimal("0.1"), None, Decimal("-1.13")], pa.decimal32(5, 2)), [0.1, 0, -1.13]),
    (pa.array([Decimal("0.1"), None, Decimal("1e30")], pa.decimal256(50, 5)), [0.1, 0, 1e30]),
    (pa.array([timedelta(days=1), None, timedelta(milliseconds=-1500)]), [86_400, 0, -1.5]),
    (pa.array([(1, 1, 10**9), None, (-12, 0, 0)], pa.month_day_nano_interval()), [31 * 86_400 + 1, 0, -31_557_600]),
    (pa.array([4, None, 4]).dictionary_encode(), [4, 0, 4]),
    (pa.nulls(3), [0, 0, 0]),
    (pa.chunked_array([pa.array([9.0, 1.0, None])[1:], pa.array([], pa.float64()), pa.array([2.0])]), [1, 0, 2]),
]


@pytest.mark.parametrize("aggregate", [None, "sum"])
@pytest.mark.parametrize(("column", "expected"), NUMBERS, ids=[str(column.type) for column, _ in NUMBERS])
def test_every_numeric_type_is_read(column, expected, aggregate):
    data = read({"id": [1, 2, 3], "x": column}, "id", nulls="zero", aggregate=aggregate)
    assert sorted(data.values) == sorted(expected)


@given(st.lists(st.integers(-(10**12), 10**12) | st.integers(-(10**30), 10**30), min_size=1), st.integers(0, 30))
def test_a_decimal_becomes_the_nearest_float(digits, scale):
    decimals = [Decimal(f"{number}e-{scale}") for number in digits]
    assert read({"x": pa.array(decimals, pa.decimal128(38, scale))}).values.tolist() == list(map(float, decimals))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, None, NAN], "2 NULL values.*nulls: zero.*nulls: drop"),
        ([INF, -INF, None], "2 infinite values"),
        (["1", "n/a", None], r"text \(1 non-numeric value\)"),
        (["1", "2e3", None], r"text \(2 numbers as text\)"),
        ([date(2024, 1, 1)] * 3, "date32"),
        ([[1], [2], [3]], "list"),
    ],
)
def test_rules_on_values(column, message):
    with pytest.raises(DataError, match=message):
        read({"x": column})


@given(st.lists(st.integers(-3, 40), min_size=1), st.sampled_from(["int8", "int64", "double", "string", "string_view"]))
def test_repeated_ids_are_counted(ids, type_):
    table = {"id": pa.chunked_array([ids[:2], ids[2:]], pa.int64()).cast(type_), "x": [1] * len(ids)}
    if repeats := len(ids) - len(set(ids)):
        with pytest.raises(DataError, match=f"repeated ID in {repeats} row"):
            read(table, "id")
    else:
        assert len(read(table, "id").values) == len(ids)


@pytest.mark.parametrize("aggregate", [None, "sum"])
@pytest.mark.parametrize("ids", [[1, None, NAN], ["a", None, None], pa.array(["a", None, None]).dictionary_encode()])
def test_null_ids_are_counted(ids, aggregate):
    with pytest.raises(DataError, match="NULL in 2 rows"):
        read({"id": ids, "x": [1, 2, 3]}, "id", aggregate=aggregate)


def test_no_rows_and_no_values_are_errors():
    with pytest.raises(DataError, match="no rows"):
        read({"x": []})
    with pytest.raises(DataError, match="no ID is left"):
        read({"x": [None, NAN]}, nulls="drop")


@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_names_match_loosely_only_when_that_is_unambiguous(aggregate):
    assert read({"ID ": [1], " X": [5]}, "id", aggregate=aggregate).values == [5]
    assert read({"id": [1], "X": [4], "x": [5]}, "id", aggregate=aggregate, segments="X").values == [5]
    with pytest.raises(DataError, match="2 columns match 'x'"):
        read({"id": [1], "X": [4], " x": [5]}, "id", aggregate=aggregate)


def test_dropping_keeps_every_column_in_step():
    table = pa.table(
        {"id": list("abcd"), "n": [1, None, 3, 4], "d": [5, 6, 0, 8], "c": [9, 8, 7, None], "s": list("wxyz")}
    )
    settings = MetricSettings(numerator="n", denominator="d", covariates="c", segments="s", nulls="drop")
    data = from_table(table, table_source(id="id"), [settings]).metric_data(settings)
    assert [a.tolist() for a in (data.values, data.denominators, data.covariates["c"])] == [[1, 3], [5, 0], [9, 7]]
    assert data.segments["s"].levels == ("w", "y")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["b", None, "(null)"], ["b", "((null))", "(null)"]),
        ([1.0, NAN, None], ["1", "(null)", "(null)"]),
        ([0.0, -0.0, 2.5], ["0", "0", "2.5"]),
        ([True, False, None], ["true", "false", "(null)"]),
        ([date(2024, 1, 2), None, None], ["2024-01-02", "(null)", "(null)"]),
        (pa.array(pd.Categorical(["z", None, "a"], categories=["z", "unused", "a"])), ["z", "(null)", "a"]),
        (pa.nulls(3), ["(null)"] * 3),
    ],
)
@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_segment_levels(column, expected, aggregate):
    data = read({"id": [0, 1, 2], "x": [0, 1, 2], "s": column}, "id", segments="s", aggregate=aggregate)
    assert dict(zip(data.values, labels(data.segments["s"]), strict=True)) == dict(enumerate(expected))
    assert data.segments["s"].levels == tuple(sorted(set(expected)))


@pytest.mark.parametrize(("key", "limit"), [("segments", MAX_SEGMENT_LEVELS), ("covariates", MAX_COVARIATE_LEVELS)])
def test_too_many_levels_are_refused(key, limit):
    table = pa.table({"x": range(limit + 1), "c": [f"level {n}" for n in range(limit + 1)]})
    assert len(getattr(read(table[:limit], **{key: "c"}), key)["c"].levels) == limit
    with pytest.raises(DataError, match=f"{limit + 1} levels, over the limit of {limit}"):
        read(table, **{key: "c"})


def test_a_categorical_of_numbers_is_a_factor():
    assert labels(read({"x": [1, 2], "c": pa.array(pd.Categorical([7, 3]))}, covariates="c").covariates["c"]) == [
        "7",
        "3",
    ]


@pytest.mark.parametrize(("nulls", "usable"), [("error", set()), ("drop", set()), ("zero", {"gaps"})])
def test_a_faulty_candidate_covariate_is_left_out(nulls, usable):
    table = {"x": [1, 2], "good": [3, 4], "text": ["a", None], "gaps": [1, None], "wild": [INF, 1], "list": [[1], [2]]}
    data = read(table, pre_experiment=[*table, "absent"], nulls=nulls)
    assert data.values.tolist() == [1, 2]
    assert data.candidate_covariates.keys() == {"good", "text"} | usable


def test_clean_floats_are_shared_and_cannot_be_written_to():
    values = np.arange(5.0)
    found = read({"x": values}).values
    assert np.shares_memory(found, values)
    assert not found.flags.writeable


def test_a_narrowed_source_holds_one_metric_and_no_ids():
    good, bad = MetricSettings(column="x"), MetricSettings(column="others")
    source = from_table(
        pa.table({"id": ["ann", "bob"], "x": [1, 2], "other": ["spare", "text"]}), table_source(id="id"), [good, bad]
    ).sources[None]
    packed = pickle.dumps(source.narrowed(good))
    assert b"ann" not in packed
    assert b"spare" not in packed
    assert "ann" not in repr(source)
    assert pickle.loads(packed).metric_data(good).values.tolist() == [1, 2]
    with pytest.raises(DataError, match="did you mean 'other'"):
        pickle.loads(pickle.dumps(source.narrowed(bad))).metric_data(bad)


EVENTS = st.lists(st.tuples(st.integers(0, 3), st.floats(-1e100, 1e100)), min_size=1, max_size=30)


@hypothesis.settings(max_examples=15)
@given(EVENTS, st.randoms())
def test_event_order_changes_nothing(events, random):
    def totals():
        ids, values = zip(*events, strict=True)
        data = read({"id": ids, "x": values}, "id", per="event", test="naive")
        return sorted(zip(data.values, data.denominators, data.event_squares, strict=True))

    before = totals()
    random.shuffle(events)
    assert totals() == before


def test_events_too_large_to_add_fail_their_metric_only():
    huge, fine = (MetricSettings(column=name, per="event", test="naive") for name in ("huge", "fine"))
    source = from_table(
        pa.table({"id": [1, 1], "huge": [1.7e308, 1e308], "fine": [1.0, 2.0]}), table_source(id="id"), [huge, fine]
    )
    assert source.metric_data(fine).values == [3]
    with pytest.raises(DataError, match="too large"):
        source.metric_data(huge)


def test_events_need_an_id_column():
    with pytest.raises(DataError, match="name the ID column"):
        read({"x": [1]}, aggregate="sum")


def test_metric_columns():
    table = pa.table({"ID": [1], "n": [1], "flag": [True], "text": ["a"], "day": [date(2024, 1, 1)], "empty": [None]})
    assert metric_columns(table.schema, "id") == ["n", "flag"]


def test_a_plain_table_loads_no_heavy_library():
    script = """
import sys, pyarrow as pa, pyarrow.csv
from aavalid.analysis.table_check import table_source
from aavalid.sources.tables import from_table
from aavalid.model.settings import MetricSettings
settings = MetricSettings(column="x", nulls="drop", segments="s")
table = pa.csv.read_csv(pa.BufferReader(b"id,x,s\\n2,true,a\\n1,,b\\n"), pa.csv.ReadOptions(use_threads=False))
from_table(table, table_source(id="id"), [settings]).metric_data(settings)
print(sorted({"pandas", "duckdb", "sqlalchemy", "sqlglot"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_condition_may_name_a_very_wide_decimal_or_a_column_of_only_nulls():
    table = pa.table({"wide": pa.array([Decimal(1), Decimal(10**45)], pa.decimal256(50)), "none": pa.nulls(2)})
    assert rows_where(table, "wide > 2 AND none IS NULL")["wide"].to_pylist() == [10**45]


def test_a_missing_column_lists_the_users_own_columns_once():
    with pytest.raises(DataError, match=r"there is no column 'platform'; the columns are 'user', 'spend'$"):
        find_column("platform", ["user", "spend", "aavalid_filter_1", "user"])
