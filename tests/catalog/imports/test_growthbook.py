import pandas as pd
import pytest

from aavalid.history.definitions import definition_of
from tests.catalog.imports.helpers import read, values

ENTRIES = {"population": {"query": "select * from entries"}}
ORDERS_SQL = """SELECT *, happened AS timestamp FROM orders
WHERE happened BETWEEN TIMESTAMP '{{startDate}}' AND '{{ endDateISO }}' -- both ends count
  AND 'purchase' = '{{eventName}}' AND 'any' LIKE '{{ experimentId }}';"""


def definitions(metrics, orders_sql=ORDERS_SQL):
    def table(sql):
        return {"name": "T", "datasource": "ds", "userIdTypes": ["user_id"], "sql": sql, "eventName": "purchase"}

    tables = {"orders": table(orders_sql), "visits": table("SELECT *, happened AS timestamp FROM visits")}
    saved = {
        "gifts": "is_gift -- as the till has it",
        "british": "user_id IN (SELECT user_id FROM users WHERE region = 'UK')",
    }
    return {
        "factTables": [{"id": name, "data": data} for name, data in tables.items()],
        "factTableFilters": [
            {"factTableId": "orders", "id": n, "data": {"name": n, "value": v}} for n, v in saved.items()
        ],
        "factMetrics": [{"id": name, "data": {"name": name} | data} for name, data in metrics.items()],
    }


def ref(column=None, table="orders", **keys):
    return {"factTableId": table, "column": column or "", **keys}


def metric(kind, numerator=None, **keys):
    return {"metricType": kind, "numerator": numerator or ref("amount"), **keys}


def row_filter(column, operator, *values):
    return metric("mean", ref("$$count", rowFilters=[{"column": column, "operator": operator, "values": values}]))


def entered(shop, frame):
    joined = frame.merge(shop.entries, on="user_id")
    joined = joined[(joined.happened >= joined.entry_time) & (joined.happened < "2024-03-01")]
    return joined.assign(hours=(joined.happened - joined.entry_time) / pd.Timedelta("1h"))


def per_id(shop, events, column="amount", how="sum"):
    return events.groupby("user_id")[column].agg(how).reindex(shop.entries.user_id).fillna(0).to_dict()


@pytest.fixture(params=["duck", "postgres"])
def warehouse(request):
    return request.getfixturevalue(request.param)


def test_each_type_of_metric_equals_pandas(load, shop, warehouse):
    orders, visits = entered(shop, shop.orders).assign(one=1), entered(shop, shop.visits).assign(one=1)
    orders["day"], gifts, british = orders.happened.dt.date, orders[orders.is_gift], orders[orders.region == "UK"]
    conversion = {"type": "conversion", "windowValue": 3, "windowUnit": "days"}
    cases = [
        (metric("proportion", ref()), per_id(shop, orders, "one", "max")),
        (
            metric("proportion", ref(aggregateFilterColumn="$$count", aggregateFilter=">=2, <4")),
            {user: 2 <= count < 4 for user, count in per_id(shop, orders, "one").items()},
        ),
        (
            metric("proportion", ref("$$distinctUsers", aggregateFilterColumn="tip", aggregateFilter="> 2")),
            {user: total > 2 for user, total in per_id(shop, orders, "tip").items()},
        ),
        (metric("mean", ref("tip")), per_id(shop, orders, "tip")),
        (metric("mean", ref("amount", aggregation="max", filters=["gifts"])), per_id(shop, gifts, how="max")),
        (metric("mean", ref("amount", aggregation="max", filters=["british"])), per_id(shop, british, how="max")),
        (metric("mean", ref("title", aggregation="count distinct")), per_id(shop, orders, "title", "nunique")),
        (metric("mean", ref("$$distinctDates")), per_id(shop, orders, "day", "nunique")),
        (
            metric("mean", ref("$$count", filters=["gifts"], inlineFilters={"region_code": []})),
            per_id(shop, gifts, "one"),
        ),
        (metric("mean", ref("amount", filters=["gifts", "british"])), per_id(shop, british[british.is_gift])),
        (metric("mean", windowSettings=conversion), per_id(shop, orders[orders.hours < 72])),
        (
            metric("retention", ref(), windowSettings=conversion | {"delayValue": 1, "delayUnit": "weeks"}),
            per_id(shop, orders[orders.hours.between(168, 240, "left")], "one", "max"),
        ),
        (metric("mean", windowSettings={"type": "none", "delayHours": 1.5}), per_id(shop, orders[orders.hours >= 1.5])),
        (
            metric("mean", windowSettings={"type": "lookback", "windowValue": 100}),
            per_id(shop, orders[orders.happened >= "2024-02-25 20:00"]),
        ),
    ]
    ratios = {
        "basket": metric("ratio", denominator=ref("$$distinctUsers", filters=["gifts"])),
        "titles": metric("ratio", ref("title", aggregation="count distinct"), denominator=ref("$$count", "visits")),
        "tip": metric("quantile", ref("tip"), quantileSettings={"type": "event", "quantile": 0.9, "ignoreZeros": True}),
    }
    metrics = {f"m{place}": keys for place, (keys, _) in enumerate(cases)}
    catalog = load(definitions(metrics | ratios), ENTRIES, warehouse=warehouse)
    for name, (keys, expected) in zip(metrics, cases, strict=True):
        assert values(catalog, name) == expected, keys
    assert values(catalog, "basket") == per_id(shop, orders)
    assert values(catalog, "basket", "denominator") == per_id(shop, gifts, "one", "max")
    assert values(catalog, "titles") == per_id(shop, orders, "title", "nunique")
    assert values(catalog, "titles", "denominator") == per_id(shop, visits, "one")
    assert sorted(read(catalog, "tip")[0].events.values) == sorted(orders.tip[orders.tip > 0])


