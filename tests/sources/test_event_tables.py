from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from aavalid import validate
from aavalid.analysis.table_check import table_source
from aavalid.errors import DataError, SettingsError
from aavalid.model.settings import MetricSettings
from aavalid.sources.query.conditions import condition_columns
from aavalid.sources.tables import from_table, rows_where
from tests.sources.event_oracle import DAY, METRICS, assert_matches, shop, with_looks

TIMED = {"id": "id", "event_time": "seen"}
COUNT = {"aggregate": "count"}


def read(columns, options, **keys):
    settings = MetricSettings(**keys)
    table, options = pa.table(columns), dict(options)
    if "where" in options:
        table = rows_where(table, options.pop("where"))
    return from_table(table, table_source(**options), [settings]).metric_data(settings)


def test_every_key_matches_pandas():
    events = shop()[0].assign(who=lambda rows: rows.id)
    keyed = METRICS | with_looks(METRICS)
    metrics = [MetricSettings(**keys, segments="who") for keys in keyed.values()]
    source = from_table(pa.table(events), table_source(**TIMED), metrics)
    for settings in metrics:
        start = events.seen.min().floor("D") + (settings.pre_period_days or 0) * DAY
        entries = events[events.seen >= start].groupby("id").seen.min()
        data = source.metric_data(settings)
        ids = np.array(data.segments["who"].levels, int)[data.segments["who"].codes]
        assert_matches(data, ids, settings, events, entries, start, events.seen.max().floor("D") + DAY, [9])


def test_taking_rows_takes_their_days_and_events():
    data = read(shop()[0], TIMED, **METRICS["p90"], looks="daily", strata="id")
    rows = np.array([7, 2, 7, 30])
    part = data.at(rows)
    assert part.strata["id"].codes.tolist() == data.strata["id"].codes[rows].tolist()
    for new, old in enumerate(rows):
        for taken, whole in [(part.activity, data.activity), (part.events, data.events)]:
            assert taken.days[taken.rows == new].tolist() == whole.days[whole.rows == old].tolist()
            assert taken.values[taken.rows == new].tolist() == whole.values[whole.rows == old].tolist()
    assert len(part.events.rows) == part.denominators.sum() > 0


def test_an_id_whose_events_are_all_dropped_joins_with_its_first_value():
    seen = pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-02"])
    data = read(
        {"id": [1, 1, 2], "seen": seen, "x": [None, 5, None]},
        TIMED,
        column="x",
        aggregate="sum",
        nulls="drop",
        looks="daily",
    )
    assert (data.dropped_ids, data.activity.days.tolist(), data.activity.values.tolist()) == (1, [2], [5])


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime(["2024-01-01 23:30", "2024-01-02 00:30"]).as_unit("ns"),
        pd.to_datetime(["2024-01-02 08:30", "2024-01-02 09:30"]).tz_localize("Asia/Tokyo").as_unit("s"),
        pd.to_datetime(["2024-01-01", "2024-01-02"]).date,
        ["2024-01-01T18:30:00-05:00", "2024-01-02 00:30"],
        pd.Categorical(["2024-01-01", "2024-01-02"]),
    ],
)
def test_days_are_days_in_utc(times):
    activity = read({"id": [1, 1], "seen": times}, TIMED, **COUNT, looks="daily").activity
    assert (str(activity.first_day), activity.days.tolist(), activity.values.tolist()) == ("2024-01-01", [0, 1], [1, 2])


@pytest.mark.parametrize(
    ("times", "options", "keys", "message"),
    [
        (["2024-01-01", "01/02/24"], {}, {}, "not a time like the others"),
        (["2024-01-01", None], {}, {}, "has no time in 1 row"),
        ([True, False], {}, {}, "times are needed"),
        (["2024-01-01", "2024-01-02"], {"period": "4h"}, {}, "holds only dates"),
        (["2024-01-01", "2024-01-02"], {}, {"pre_period_days": 2}, "leaves no day for the experiment"),
        (["2024-01-01 04:01", "2024-01-02"], {"period": "4h", "washout": "5m"}, {}, "outside the washout has no rows"),
    ],
)
def test_times_that_cannot_serve_are_refused(times, options, keys, message):
    with pytest.raises(DataError, match=message):
        read({"id": [1, 2], "seen": times}, TIMED | options, **COUNT, **keys)


