"""The import from GrowthBook's API, against a stand-in."""

import json
import socket
import time
import traceback
from datetime import date
from pathlib import Path

import duckdb
import pytest

from aavalid.catalog.loading import load_catalog, owner_faults
from aavalid.errors import SettingsError
from aavalid.history.definitions import definition_of
from aavalid.history.listings import listings_of
from aavalid.history.outage import load_for_night
from aavalid.history.store import History
from aavalid.messages.descriptions import pending_change
from aavalid.sources.warehouse.sql_text import bound
from tests.catalog.imports import growthbook_api as gb
from tests.catalog.imports.helpers import values
from tests.catalog.imports.test_growthbook import ENTRIES, entered, per_id
from tests.history.nights import night

ORDERS = "SELECT *, happened AS timestamp FROM orders"


@pytest.fixture
def api():
    with gb.serving() as api:
        api.lists["factTables"] = [gb.fact_table("ftb_orders", ORDERS)]
        api.lists["factMetrics"] = [gb.fact_metric("revenue")]
        yield api


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and waits.append(seconds))
    return waits


@pytest.fixture
def load(api, duck, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GROWTHBOOK_TOKEN", gb.TOKEN + "\n")

    def load(section=(), **keys):
        origin = {} if "file" in section else {"url": api.url, "token": "${GROWTHBOOK_TOKEN}"}
        keys["growthbook"] = origin | {"id": "user_id", "window_days": 29} | ENTRIES | dict(section)
        Path("aavalid.yaml").write_text(json.dumps({"warehouse": duck} | keys))
        return load_catalog(Path("aavalid.yaml"))

    return load


def where(column, operator, *values):
    return [{"column": column, "operator": operator, "values": list(values)}]


@pytest.mark.parametrize("engine", ["duck", "postgres"])
def test_values_equal_pandas(api, load, shop, engine, request):
    props = {"duck": "json_object('total', amount)", "postgres": "jsonb_build_object('total', amount)"}[engine]
    # Segment's starter table compares a timestamp with a day as text, and GA4's puts a date inside a longer string.
    sql = f"""SELECT *, happened AS timestamp, {props} AS props,
      CASE WHEN is_gift THEN '2024-01-01' ELSE 'v2' END AS release FROM orders
    WHERE happened >= '{{{{date startDateISO "yyyy-MM-dd"}}}}' AND happened <= '{{{{date endDateISO "yyyy-MM-dd"}}}}'
      AND 'intraday_20240215' BETWEEN 'intraday_{{{{date startDateISO "yyyyMMdd"}}}}'
        AND 'intraday_{{{{date endDateISO "yyyyMMdd"}}}}'
      AND {{{{startYear}}}}{{{{endMonth}}}} = 202403 AND '{{{{snakecase eventName}}}}' = 'order_completed'"""
    types = {"release": "string", "happened": "date", "is_gift": "boolean", "amount": "number"}
    columns = [
        {"column": "props", "datatype": "json", "jsonFields": {"total": {"datatype": "number"}}},
        {"column": "paid_vc", "datatype": "number", "isVirtual": True, "sql": "amount + COALESCE(tip, 0) -- all"},
        {"column": "twice_vc", "datatype": "number", "isVirtual": True, "sql": "2 * paid_vc"},
    ]
    api.lists["factTables"] = [
        gb.fact_table("ftb_orders", sql, types, columns=columns, eventName="Order Completed"),
        gb.fact_table("ftb_items", "SELECT *, happened AS timestamp FROM items", userIdTypes=["order_id"]),
    ]
    join = {"identifierTypes": ["user_id", "order_id"], "sql": "SELECT * FROM orders UNION ALL SELECT * FROM orders"}
    api.lists["dataSources"] = [gb.data_source(identifierJoinQueries=[join])]
    api.filters = {"ftb_orders": [gb.saved_filter("flt_big", "twice_vc > 100 AND title <> 'paid_vc'")]}
    orders = entered(shop, shop.orders).assign(one=1, paid=lambda rows: rows.amount + rows.tip.fillna(0))
    items = entered(shop, shop.items.merge(shop.orders[["order_id", "user_id"]]))
    early, times = orders[orders.hours < 72], orders.happened
    second_week = {"type": "conversion", "delayValue": 1, "delayUnit": "weeks", "windowValue": 7, "windowUnit": "days"}
    cases = {
        "text": (where("release", "=", "2024-01-01"), orders.is_gift),
        "flag": (where("is_gift", "=", "false"), ~orders.is_gift),
        "day": (where("happened", "<=", "2024-02-20"), times < "2024-02-21"),
        "instant": (where("happened", ">", "2024-02-20T12:00"), times > "2024-02-20 12:00"),
        "mixed": (
            where("happened", "between", "2024-02-10T06:00", "2024-02-20"),
            times.between("2024-02-10 06:00", "2024-02-21"),
        ),
        "open": (where("amount", "not_between", "", "50"), orders.amount > 50),
        "path": (where("props.total", "in", "7", "92.5", "29.25"), orders.amount.isin([7, 92.5, 29.25])),
        "virtual": (where("", "saved_filter", "flt_big"), (orders.paid > 50) & orders.title.notna()),
    }
    expected = {name: per_id(shop, orders[kept]) for name, (_, kept) in cases.items()}
    api.lists["factMetrics"] = [
        *(gb.fact_metric(name, where=filters) for name, (filters, _) in cases.items()),
        gb.fact_metric("json", "props.total"),
        gb.fact_metric("twice", "twice_vc"),
        gb.fact_metric("joined", "weight", "ftb_items"),
        gb.fact_metric("retained", "$$distinctUsers", metricType="retention", windowSettings=second_week),
    ]
    tips = "SELECT user_id, happened AS timestamp, tip AS value FROM orders"
    api.lists["metrics"] = [
        gb.legacy_metric("tips", tips),
        gb.legacy_metric("tipped", tips, "COUNT(*)"),
        gb.legacy_metric("largest", tips, "max( value )"),
        gb.legacy_metric("ordered", ORDERS, type="binomial"),
    ]
    expected |= {
        "json": per_id(shop, orders),
        "twice": per_id(shop, orders.assign(amount=2 * orders.paid)),
        "joined": per_id(shop, items, "weight"),
        "retained": per_id(shop, orders[orders.hours.between(168, 336, "left")], "one", "max"),
        "tips": per_id(shop, early, "tip"),
        "tipped": per_id(shop, early, "tip", "count"),
        "largest": per_id(shop, early, "tip", "max"),
        "ordered": per_id(shop, early, "one", "max"),
    }
    catalog = load(warehouse=request.getfixturevalue(engine))
    for name, by_id in expected.items():
        assert any(by_id.values()), name
        assert values(catalog, name) == by_id, name
    # The IDs that entered in the last two weeks are there, as in GrowthBook, unless the catalog leaves them out.
    closed = load(warehouse=request.getfixturevalue(engine), defaults={"in_progress": "exclude"})
    assert len(values(closed, "retained")) == (shop.entries.entry_time <= "2024-02-16").sum() < len(shop.entries)


PRIOR = {"priorSettings": {"override": False, "proper": True, "mean": 0, "stddev": 0.3}}
OWN_CUPED = {"regressionAdjustmentSettings": {"override": True, "enabled": True, "days": 21}}
SEQUENTIAL = {"statsEngine": "frequentist", "sequentialTestingEnabled": True, "sequentialTestingTuningParameter": 900}


@pytest.mark.parametrize(
    ("organisation", "metric", "runs"),
    [
        ({}, {}, {"inference": "bayesian", "alpha": 0.1, "prior_sd": None, "pre_period_days": None}),
        ({"confidenceLevel": 0.975, "metricDefaults": PRIOR}, {}, {"alpha": 0.05, "prior_sd": 0.3}),
        ({"statsEngine": "frequentist", "metricDefaults": PRIOR}, {}, {"inference": "fixed", "alpha": 0.05}),
        (SEQUENTIAL | {"pValueThreshold": 0.1}, {}, {"inference": "sequential", "tuning": 900, "alpha": 0.1}),
        ({"sequentialTestingEnabled": True}, {}, {"inference": "bayesian"}),
        ({"regressionAdjustmentEnabled": True}, {}, {"pre_period_days": 14}),
        ({"regressionAdjustmentEnabled": True}, OWN_CUPED, {"pre_period_days": 21}),
        ({}, OWN_CUPED, {"pre_period_days": None}),
        ({}, {"minPercentChange": 0.02, "minSampleSize": 10}, {"min_lift": 0.02, "min_total": 10}),
        ({}, {"minPercentChange": 0}, {"min_lift": None}),
        ({"attributionModel": "experimentDuration"}, {"windowSettings": {"type": "conversion"}}, {"window": None}),
    ],
)
def test_the_organisations_settings_apply(api, load, organisation, metric, runs):
    api.settings, api.lists["factMetrics"] = gb.settings(**organisation), [gb.fact_metric("revenue", **metric)]
    assert vars(load().metrics["revenue"].analysis).items() >= (runs | {"pending": ()}).items()


def test_a_made_up_id_gives_way_to_the_name_and_stays_the_metrics_identity(api, load):
    later = {"name": "Revenue per User", "dateCreated": "2024-05-01T00:00:00.000Z"}
    api.lists["factMetrics"] += [
        gb.fact_metric("19g61wlq2x8z", **later),
        gb.fact_metric("29g61wlq2x8z", name="Revenue (per user)", owner="u_1", ownerEmail="ann@example.com"),
        gb.fact_metric("old", archived=True),
    ]
    catalog = load(metrics={"gone": {"cap": "p99"}})
    assert {name: metric.platform_id for name, metric in catalog.metrics.items()} == {
        "revenue": "fact__revenue",
        "revenue_per_user_fact__19g61wlq2x8z": "fact__19g61wlq2x8z",
        "revenue_per_user": "fact__29g61wlq2x8z",
    }
    assert (catalog.metrics["revenue_per_user"].owner, catalog.unsupported) == ("ann@example.com", {})
    assert [fault.key for fault in owner_faults(catalog)] == [("metrics", "gone")]


def test_a_metric_that_cant_be_read_stops_no_other(api, load):
    api.lists["factMetrics"] += [
        gb.fact_metric("new_key", smoothing=3),
        gb.fact_metric("new_type", metricType="streak"),
        gb.fact_metric("half_made", table="ftb_gone"),
    ]
    api.lists["metrics"] = [
        gb.legacy_metric("chained", ORDERS, denominator="met_x"),
        gb.legacy_metric("spread", ORDERS, "STDDEV(value)"),
        gb.legacy_metric("template", "SELECT {{valueColumn}} AS value FROM orders"),
    ]
    catalog = load()
    assert list(catalog.metrics) == ["revenue"]
    reasons = ["smoothing", "streak", "ftb_gone", "another metric's", "STDDEV", "{{valueColumn}}"]
    assert all(reason in given for reason, given in zip(reasons, catalog.unsupported.values(), strict=True))


def test_only_the_warehouses_own_data_source_is_imported(api, load, fault):
    api.lists["dataSources"].append(gb.data_source(id="ds_lake", name="Lake", type="bigquery"))
    api.lists["factMetrics"].append(gb.fact_metric("other", datasource="ds_lake"))
    assert list(load(warehouse="postgresql://127.0.0.1/never_opened").metrics) == ["revenue"]
    assert list(load({"data_source": "Shop"}).metrics) == ["revenue"]
    assert "set `data_source` to the one that is this warehouse: ds_shop (Shop, postgres), ds_lake" in fault()


def test_an_override_is_pending_until_growthbook_has_it(api, load):
    keys = {"metrics": {"revenue": {"cap": "p99", "splits": "90/10"}}, "defaults": {"looks": "daily"}}
    before, after = load(defaults=keys["defaults"]).metrics["revenue"], load(**keys).metrics["revenue"]
    assert (before.analysis.pending, after.analysis.pending) == ((), ("cap",))
    assert "still to be made in GrowthBook" in pending_change(after.analysis)
    assert before.changed({"cap": "p99", "split": "90/10"}) == after
    fingerprint = definition_of(load(**keys), "revenue").fingerprint
    api.lists["factMetrics"][0]["cappingSettings"] = {"type": "percentile", "value": 0.99}
    assert load(**keys).metrics["revenue"].analysis.pending == ()
    assert definition_of(load(**keys), "revenue").fingerprint == fingerprint
    assert load(defaults={"inference": "sequential"}).metrics["revenue"].analysis.pending == ("inference",)


@pytest.mark.parametrize(("defaults", "alpha"), [({}, 0.01), ({"alpha": 0.02}, 0.02)])
def test_another_rule_is_tried_as_the_organisation_would_run_it(api, load, defaults, alpha):
    api.settings = gb.settings(confidenceLevel=0.9, pValueThreshold=0.01, sequentialTestingTuningParameter=900)
    remedy = {"inference": "sequential"}
    tried = load(defaults=defaults).metrics["revenue"].changed(remedy)
    assert (tried.alpha, tried.tuning) == (alpha, 900)
    assert tried == load(defaults=defaults | remedy).metrics["revenue"]
    api.settings |= {"statsEngine": "frequentist", "sequentialTestingEnabled": True}
    assert tried.non_default() == load(defaults=defaults).metrics["revenue"].non_default()


def test_a_draft_is_tried_without_asking_again(api, load):
    catalog, asked = load(), len(api.requests)
    assert load_catalog(catalog.path, drafts={catalog.path: catalog.path.read_bytes()}).metrics == catalog.metrics
    assert len(api.requests) == asked == 5


def many(count):
    return [gb.fact_metric(f"m_{place}") for place in range(count)]


@pytest.mark.parametrize("count", [100, 101, 199, 200])
def test_every_page_is_read(api, load, count):
    api.lists["factMetrics"] = many(count)
    assert list(load({"metrics": f"m_{count - 1}"}).metrics) == [f"m_{count - 1}"]


@pytest.mark.parametrize("adds_one", [False, True])
def test_a_list_that_shifts_between_pages_is_read_again(api, load, waits, adds_one):
    metrics = api.lists["factMetrics"] = many(120)

    def delete_the_first(path, query):
        if path == "fact-metrics" and query["offset"] != "0" and metrics[0]["name"] == "m_0":
            metrics[:] = metrics[1:] + [gb.fact_metric("new")] * adds_one

    api.interfere = delete_the_first
    assert list(load().metrics) == [metric["name"] for metric in metrics]


def test_transient_errors_are_retried_and_the_rate_limit_is_kept(api, load, waits):
    used_up = {"RateLimit-Remaining": 0, "RateLimit-Reset": 7}
    cut_short = (200, {"Content-Length": 999}, b"{")
    answers = [(503, {}, b""), cut_short, (429, {"Retry-After": 30}, {}), (200, used_up, api.reply("settings"))]
    api.interfere = lambda *_: answers and answers.pop(0)
    assert list(load().metrics) == ["revenue"]
    assert waits == [1, 2, 30, 7]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((500, {}, {"message": gb.TOKEN}), "status 500, in 4 tries"),
        ((429, {"Retry-After": "soon"}, {}), "rate limit"),
        ((403, {}, {"message": gb.TOKEN}), "refused the token"),
        ((200, {}, b"<html>Sign in</html>"), "something other than its JSON"),
        ((200, {}, {"factMetrics": []}), "something other than its JSON"),
        ((200, {}, {"factMetrics": many(100)[99:], "total": 120, "hasMore": False}), "gave 100 of 120 entries"),
        ((200, {}, {"factMetrics": many(100)[99:], "total": 120, "hasMore": True}), "gave 100 of 120 entries"),
        ((302, {"Location": "/elsewhere"}, b""), "status 302"),
    ],
)
def test_half_a_list_is_never_taken_for_the_whole(api, load, waits, answer, message):
    api.lists["factMetrics"] = many(120)
    api.interfere = lambda path, query: path == "fact-metrics" and query["offset"] != "0" and answer
    with pytest.raises(SettingsError, match=message) as raised:
        load()
    assert str(raised.value).startswith("nothing was read from GrowthBook")
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))
    assert "/elsewhere" not in api.requests


