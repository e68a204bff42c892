import json
import sys
from datetime import date
from importlib.metadata import version

import pandas as pd
import pytest
import sqlglot

from aavalid.catalog.importing import open_importer
from aavalid.catalog.imports.compiled import MetricContext
from aavalid.history.definitions import definition_of
from aavalid.sources.warehouse.sql_text import bound
from tests.catalog.imports.helpers import AS_OF, metricflow, read, total, values
from tests.catalog.imports.manifest import (
    GIFTS,
    IN_UK,
    INPUTS,
    SAME_DEVICE,
    conversion,
    cumulative,
    derived,
    manifest,
    ratio,
    simple,
    where,
)

ENTRIES = {"population": {"query": "select user_id as customer, entry_time, region from entries"}}
TOTALS = {
    "revenue": INPUTS["revenue"],
    "tips": INPUTS["tips"],
    "gifts": simple("sum_boolean", "is_gift"),
    "uk_revenue": simple("sum", "amount", filter=IN_UK),
    "gift_buyers": simple("count_distinct", "user_id", filter=GIFTS),
    "regulars_revenue": simple("sum", "amount", filter=where("{{ Metric('visits', group_by=['customer']) }} > 9")),
    "net": derived("(revenue - COALESCE(g, 0) * 2) / 4", "revenue", {"name": "revenue", "alias": "g", "filter": GIFTS}),
}
RATES = {
    "mean_tip": INPUTS["mean_tip"],
    "median": simple("median", "amount", filter=GIFTS),
    "p90": simple("percentile", "tip", agg_params={"percentile": 0.9}),
    "per_buyer": ratio("revenue", "buyers"),
    "uk_per_visit": ratio("purchases", "visits", filter=IN_UK),
    "untipped": derived("100 * (1 - tips / NULLIF(CAST(revenue AS DOUBLE), 0))", "tips", "revenue"),
    "nested": derived("net / visits", "net", "visits", filter=IN_UK),
}
CONVERSIONS = {
    "converts": conversion("visitors", "buyers"),
    "uk_base": conversion("uk_revenue", "tips"),
    "on_web": conversion("visits", "purchases", filter=where("{{ Dimension('visit__device') }} = 'web'")),
    "same_device": conversion("visits", "purchases", calculation="conversions", constant_properties=SAME_DEVICE),
}
RECENT = {
    "weekly": cumulative("revenue", window={"count": 1, "granularity": "week"}),
    "this_week": cumulative("buyers", grain_to_date="week"),
}
OTHERS = {"titles": simple("count_distinct", "title"), "weight": simple("sum", "weight", "items")}
METRICS = TOTALS | RATES | CONVERSIONS | RECENT | OTHERS
MANIFEST = manifest(METRICS)


@pytest.fixture
def oracle(duck):
    def oracle(name, as_of=AS_OF, **keys):
        return metricflow(json.dumps(MANIFEST), duck.removeprefix("duckdb:///"), name, as_of, 29, **keys)

    return oracle


def february(frame):
    return frame[frame.happened.between("2024-02-01", "2024-03-01", "left") & frame.user_id.notna()]


def since_entry(shop, frame):
    joined = february(frame).merge(shop.entries, on="user_id")
    return joined[joined.happened >= joined.entry_time]


def test_totals_equal_metricflows(load, oracle):
    catalog = load(MANIFEST)
    for name in TOTALS | RATES:
        assert total(catalog, name) == pytest.approx(oracle(name), rel=1e-12), name
    for name in RECENT:
        by_day = oracle(name, group_by=["metric_time__day"])
        assert total(catalog, name) == by_day[max(by_day)], name
    # After the last order, since MetricFlow's conversions don't stop at the window's end.
    for name in CONVERSIONS:
        assert total(catalog, name, date(2024, 4, 1)) == pytest.approx(oracle(name, date(2024, 4, 1)), rel=1e-12), name


def test_each_id_has_metricflows_value_and_a_filter_leaves_the_others_at_zero(load, oracle, shop):
    catalog, zeros = load(MANIFEST), dict.fromkeys(february(shop.orders).user_id, 0)
    for name in ("revenue", "uk_revenue", "gift_buyers", "titles"):
        assert values(catalog, name) == zeros | oracle(name, group_by=["customer"]), name
    joined = oracle("weight", entity="purchase__customer", group_by=["purchase__customer"])
    assert values(catalog, "weight") == joined
    assert values(catalog, "uk_per_visit").keys() == {*zeros, *february(shop.visits).user_id}