def test_a_switchback_matches_pandas():
    events = shop()[0].assign(
        seen=lambda rows: rows.seen + pd.to_timedelta(rows.index * 7, unit="m"), id=lambda rows: rows.id % 3
    )
    period = events.seen.dt.floor("5h")
    expected = events[events.seen - period >= "40min"].groupby(["id", period]).x.agg(["sum", "count"])
    data = read(events, TIMED | {"period": "5h", "washout": "40m"}, column="x", per="event")
    found = zip(data.values.round(6), data.denominators, strict=True)
    assert sorted(found) == sorted(expected.round(6).itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "4"}, "period: '4' is not a duration"),
        ({"period": "4h"}, "period: needs the events' times"),
        ({"washout": "15m"}, "it needs period"),
        (TIMED | {"period": "1h", "washout": "60m"}, "shorter than the period of 1h"),
        ({"control": "a"}, "it needs arm"),
        ({"id": "a", "arm": "a"}, "no other part"),
        (TIMED | {"period": "1d", "window": "1d"}, "window: counts from an ID's entry"),
        ({"looks": "daily"}, "looks: needs event rows with times"),
        (TIMED | {"strata": "id"}, "id is the ID"),
        (TIMED | {"filter": "id > 0 -- hunter2"}, "filter: holds a comment"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        validate({"id": [1, 2], "seen": ["2024-01-01", "2024-01-02"]}, **COUNT, **options)


def test_where_keeps_rows_and_types():
    columns = {
        "x": [1, 2, 3, 4],
        "X": [4, 3, 2, None],
        "the country": pa.array(["UK", "UK", "FR", "UK"], pa.string_view()),
        "tier": pd.Categorical([1, 2, 1, 2]),
    }
    where = """"The Country" = 'UK' AND "X" < 4 OR hour(TIMESTAMP '2024-01-01 03:00') = x -- a note"""
    data = read(columns, {"where": where}, column="x", covariates="tier")
    assert (data.values.tolist(), data.covariates["tier"].levels) == ([2, 3], ("1", "2"))
    assert sorted(condition_columns(where)) == ["The Country", "X", "x"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("x > 9", "no row meets"),
        ("y > 0", "there is no column 'y'"),
        ("true; COPY t TO 'out.csv'", "not one SQL condition"),
        ("", "not one SQL condition"),
        ("EXISTS (FROM read_text('absent.txt'))", "subquery"),
        ("who > 3", "Cannot compare"),
        ("CAST(who AS INT) > 3", r"failed \(ConversionException\)"),
    ],
)
def test_a_bad_where_is_refused(where, message):
    with pytest.raises(DataError, match=message) as caught:
        read({"x": [1], "who": ["ann@example.com"]}, {"where": where}, column="x")
    assert "ann@" not in str(caught.value)


def test_ids_too_wide_for_duckdb_stay_apart():
    ids = pa.array([Decimal(10**38 + n) for n in (1, 2, 2)], pa.decimal256(39, 0))
    assert sorted(read({"id": ids}, {"id": "id"}, **COUNT).values) == [1, 2]