def test_on_a_night_with_no_answer_the_last_nights_metrics_are_errors(api, load, waits):
    api.lists["factMetrics"] += [gb.fact_metric("tips", "tip", owner="web"), gb.fact_metric("gone", "tip")]
    keys = {"sources": {"people": {"query": "select * from users", "id": "user_id"}}}
    keys["metrics"] = {"own": {"source": "people", "column": "x"}, "tips": {"cap": "p99", "splits": "90/10"}}

    def store(catalog, number):
        results = [night(number, metric=name, split=one.splits[0].label) for name, one in catalog.metrics.items()]
        History(catalog).store(results)

    first = load(**keys)
    api.interfere = lambda *_: (401, {}, {})
    with pytest.raises(SettingsError, match="refused the token"):
        load_for_night(first.path)
    store(first, 0)
    api.interfere, api.lists["factMetrics"][2:] = lambda *_: None, []
    store(last := load(**keys), 1)

    api.interfere = lambda *_: (401, {}, {})
    for number in (2, 3):
        catalog = load_for_night(first.path)
        assert list(catalog.unavailable) == ["revenue", "tips"]
        assert "refused the token" in catalog.unavailable["tips"]
        assert listings_of(catalog) == listings_of(last)
        assert all(definition_of(catalog, name) == definition_of(last, name) for name in last.metrics)
        store(catalog, number)
    assert list(History(catalog).snapshot().retired) == ["gone"]


