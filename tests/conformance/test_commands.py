import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.commands.init.first_catalog import from_tables
from aavalid.commands.init.scaffold import CATALOG_NAME, catalog_text, write_files
from aavalid.commands.init.table_facts import Warehouse
from aavalid.commands.lint import lint_faults, sql_script
from aavalid.errors import DataError
from aavalid.model.source import Source
from aavalid.sources.warehouse.connectors import Connector
from aavalid.sources.warehouse.extract import extract
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.urls import parse_url
from tests.flows.processes import eventually
from tests.sources.warehouse.helpers import AS_OF


def first_project(warehouse, folder):
    """What `init` proposes, once `lint` has passed it: each metric's values, by its table, column and aggregate."""
    draft = from_tables(Warehouse(parse_url(warehouse.url), {}), [], None, AS_OF)
    text = catalog_text(warehouse.url, None, draft.sections).replace("defaults:", "defaults:\n  nulls: zero")
    write_files({folder / name: each for name, each in (draft.files | {CATALOG_NAME: text}).items()}, {})
    catalog, found = load_catalog(folder / CATALOG_NAME), {}
    assert list(lint_faults(catalog, AS_OF)) == []
    for table in ("events", "users"):
        (source,) = [name for name in catalog.sources if name.endswith(table)]
        metrics = {name: metric for name, metric in catalog.metrics.items() if metric.source == source}
        data = extract(catalog, source, metrics, AS_OF)
        for metric in metrics.values():
            key = table, (metric.column or "").lower(), metric.aggregate
            found[key] = sorted(data.metric_data(metric).values)
    return found


def test_init_proposes_duckdbs_metrics_and_they_pass_lint_and_run(engine, duck, tmp_path):
    found, expected = first_project(engine, tmp_path / "engine"), first_project(duck, tmp_path / "duck")
    assert {("events", "x", "sum"), ("users", "price", None)} < expected.keys()
    assert found == {key: pytest.approx(values, rel=1e-12) for key, values in expected.items()}


def test_lint_gives_the_warehouses_words_and_the_statement(engine):
    (fault,) = lint_faults(engine.catalog("SELECT id, revenu AS x FROM users"), AS_OF)
    assert "the warehouse answered" in str(fault)
    assert "revenu" in str(fault).lower()
    (script,) = sql_script(engine.catalog("SELECT id, tiny AS x FROM users -- 100% :sure"), AS_OF)
    assert "tiny AS x FROM users -- 100% :sure" in script


def test_a_query_that_passes_its_time_limit_is_cancelled_in_the_warehouse(engine, monkeypatch):
    if engine.slow_query is None:
        pytest.skip("this engine can't be asked to cancel")
    ended, batches = threading.Event(), Connector.batches

    def watched(connector, sql):
        connector.limit_seconds = 600  # or the warehouse's own limit would pass for a cancel
        try:
            yield from batches(connector, sql)
        finally:
            ended.set()

    monkeypatch.setattr(Connector, "batches", watched)
    limits = Source(query="", id="", timeout_seconds=4)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read, parse_url(engine.url), limits, engine.slow_query)
        assert engine.kind == "sqlite" or eventually(engine.is_busy, 30)
        with pytest.raises(DataError, match="time limit of 4 s"):
            reading.result()
    assert ended.wait(30)
    eventually(lambda: not engine.is_busy(), 30)
