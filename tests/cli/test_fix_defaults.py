import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.commands.catalog_edits import draft_defaults, save_edit
from tests.catalog.imports.test_growthbook import definitions, metric

TOP = """\
warehouse: duckdb:///shop.duckdb
defaults:
  looks: daily  # every morning
  simulations: 2000
"""
OWN = """\
  source: orders
  aggregate: sum
sources:
  orders:
    query: SELECT * FROM orders WHERE happened >= :start AND happened < :end
    id: user_id
    grain: event
    event_time: happened
    window_days: 7
metrics:
  a: {column: amount}
  b: {column: items}
  c: {column: amount, seed: 1, inference: fixed}
  whale: {column: whale}
  once: {column: items, looks: null}
"""
FIX = "fix --defaults --as-of 2024-01-15 --windows 1"
SEQUENTIAL = {"inference": "sequential"}


@pytest.fixture
def shop(aavalid):
    rng, size = np.random.default_rng(0), 3_000
    orders = pd.DataFrame({"user_id": range(size), "amount": rng.gamma(9, 10, size), "items": rng.poisson(9, size)})
    orders["happened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(orders.user_id % 14, "D")
    orders["whale"] = orders.amount.where(orders.user_id != 8, 1e7)
    with duckdb.connect("shop.duckdb") as warehouse:
        warehouse.from_df(orders).create("orders")
    Path("aavalid.yaml").write_text(TOP + OWN)
    return Path("aavalid.yaml")


def rules(path):
    return {name: metric.inference for name, metric in load_catalog(path).metrics.items()}


def test_one_command_fixes_every_metric_that_peeks_and_no_other(aavalid, shop):
    outcome = aavalid(FIX)
    assert outcome.exit_code == 0, outcome.output
    assert [line.split()[1::3] for line in outcome.stdout.splitlines() if line.startswith("2024-")] == [
        ["0", "3"],
        ["0", "4"],
    ]
    assert "each for a reason of its own: whale." in outcome.stdout
    found = rules(shop)
    assert (found.pop("once"), len(set(found.values()))) == ("fixed", 1)
    assert f"# every morning\n  simulations: 2000\n  source: orders\n  aggregate: sum\n  inference: {found['a']}\n" in (
        shop.read_text()
    )
    assert "  a: {column: amount}\n" in shop.read_text()
    again = aavalid(FIX)
    assert (again.exit_code, "have no fault" in again.stdout) == (0, True)


def test_a_shared_change_that_fixes_nothing_is_not_written(aavalid, shop):
    shop.write_text(text := TOP + OWN.partition("  b:")[0])
    outcome = aavalid(f"{FIX} --set alpha=0.04 --windows 0")
    assert (outcome.exit_code, shop.read_text()) == (1, text)


def test_a_few_metrics_get_the_keys_in_their_own_entries(shop):
    save_edit(draft_defaults(load_catalog(shop), ["a", "b"], SEQUENTIAL))
    expected = OWN.replace("amount}", "amount, inference: sequential}").replace(
        "items}", "items, inference: sequential}"
    )
    assert shop.read_text() == TOP + expected


def test_an_included_files_own_defaults_do_not_undo_it(shop):
    Path("team.yaml").write_text("defaults: {inference: bayesian}\nmetrics:\n  theirs: {column: amount}\n")
    shop.write_text(f"{TOP}{OWN}include: team.yaml\n")
    names = ["a", "b", "c", "whale", "theirs"]
    save_edit(draft_defaults(load_catalog(shop), names, SEQUENTIAL))
    assert rules(shop) == dict.fromkeys(names, "sequential") | {"once": "fixed"}


def test_imported_metrics_are_fixed_too(aavalid, shop):
    imported = definitions({"revenue": metric("mean"), "again": metric("mean")})
    imported["factTables"][0]["data"]["sql"] = "SELECT user_id, amount, happened AS timestamp FROM orders"
    Path("growthbook.json").write_text(json.dumps(imported))
    shop.write_text(TOP + "growthbook: {file: growthbook.json, id: user_id, window_days: 7}\n")
    outcome = aavalid(f"{FIX} --set inference=sequential --windows 0")
    assert "Make the same change on GrowthBook" in outcome.stdout, outcome.output
    assert rules(shop) == {"revenue": "sequential", "again": "sequential"}
    assert "metrics:" not in shop.read_text()