@pytest.mark.parametrize("aggregate", [None, "sum"])
class TestPerId:
    def read(self, aggregate, columns, options=None, **keys):
        size = len(next(iter(columns.values())))
        table = {"id": range(size), "x": np.arange(size)} | columns
        return read(table, {"id": "id"} | (options or {}), column="x", aggregate=aggregate, **keys)

    @pytest.mark.parametrize(
        "names", [["b", None, "a", "b"], [2.5, np.nan, -0.0, 2.5], [True, None, False, True], [9, None, -1, 9]]
    )
    def test_strata_are_numbered_by_value_and_keep_no_names(self, aggregate, names):
        data = self.read(aggregate, {"pair": names}, strata="pair", covariates="pair")
        assert data.strata["pair"].codes[np.argsort(data.values)].tolist() == [1, 2, 0, 1]
        assert data.strata["pair"].levels == ("", "", "")
        assert len(data.covariates["pair"].levels) == 3

    def arms(self, aggregate, columns, options, **keys):
        """The source, and each arm's values."""
        size = len(next(iter(columns.values())))
        settings = MetricSettings(column="x", aggregate=aggregate, **keys)
        table = pa.table({"id": range(size), "x": np.arange(size)} | columns)
        source = from_table(table, table_source(id="id", **options), [settings]).for_metric(settings)
        data, units = source.aligned_data(settings)
        codes = source.arms.codes[units]
        return source, {level: data.values[codes == code].tolist() for code, level in enumerate(source.arms.levels)}

    def test_dropped_ids_are_counted_by_segment(self, aggregate):
        data = self.read(aggregate, {"x": [None, None, None, 1, 2, 3], "s": list("abbbcc")}, nulls="drop", segments="s")
        assert data.dropped_ids == 3
        assert [data.within(data.segments["s"], code).dropped_ids for code in (0, 1)] == [2, 0]

    def test_ids_in_several_arms_are_counted_and_left_out(self, aggregate):
        columns = {"id": [5, 1, 1, 1, 2, 3], "arm": list("BABBAB"), "x": [1, 2, 3, 4, 5, None], "town": list("uvwxyz")}
        source, values = self.arms(aggregate, columns, {"arm": "arm"}, nulls="drop")
        assert (source.units_in_several_arms, values) == (1, {"A": [5], "B": [1]})
        towns = dict(zip(source.ids.to_pylist(), source.unit_columns()["town"].to_pylist(), strict=True))
        assert towns == {5: "u", 2: "y", 3: "z"}

    @pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
    def test_precision_is_that_of_the_column(self, aggregate, dtype):
        expected = np.finfo(np.float64 if dtype is np.int32 else dtype).eps
        assert self.read(aggregate, {"x": np.arange(3, dtype=dtype)}).precision == expected

    def test_integers_that_a_float_would_merge_are_refused(self, aggregate):
        with pytest.raises(DataError, match="above 2\\^53"):
            self.read(aggregate, {"x": [2**53 + n % 2 for n in range(9)]})
        assert self.read(aggregate, {"x": [2**63 - 1, 5]}).values.max() == 2.0**63

    @pytest.mark.parametrize(
        ("levels", "control"),
        [
            (["treatment", "Control"], "Control"),
            (["a_new", "holdout", "ctrl"], "ctrl"),
            (["non_control", "control_group"], "control_group"),
            (["10% off", "baseline"], "baseline"),
            (["B", "C", "A"], "A"),
            (["variant_1", "variant_0"], "variant_0"),
            ([1.0, 0.0], "0"),
            ([True, False], "false"),
            (["on", "off"], "off"),
        ],
    )
    def test_a_plain_control_comes_first(self, aggregate, levels, control):
        _, values = self.arms(aggregate, {"arm": levels}, {"arm": "arm"})
        assert next(iter(values.items())) == (control, [len(levels) - 1])

    @pytest.mark.parametrize(
        ("name", "levels"),
        [
            ("arm", ["gate_30", "gate_40"]),
            ("arm", ["gate_30", "gate_31"]),
            ("arm", [1, 2]),
            ("arm", ["control_1", "control_2"]),
            ("arm", ["10% off", "free shipping"]),
            ("is_control", [False, True]),
        ],
    )
    def test_any_other_control_must_be_named(self, aggregate, name, levels):
        with pytest.raises(DataError, match=r"are '.+', '.+', and it isn't plain.*--control"):
            self.read(aggregate, {name: levels}, {"arm": name})
        _, values = self.arms(aggregate, {name: levels}, {"arm": name, "control": levels[1]})
        assert next(iter(values.values())) == [1]

    @pytest.mark.parametrize(
        ("columns", "options", "message"),
        [
            ({"arm": list("AB"), "id": [1, 1]}, {}, "puts every ID in more than one arm"),
            ({"arm": ["A", None, " ", "B"]}, {}, "NULL in 2 rows"),
            ({"arm": list("AA")}, {}, "holds only 'A'"),
            ({"arm": list("AB")}, {"control": "Z"}, "none is 'Z'"),
            ({"arm": range(27)}, {}, "27 levels"),
        ],
    )
    def test_broken_arms_are_refused(self, aggregate, columns, options, message):
        with pytest.raises(DataError, match=message):
            self.read(aggregate, columns, {"arm": "arm"} | options, nulls="drop")