def test_a_conversion_after_the_windows_end_is_not_seen(load, shop):
    pairs = february(shop.orders).merge(february(shop.visits), on="user_id")
    waited = (pairs.happened_x.dt.normalize() - pairs.happened_y.dt.normalize()).dt.days
    converted = {user for user, value in values(load(MANIFEST), "converts").items() if value}
    assert converted == set(pairs[waited.between(0, 2)].user_id)


def test_a_population_counts_from_entry_and_keeps_ids_with_no_rows(load, shop):
    catalog, zeros = load(MANIFEST, ENTRIES), dict.fromkeys(shop.entries.user_id, 0)
    orders, visits = since_entry(shop, shop.orders), since_entry(shop, shop.visits)
    assert values(catalog, "revenue") == zeros | orders.groupby("user_id").amount.sum().to_dict()
    assert values(catalog, "buyers") == zeros | dict.fromkeys(orders.user_id, 1)
    assert (
        values(catalog, "nested", "denominator")
        == zeros | visits[visits.region == "UK"].user_id.value_counts().to_dict()
    )
    pairs = february(shop.orders).merge(visits, on="user_id")
    waited = (pairs.happened_x.dt.normalize() - pairs.happened_y.dt.normalize()).dt.days
    assert values(catalog, "converts") == zeros | dict.fromkeys(pairs[waited.between(0, 2)].user_id, 1)


def test_a_model_of_dates_beside_one_of_timestamps_keeps_the_day_of_entry(load, shop):
    dated = manifest({"rate": ratio("purchases", "visits")})
    dated["semantic_models"][1]["dimensions"][-1]["expr"] = "CAST(happened AS DATE)"
    visits = february(shop.visits).merge(shop.entries, on="user_id")
    frame = read(load(dated, ENTRIES), "rate")[1]
    assert frame.denominator.sum() == (visits.happened.dt.normalize() >= visits.entry_time.dt.normalize()).sum()
    assert frame.value.sum() == len(since_entry(shop, shop.orders))


def test_postgresql_gives_the_values_of_duckdb(load, postgres):
    on_duckdb, on_postgres = load(MANIFEST, ENTRIES), load(manifest(METRICS, "public"), ENTRIES, warehouse=postgres)
    for name in ("net", "titles", "weight", "median", "nested", "converts", "same_device", *RECENT):
        pd.testing.assert_frame_equal(read(on_postgres, name)[1], read(on_duckdb, name)[1], obj=name)


@pytest.mark.parametrize("dialect", ["bigquery", "clickhouse", "databricks", "snowflake", "trino"])
def test_the_other_warehouses_get_sql_that_parses(dialect, tmp_path):
    if dialect == "clickhouse" and version("metricflow").startswith("0.213."):
        pytest.skip("MetricFlow writes ClickHouse's SQL from 0.214 on")
    (tmp_path / "manifest.json").write_text(json.dumps(MANIFEST))
    importer = open_importer("dbt", tmp_path / "manifest.json", dialect)
    for name in ("nested", "converts", *RECENT):
        query = importer.compile(name, MetricContext("customer", has_population=True)).source["query"]
        assert sqlglot.parse_one(bound(query, {"start": AS_OF, "end": AS_OF}, dialect), dialect).selects


def test_an_entry_lays_its_keys_over_the_import_and_may_name_dimensions(load, shop):
    described = INPUTS["revenue"] | {
        "description": "Sales.",
        "config": {"meta": {"owner": {"name": "Ada"}, "tags": "money"}},
    }
    entries = {"revenue": {"cap": "p99", "segments": "customer__region"}, "tips": {"window": "72h"}}
    catalog = load(manifest({"revenue": described}), defaults={"owner": "all", "aggregate": "max"}, metrics=entries)
    revenue = catalog.metrics["revenue"]
    assert (revenue.description, revenue.owner, revenue.tags, revenue.cap.written) == (
        "Sales.",
        "Ada",
        ("money",),
        "p99",
    )
    assert (catalog.metrics["tips"].owner, catalog.metrics["tips"].aggregate) == ("all", "sum")
    data, frame = read(catalog, "revenue")
    assert (data.segments["customer__region"].codes == 1).sum() == (shop.users.region[frame.index] == "UK").sum()