def test_an_api_that_is_down_is_an_error(fault, waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "can't be reached" in fault({"url": f"http://127.0.0.1:{closed.getsockname()[1]}"})


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"token": "wrong_s3cret"}, "refused the token"),
        ({"token": "two s3crets"}, "copy the key again"),
        ({"token": ["s3cret"]}, "growthbook.token: should be"),
        ({"token": None}, "go together"),
        ({"token": "${NOT_SET}"}, "NOT_SET is not set"),
        ({"url": "http://me:s3cret@127.0.0.1"}, "the API's address alone"),
        ({"url": "http://127.0.0.1:99999"}, "the API's address alone"),
        ({"url": "http://127.0.0.1/?key=s3cret"}, "the API's address alone"),
        ({"file": "x.json", "url": "http://127.0.0.1", "token": "s3cret"}, "give either"),
    ],
)
def test_no_fault_shows_the_token(fault, section, message):
    text = fault(section)
    assert message in text
    assert "s3cret" not in text
    assert "faults" not in text


@pytest.mark.parametrize("ending", ["/", "/api", "/api/v1/"])
def test_the_url_may_end_with_the_apis_path(api, load, ending):
    assert "s3cret" not in repr(load({"url": api.url + ending}))


def test_saved_replies_give_what_the_api_does(api, load, fault):
    api.settings = gb.settings(**SEQUENTIAL)
    api.filters = {"ftb_orders": [gb.saved_filter("flt_gift", "is_gift")]}
    api.lists["factMetrics"] = [*many(11), gb.fact_metric("gifts", where=where("", "saved_filter", "flt_gift"))]
    paths = ["settings", *gb.LISTS, "fact-tables/ftb_orders/filters"]
    replies = [api.reply("fact-metrics", {"offset": 0}), api.reply("fact-metrics", {"offset": 10})]
    replies += [api.reply(path) for path in paths if path != "fact-metrics"]
    Path("saved").mkdir()
    for place, reply in enumerate(replies):
        Path(f"saved/{place}.json").write_text(json.dumps(reply))
    Path("all.json").write_text(json.dumps(replies))
    live = load()
    for file in ("saved", "all.json"):
        assert (load({"file": file}).metrics, load({"file": file}).sources) == (live.metrics, live.sources)
    for kept, message in [(replies[1:], "has 2 of its 12 entries"), (replies[:1] + replies[2:], "at offset 10")]:
        Path("all.json").write_text(json.dumps(kept))
        assert message in fault({"file": "all.json"})
    Path("saved/2.json").write_text('{"message": "Too many requests"}')
    assert "2.json: it holds an error" in fault({"file": "saved"})


