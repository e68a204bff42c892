"""examples/dbt, built by dbt itself. `make dbt` gives the command that runs it."""

import os
import shlex
import shutil
from datetime import date
from pathlib import Path

import pytest

from aavalid.catalog.loading import load_catalog
from tests.catalog.imports.helpers import metricflow, total
from tests.flows.processes import finish

pytestmark = pytest.mark.dbt
EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"
AS_OF = date(2026, 4, 4)  # after the last order, since MetricFlow's conversions don't stop at the window's end


def dbt(folder, command):
    finish([*shlex.split(os.environ["AAVALID_TEST_DBT"]), command], cwd=folder, check=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt") / "bookshop"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("*.duckdb*", "site", "target"))
    dbt(folder, "build")
    return folder


def test_every_total_equals_metricflows(project):
    catalog, manifest = load_catalog(project / "aavalid.yaml"), (project / "target/semantic_manifest.json").read_text()
    assert (len(catalog.metrics), set(catalog.unsupported)) == (15, {"largest_order", "revenue_growth"})
    for name in catalog.metrics:
        # A cumulative metric is taken on the last day, and a title counts once for each customer who ordered it.
        group_by = {"weekly_orders": ["metric_time__day"], "titles": ["customer"]}.get(name, [])
        expected = metricflow(manifest, project / "bookshop.duckdb", name, AS_OF, 28, group_by=group_by)
        if group_by:
            expected = sum(expected.values()) if name == "titles" else expected[max(expected)]
        assert total(catalog, name, AS_OF) == pytest.approx(float(expected), rel=1e-12), name


def test_a_short_catalog_goes_from_dbt_parse_to_a_report_and_follows_an_edit(project, aavalid):
    catalog = project / "aavalid.yaml"
    assert len(catalog.read_text().splitlines()) < 10
    first = aavalid("run", "--catalog", catalog, "--as-of", "2026-03-31", "--json")
    verdicts = first.by_metric("verdict")
    assert (first.code, len(verdicts), verdicts["revenue"], verdicts["orders"]) == (1, 15, "invalid", "valid")
    assert "error" not in verdicts.values()
    index = (project / "site/index.html").read_text()
    assert "largest_order is the max of all rows" in index
    assert "finance" in index

    metrics = project / "models/metrics.yml"
    metrics.write_text(metrics.read_text().replace("= 'EU'", "<> 'UK'"))
    dbt(project, "parse")
    second = aavalid("run", "--catalog", catalog, "--as-of", "2026-04-01", "--json")
    assert [result["metric"] for result in second.results if result["redefined"]] == ["eu_revenue"]
