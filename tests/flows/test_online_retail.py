"""The example on real data, through the whole flow."""

import json
import shutil
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from aavalid.catalog.loading import load_catalog
from tests.catalog.imports.helpers import total
from tests.flows.processes import finish
from tests.postgres import postgres_server, postgres_url  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples" / "online_retail"
_ON_DUCKDB = []


@pytest.fixture
def backfill(aavalid, public_data, tmp_path):
    def monthly(folder_name, *url):
        folder = shutil.copytree(EXAMPLE, tmp_path / folder_name, ignore=shutil.ignore_patterns("*.duckdb*", "site"))
        finish([sys.executable, folder / "load.py", public_data / "online_retail.parquet", *url], check=True)
        catalog = folder / "aavalid.yaml"
        if url:
            catalog.write_text(catalog.read_text().replace("duckdb:///warehouse.duckdb", json.dumps(*url)))
        span = ["--from", "2011-01-01", "--to", "2012-01-01", "--every", "month"]
        revenues = ["--metric", "gross_revenue", "--metric", "net_revenue"]
        return aavalid("backfill", "--catalog", catalog, *span, *revenues, "--json")

    return monthly


@pytest.fixture
def on_duckdb(backfill):
    """Run once for both tests. `aavalid` lasts for one test, so this can't be a fixture of the module."""
    if not _ON_DUCKDB:
        _ON_DUCKDB.append(backfill("duckdb"))
    return _ON_DUCKDB[0]


def test_gross_revenue_regresses_twice_and_net_revenue_never_does(on_duckdb):
    ran = on_duckdb
    assert (ran.code, len(ran.results)) == (1, 2 * 13)
    regressions = [(result["metric"], result["as_of"]) for result in ran.results if result["change"] == "regressed"]
    assert regressions == [("gross_revenue", "2011-02-01"), ("gross_revenue", "2012-01-01")]


def test_postgresql_gives_the_results_of_duckdb(backfill, on_duckdb, postgres_url):  # noqa: F811
    on_postgres = backfill("postgres", postgres_url)
    assert on_postgres.code == 1
    assert on_postgres.results == on_duckdb.results


def test_growthbooks_definitions_go_to_a_report_with_the_totals_of_pandas(aavalid, public_data, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("*.duckdb*", "site"))
    finish([sys.executable, folder / "load.py", public_data / "online_retail.parquet"], check=True)
    path, as_of = folder / "growthbook/aavalid.yaml", date(2011, 12, 1)
    ran = aavalid("run", "--catalog", path, "--as-of", as_of, "--json")
    assert (len(ran.results), "error" in ran.by_metric("verdict").values()) == (6, False)
    assert {result["analysis"]["inference"] for result in ran.results} == {"bayesian"}
    assert "active_share" in (folder / "growthbook/site/index.html").read_text()

    lines = pd.read_parquet(public_data / "online_retail.parquet").dropna(subset="customer_id")
    lines = lines[lines.invoiced_at.between("2011-11-01", "2011-12-01", "left")]
    sold = lines[lines.quantity > 0]
    amounts = sold.quantity * sold.unit_price
    expected = {
        "revenue": amounts.sum(),
        "order_value": amounts.sum() / sold.invoice.nunique(),
        "refunded": lines[lines.quantity < 0].customer_id.nunique(),
        "line_p90": amounts[amounts != 0].quantile(0.9),
    }
    catalog = load_catalog(path)
    assert {name: total(catalog, name, as_of) for name in expected} == pytest.approx(expected, rel=1e-9)
