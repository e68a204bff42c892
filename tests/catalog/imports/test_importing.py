"""How an import joins the rest of a catalog."""

import json
from pathlib import Path

import pandas as pd
import pytest

from aavalid.errors import SettingsError
from aavalid.history.definitions import definition_of
from aavalid.model.catalog import select_metrics
from tests.catalog.imports.helpers import read, values
from tests.catalog.imports.manifest import manifest
from tests.catalog.imports.test_growthbook import definitions, metric, ref

MEDIAN = metric("quantile", quantileSettings={"type": "unit", "quantile": 0.5})
SHOP = definitions({"revenue": metric("mean"), "tips": metric("mean", ref("tip")), "steps": {"metricType": "funnel"}})
OWN = {"sources": {"people": {"query": "select * from users", "id": "user_id"}}}


def test_an_unsupported_metric_is_a_fault_only_where_it_is_named(load, fault):
    catalog = load(SHOP, metrics={"steps": {"owner": "web"}})
    assert (list(catalog.metrics), list(catalog.unsupported)) == (["revenue", "tips"], ["steps"])
    with pytest.raises(SettingsError, match="steps can't be checked: it is a funnel"):
        select_metrics(catalog, ["steps"])
    assert "growthbook.metrics: steps can't be checked: it is a funnel" in fault(SHOP, {"metrics": ["tips", "steps"]})
    chosen = load(SHOP, {"metrics": "tips"})
    assert (list(chosen.metrics), chosen.unsupported) == (["tips"], {})


def test_an_entry_with_a_source_replaces_the_import(load):
    catalog = load(SHOP, **OWN, metrics={name: {"source": "people", "column": "x"} for name in ("steps", "tips")})
    assert {name: one.source for name, one in catalog.metrics.items()} == {
        "revenue": "growthbook.orders",
        "steps": "people",
        "tips": "people",
    }
    assert (catalog.unsupported, catalog.metrics["tips"].platform) == ({}, None)


def test_an_entry_in_an_included_file_has_that_files_defaults(load):
    Path("team.yaml").write_text(
        "defaults: {alpha: 0.01, source: people}\nmetrics: {tips: {seed: 3}, own: {column: x}}"
    )
    metrics = load(SHOP, **OWN, include="team.yaml").metrics
    assert [(one.source, one.alpha) for one in metrics.values()] == [
        ("growthbook.orders", 0.1),
        ("growthbook.orders", 0.01),
        ("people", 0.01),
    ]


def test_a_default_that_an_imported_metric_cant_take_lists_it_and_an_entry_fixes_it(load):
    both = definitions({"revenue": metric("mean"), "median": MEDIAN})
    assert "a cap either leaves a quantile" in load(both, defaults={"cap": "p99"}).unsupported["median"]
    assert load(both, defaults={"cap": "p99"}, metrics={"median": {"cap": None}}).unsupported == {}


def test_source_keys_reach_every_source(load, monkeypatch):
    Path("entries.sql").write_text("select * from entries")
    monkeypatch.setenv("DEFINITIONS", "definitions.json")
    section = {"population": {"sql": "entries.sql"}, "retries": 1, "file": "${DEFINITIONS}"}
    (source,) = load(SHOP, section).sources.values()
    assert (source.population.query, source.retries, source.window_days) == ("select * from entries", 1, 29)


@pytest.mark.parametrize(
    ("section", "keys", "message"),
    [
        (
            {},
            {"metrics": {"revenu": {"cap": 5}}},
            "metrics.revenu: has no `source`, and is not an imported metric; did",
        ),
        ({}, {"metrics": {"revenue": {"caps": 5}}}, "metrics.revenue.caps: unknown key; did you mean cap?"),
        ({}, {"metrics": {"revenue": {"renamed_from": "tips"}}}, "tips is still a metric"),
        ({}, {"metrics": {"revenue": {"owner": "${USER}"}}}, "is not filled in here"),
        ({}, {"sources": {"growthbook.orders": OWN["sources"]["people"]}}, "an import makes a source of this name"),
        ({}, {"history": "definitions.json"}, "part of the catalog"),
        ({}, {"warehouse": "${NOT_SET}", "metrics": {"revenue": {"cap": 5}}}, "NOT_SET is not set"),
        (
            {},
            {"dbt": {"manifest": "dbt.json", "entity": "customer", "window_days": 7, "metrics": "tips"}},
            "dbt has a metric tips too",
        ),
        ({"metrics": "tip"}, {}, "growthbook.metrics: the file has no 'tip'; did you mean tips?"),
        ({"id": "userid"}, {}, "growthbook.id: the file has no 'userid'; did you mean user_id?"),
        ({"windows_days": 7}, {}, "did you mean window_days?"),
        ({"population": {"query": "select :start_date"}}, {}, "growthbook.population: the SQL binds :start_date"),
        ({"file": "gone.yml"}, {"metrics": {"revenue": {"cap": 5}}}, "growthbook.file: there is no file"),
    ],
)
def test_a_mistake_is_one_fault_that_names_it(fault, section, keys, message):
    Path("dbt.json").write_text(json.dumps(manifest()))
    text = fault(SHOP, section, **keys)
    assert message in text
    assert text.startswith("the catalog has a fault")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"metrics": {}}, "it has no factMetrics"),
        ({"factMetrics": [{"name": "A"}]}, "entries that each have an `id`"),
        (SHOP | {"factMetrics": SHOP["factMetrics"] * 2}, "the id revenue twice"),
        (SHOP | {"factMetrics": SHOP["factMetrics"][2:]}, "no metric that can be checked\n    steps: it is a funnel"),
    ],
)
def test_a_file_that_gives_nothing_to_check_is_a_fault(fault, content, message):
    assert message in fault(content)


def test_a_pre_period_reaches_back_before_the_imported_querys_start(load, shop):
    orders = shop.orders.merge(shop.entries, on="user_id")
    earlier = orders[(orders.entry_time - orders.happened).dt.total_seconds().between(0, 21 * 86400, "right")]
    assert earlier.happened.min() < pd.Timestamp("2024-02-01")
    for imported, unit in ((SHOP, "user_id"), (manifest(), "customer")):
        section = {"population": {"query": f"select user_id as {unit}, entry_time from entries"}}
        data, _ = read(load(imported, section, metrics={"revenue": {"pre_period_days": 21}}), "revenue")
        assert data.covariates["pre_period"].sum() == earlier.amount.sum()


def test_both_imports_can_be_sampled(load):
    for imported in (SHOP, manifest()):
        exact, sampled = (load(imported, {"metrics": "revenue"} | keys) for keys in ({}, {"sample_ids": 10_000}))
        assert [source.sample_ids for source in sampled.sources.values()] == [10_000]
        assert values(sampled, "revenue") == values(exact, "revenue")  # So small a source is sent whole.
        assert definition_of(sampled, "revenue") == definition_of(exact, "revenue")