def test_each_row_filter_equals_pandas(load, shop, warehouse):
    orders = entered(shop, shop.orders).assign(one=1)
    title, day = orders.title, orders.happened.dt.strftime("%Y-%m-%d")
    cases = {
        ("title", "=", "it's 50%"): title == "it's 50%",
        ("title", "!=", "Emma"): title.notna() & (title != "Emma"),
        ("title", "not_in", "Emma", "it_is"): title.notna() & ~title.isin(["Emma", "it_is"]),
        ("title", "contains", "%"): title == "it's 50%",
        ("title", "not_contains", "t_"): title.notna() & (title != "it_is"),
        ("title", "starts_with", "Emma"): title.isin(["Emma", "Emma II"]),
        ("title", "ends_with", "ma"): title == "Emma",
        ("title", "!=", ""): title.notna(),
        ("title", "is_null"): title.isna(),
        ("tip", "not_null"): orders.tip.notna(),
        ("tip", "in", "1", "3"): orders.tip.isin([1, 3]),
        ("tip", ">", "1.5"): orders.tip > 1.5,
        ("amount", "<=", "-1"): orders.amount <= -1,
        ("amount", "not_between", "9", "80"): ~orders.amount.between(9, 80),
        ("is_gift", "is_false"): ~orders.is_gift,
        ("is_gift", "=", "true"): orders.is_gift,
        ("happened", "<=", "2024-02-20"): day <= "2024-02-20",
        ("", "sql_expr", "tip = 1 OR is_gift"): (orders.tip == 1) | orders.is_gift,
    }
    metrics = {f"m{place}": row_filter(*case) for place, case in enumerate(cases)}
    catalog = load(definitions(metrics), ENTRIES, warehouse=warehouse)
    assert list(catalog.sources) == ["growthbook.orders"]
    for name, (case, kept) in zip(metrics, cases.items(), strict=True):
        assert values(catalog, name) == per_id(shop, orders[kept.fillna(False)], "one"), case


def test_json_columns_and_formatted_dates(load, shop):
    sql = """SELECT user_id, happened AS timestamp, to_json({'cart': {'total': amount}, 'on': device}) AS props
    FROM orders
    WHERE strftime(happened, '%Y%m%d') >= '{{date startDateISO "yyyyMMdd"}}' AND epoch(happened) < {{endDateUnix}}"""
    on_web = [{"column": "props.on", "operator": "=", "values": ["web"]}]
    catalog = load(definitions({"m": metric("mean", ref("props.cart.total", rowFilters=on_web))}, sql), ENTRIES)
    assert values(catalog, "m") == per_id(shop, entered(shop, shop.orders).query("device == 'web'"))


PRIOR = {"override": True, "proper": True, "mean": 0, "stddev": 0.2}
CUPED = {"override": True, "enabled": True, "days": 21}


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        (
            {"cappingSettings": {"type": "percentile", "value": 0.999, "ignoreZeros": True}},
            {"cap": "p99.9", "cap_among": "nonzero"},
        ),
        ({"cappingSettings": {"type": "absolute", "value": 50}, "minSampleSize": 0}, {"cap": 50, "min_total": 0}),
        ({"cappingSettings": {"type": "", "value": 50}, "windowSettings": {"type": ""}, "minSampleSize": 150}, {}),
        ({"metricType": "quantile", "quantileSettings": {"type": "unit", "quantile": 0.5}}, {"quantile": 0.5}),
        ({"priorSettings": PRIOR, "regressionAdjustmentSettings": CUPED}, {"prior_sd": 0.2}),
        (
            {"priorSettings": PRIOR | {"override": False}, "regressionAdjustmentSettings": CUPED | {"override": False}},
            {},
        ),
    ],
)
def test_settings_become_keys(load, settings, keys):
    plain = {"platform": "growthbook", "column": "amount", "aggregate": "sum", "nulls": "zero"}
    assert load(definitions({"m": metric("mean") | settings})).metrics["m"].non_default() == plain | keys