def test_experiments_come_with_their_design_and_analysis(api, load, duck, shop):
    api.lists["factMetrics"] += [
        gb.fact_metric("tips", "tip", windowSettings={"type": "conversion"}),
        gb.fact_metric("steps", metricType="funnel"),
    ]
    api.groups = [{"id": "mg_1", "name": "G", "metrics": ["fact__tips", "fact__steps"]} | gb.DATES]
    api.groups[0] |= {"datasource": "ds_shop", "archived": False, "owner": "", "description": ""}
    api.groups[0] |= {"tags": [], "projects": []}
    analysis = SEQUENTIAL | {"regressionAdjustmentEnabled": True, "inProgressConversions": "exclude"}
    own = {"windowType": "", "delayHours": 2, "regressionAdjustmentOverride": True}
    analysis["metricOverrides"] = [{"id": "fact__tips", **own}]
    phases = [
        gb.phase("2024-02-01T09:00:00.000Z", "2024-02-05T12:00:00.000Z"),
        gb.phase("2024-02-05T12:00:00.000Z", "2024-02-25T08:00:00.000Z", (0.9, 0.1)),
    ]
    api.lists["experiments"] = [
        gb.experiment("new_cart", ["fact__revenue", "mg_1"], analysis, phases=phases, status="stopped"),
        gb.experiment("plain", ["fact__tips"]),
        gb.experiment("draft", ["fact__tips"], status="draft"),
        gb.experiment("bandit", ["fact__tips"], type="multi-armed-bandit"),
        gb.experiment("some", ["fact__tips"], {"segmentId": "seg_1"}),
    ]
    entries = {"plain": {"owner": "web"}, "bandit": {"owner": "web"}}
    catalog = load({"experiments": True}, experiments=entries, metrics={"revenue": {"cap": "p99"}})
    assert list(catalog.unsupported_experiments) == ["steps in new_cart", "bandit", "some"]
    cart, plain = catalog.experiments.values()
    assert (cart.split.label, cart.arms, cart.metrics) == ("90/10", {"0": "Control", "1": "New"}, ("revenue", "tips"))
    assert (cart.start, cart.end, plain.end, plain.owner) == (date(2024, 2, 5), date(2024, 2, 25), None, "web")

    def runs(experiment, name):
        analysis = catalog.metrics[name].in_experiment(experiment.analysis | experiment.overrides[name]).analysis
        assert (analysis.cap, analysis.pending) == (None, ())
        return [
            getattr(analysis, key) for key in ("inference", "alpha", "tuning", "pre_period_days", "window", "delay")
        ]

    assert runs(cart, "revenue") == ["sequential", 0.05, 900, 14, None, None]
    assert runs(cart, "tips") == ["sequential", 0.05, 900, None, None, "2h"]
    assert runs(plain, "tips") == ["bayesian", 0.1, None, None, "3d", None]

    (table,) = catalog.exposures
    sql = bound(table.query, {"start": cart.start, "end": cart.end}, "duckdb")
    with duckdb.connect(duck.removeprefix("duckdb:///"), read_only=True) as connection:
        rows = connection.sql(sql).df()
    assert list(rows) == ["experiment", "arm", "entry_time", "user_id", "region"]
    assert list(rows.user_id) == list(shop.entries.user_id[shop.entries.entry_time >= "2024-02-05 12:00"])