def test_levels_and_ids_are_the_same_across_chunks():
    ids = pa.chunked_array([[], ["b", "a"], ["c", "a"], ["d"]], pa.string())
    columns = {"id": ids, "pair": ids, "empty": pa.nulls(5), "x": [1.7e308, 2, 3, 4, 5]}
    data = read(columns, {"id": "id"}, column="x", aggregate="sum", strata=["pair", "empty"], segments="pair")
    codes = data.segments["pair"].codes.tolist()
    assert dict(zip(codes, data.values, strict=True)) == {0: 6, 1: 1.7e308, 2: 3, 3: 5}
    assert data.strata["pair"].codes.tolist() == codes
    assert data.strata["empty"].codes.tolist() == [0, 0, 0, 0]
    assert not read(columns, {"id": "id"}, column="empty", aggregate="sum", nulls="zero").values.any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"column": "bad", "aggregate": "max"}, "1 infinite value"),
        ({"column": "bad", "aggregate": "sum", "filter": "n <> 1"}, "1 NULL value"),
        ({"column": "lists", "aggregate": "count_distinct"}, "one value per row"),
        (COUNT | {"segments": "n"}, "differs between the rows of 1 ID"),
        (COUNT | {"strata": "gaps"}, "differs between the rows of 1 ID"),
    ],
)
def test_rules_on_events(keys, message):
    columns = {
        "id": [1, 1, 2],
        "n": [1, 2, 3],
        "bad": [np.inf, np.nan, 1],
        "gaps": ["a", None, None],
        "lists": [[1]] * 3,
    }
    with pytest.raises(DataError, match=message):
        read(columns, {"id": "id"}, **keys)


def test_no_type_of_an_unused_column_stops_an_experiment_or_a_where():
    columns = {
        "halves": pa.array([[0.5]] * 4, pa.list_(pa.float16())),
        "wide": pa.array([{"n": Decimal(1)}] * 4, pa.struct({"n": pa.decimal256(50)})),
        "bytes": [b"\xff"] * 4,
        "uuid": pa.array([b"0123456789abcdef"] * 4, pa.uuid()),
        "clock": pa.array([1] * 4, pa.time64("ns")),
        "span": pa.array([1] * 4, pa.duration("ns")),
        "zoned": pa.array([1] * 4, pa.timestamp("ns", "+05:30")),
        "never": pa.array([2**62] * 4, pa.timestamp("s")),
        "none": pa.nulls(4),
    }
    table = pa.table({"id": [1, 1, 2, 3], "arm": list("AABB"), "n": [1, 2, 3, 4]} | columns)
    settings = MetricSettings(**COUNT)
    found = from_table(rows_where(table, "n < 4"), table_source(id="id", arm="arm"), [settings])
    assert found.metric_data(settings).values.tolist() == [2, 1]
    assert {"bytes", "uuid", "span"} <= found.unit_columns(settings).keys() <= columns.keys()