def test_the_catalogs_defaults_stand_for_the_organisations_settings(load):
    metrics = {
        "plain": metric("mean", priorSettings=PRIOR),
        "unadjusted": metric("mean", regressionAdjustmentSettings=CUPED | {"enabled": False}),
        "longer": metric("mean", regressionAdjustmentSettings=CUPED),
        "median": metric("quantile", quantileSettings={"type": "unit", "quantile": 0.5}),
    }
    catalog = load(definitions(metrics), defaults={"inference": "fixed", "pre_period_days": 14})
    assert [one.pre_period_days for one in catalog.metrics.values()] == [14, None, 21, None]
    assert [one.analysis.pending for one in catalog.metrics.values()] == [()] * 4
    assert (catalog.metrics["plain"].effect, catalog.metrics["plain"].prior_sd) == ("relative", None)


UNSUPPORTED = {
    "a funnel": {"metricType": "funnel"},
    "active days": metric("dailyParticipation", ref()),
    "no events would meet < 3": metric("proportion", ref(aggregateFilterColumn="$$count", aggregateFilter="<3")),
    "1 for every ID": metric("proportion", ref()),
    "total is zero": metric("quantile", quantileSettings={"type": "unit", "quantile": 0.5, "ignoreZeros": True}),
    "denominator too": metric("ratio", denominator=ref("tip"), cappingSettings={"type": "absolute", "value": 9}),
    "delay is negative": metric("mean", windowSettings={"type": "none", "delayValue": -1}),
    "not centred": metric("mean", priorSettings=PRIOR | {"mean": 0.1}),
    "`pre_period_days`": metric("mean", windowSettings={"type": "lookback"}),
    "sketches": metric("mean", ref("amount", aggregation="hll merge")),
    "numerator.rowFilters.0.negate: unknown": metric(
        "mean", ref("amount", rowFilters=[{"operator": "=", "negate": 1}])
    ),
    "archived": metric("mean", archived=True),
}
MISTAKES = {
    "metricType: should be 'proportion'": metric("meen"),
    "did you mean cappingSettings": metric("mean", capingSettings={"type": "absolute", "value": 9}),
    "did you mean rowFilters": metric("mean", ref("amount", rowFilter=[])),
    "no denominator": metric("ratio"),
    "did you mean orders": metric("mean", ref("amount", "order")),
    "no filter gone": metric("mean", ref("amount", filters=["gone"])),
    "'matches' is not an operator": row_filter("title", "matches", "E*"),
    "lacks a column or a value": row_filter("title", "="),
    "needs a column of values": metric("mean", ref()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_the_file_is_a_fault(fault, message):
    text = fault(definitions({"m": MISTAKES[message], "sound": metric("mean")}))
    assert "growthbook.file: in the metric m, " in text
    assert message in text


def test_keys_that_only_describe_block_nothing(load):
    described = metric("mean", dateCreated="2024-01-01", dateUpdated="2024-01-02", ownerEmail="ann@example.com")
    assert load(definitions({"m": described})).metrics["m"].owner == "ann@example.com"


def test_row_filters_replace_the_older_filters(load):
    both = ref("amount", filters=["gifts"], rowFilters=[{"column": "tip", "operator": "not_null"}])
    assert load(definitions({"m": metric("mean", both)})).metrics["m"].filter == "NOT tip IS NULL"


def test_a_day_is_compared_with_text_as_text_where_the_type_is_not_given(load, shop, warehouse):
    sql = "SELECT *, happened AS timestamp, CASE WHEN is_gift THEN '2024-01-01' ELSE '2024-01-01b' END AS v FROM orders"
    catalog = load(definitions({"m": row_filter("v", "=", "2024-01-01")}, sql), ENTRIES, warehouse=warehouse)
    assert values(catalog, "m") == per_id(shop, entered(shop, shop.orders).query("is_gift"), how="count")


def test_what_cant_be_validated_is_listed_with_its_reason(load):
    metrics = {f"m{place}": keys for place, keys in enumerate(UNSUPPORTED.values())}
    catalog = load(definitions(metrics | {"sound": metric("mean")}), defaults={"pre_period_days": 7})
    assert list(catalog.metrics) == ["sound"]
    for name, reason in zip(metrics, UNSUPPORTED, strict=True):
        assert reason in catalog.unsupported[name]


def test_an_unknown_template_stops_only_its_tables_metrics(load):
    metrics = {"spend": metric("mean"), "visits": metric("mean", ref("$$count", "visits"))}
    catalog = load(definitions(metrics, "SELECT * FROM orders_{{phase.index}}"))
    assert (list(catalog.metrics), "{{phase.index}}" in catalog.unsupported["spend"]) == (["visits"], True)


def test_a_metric_that_joins_a_table_redefines_no_other(load):
    alone = definition_of(load(definitions({"m": metric("mean")})), "m")
    others = {"days": metric("mean", ref("$$distinctDates")), "uk": metric("mean", ref("tip", filters=["british"]))}
    assert (
        definition_of(load(definitions(others | {"m": metric("mean", description="Money \N{MONEY BAG}")})), "m")
        == alone
    )