def test_only_an_edited_metric_is_redefined(load):
    def fingerprints(definitions):
        catalog = load(definitions)
        return {name: definition_of(catalog, name).fingerprint for name in catalog.metrics}

    before = fingerprints(MANIFEST)
    edited = manifest(OTHERS | RECENT | CONVERSIONS | RATES | TOTALS | {"gifts": simple("sum", "tip", filter=GIFTS)})
    edited["metrics"] = [
        metric for metric in edited["metrics"] if metric["name"] not in ("regulars_revenue", "uk_base")
    ]
    edited["metrics"] = [{"name": "added", **simple("sum", "1", "stock")}, *reversed(edited["metrics"])]
    edited["semantic_models"].reverse()
    edited["semantic_models"][-1]["dimensions"].insert(0, {"name": "title", "type": "categorical"})
    for metric in edited["metrics"]:
        metric["description"] = "Reworded."
        metric["name"] = {"uk_revenue": "british", "converts": "buys"}.get(metric["name"], metric["name"])
    after = fingerprints(edited)
    assert len(after) == len(before) - 2
    after |= {"uk_revenue": after["british"], "converts": after["buys"]}
    assert [name for name in before if before[name] != after.get(name, before[name])] == ["gifts"]


EARLIER = {"name": "revenue", "alias": "earlier", "offset_window": {"count": 1, "granularity": "month"}}
UNSUPPORTED = {
    "max of all rows": simple("max", "amount"),
    "a balance on one date": simple("sum", "amount", non_additive_dimension={"name": "at"}),
    "from an earlier period": derived("revenue / earlier", "revenue", EARLIER),
    "multiplies metrics": derived("revenue * visits", "revenue", "visits"),
    "adds ratios": derived("revenue / visits + tips / purchases", "revenue", "visits", "tips", "purchases"),
    "uses ROUND": derived("ROUND(revenue)", "revenue"),
    "constant term": derived("revenue - 100", "revenue"),
    "divides by zero": derived("revenue / 0", "revenue"),
    "adds or subtracts visitors": derived("visitors - buyers", "visitors", "buyers"),
    "divides with mean_tip": ratio("mean_tip", "visits"),
    "has no entity customer": simple("sum", "weight", "stock"),
    "MetricFlow can't compile it": simple("sum", "amount", filter=where("{{ Dimension('shelf__gone') }} = 1")),
    "1 for every ID": INPUTS["buyers"],
}


def test_what_cant_be_validated_is_listed_with_its_reason(load):
    catalog = load(manifest({f"m{place}": metric for place, metric in enumerate(UNSUPPORTED.values())}))
    for place, reason in enumerate(UNSUPPORTED):
        assert reason in catalog.unsupported[f"m{place}"]
    assert catalog.metrics.keys() == INPUTS.keys() - {"buyers", "visitors"}


def test_looks_are_refused_where_they_would_see_the_future(load):
    catalog = load(MANIFEST, defaults={"looks": "daily"}, metrics={"weekly": {"looks": None}})
    assert {name for name, why in catalog.unsupported.items() if "`looks`" in why} == {*CONVERSIONS, "this_week"}


def test_a_factor_on_a_distinct_count_is_said_to_be_left_out(load):
    catalog = load(manifest({"percent": derived("100 * buyers / visitors", "buyers", "visitors")}))
    assert "without the factor of 100" in catalog.metrics["percent"].description


def test_faults_of_the_whole_import(fault, monkeypatch):
    assert "dbt.entity: the file has no 'custome'; did you mean customer?" in fault(MANIFEST, {"entity": "custome"})
    assert "`dbt parse` writes it" in fault(MANIFEST, {"manifest": "target/none.json"})
    assert "can't read it as the semantic_manifest.json" in fault({"semantic_models": {"a": 1}, "nodes": {}})
    assert "no SQL for this warehouse" in fault(MANIFEST, warehouse="sqlite:///shop.db")
    monkeypatch.setitem(sys.modules, "aavalid.catalog.imports.dbt", None)
    assert "install the extra `dbt`" in fault(MANIFEST)