@pytest.mark.parametrize(
    ("entry", "revenue", "tips"),
    [
        ({"analysis": {"alpha": 0.01}}, ("sequential", 900, 0.01, None, None), ("sequential", 900, 0.01, None, "2h")),
        ({"analysis": {"cap": "p99"}}, ("sequential", 900, 0.05, "p99", None), ("sequential", 900, 0.05, "p99", "2h")),
        (
            {"analysis": {"inference": "bayesian"}},
            ("bayesian", None, 0.1, None, None),
            ("bayesian", None, 0.1, None, "2h"),
        ),
        (
            {"overrides": {"revenue": {"cap": "p99"}}},
            ("sequential", 900, 0.05, "p99", None),
            ("sequential", 900, 0.05, None, "2h"),
        ),
    ],
)
def test_an_entry_changes_only_the_keys_that_it_names_of_an_imported_analysis(api, load, entry, revenue, tips):
    api.lists["factMetrics"] += [gb.fact_metric("tips", "tip")]
    analysis = SEQUENTIAL | {"metricOverrides": [{"id": "fact__tips", "delayHours": 2}]}
    api.lists["experiments"] = [gb.experiment("cart", ["fact__revenue", "fact__tips"], analysis)]
    catalog = load({"experiments": True}, experiments={"cart": entry})
    cart = catalog.experiments["cart"]
    for name, expected in {"revenue": revenue, "tips": tips}.items():
        runs = catalog.metrics[name].in_experiment(cart.analysis | cart.overrides.get(name, {})).analysis
        assert (runs.inference, runs.tuning, runs.alpha, runs.cap, runs.delay) == expected
