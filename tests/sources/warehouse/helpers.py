import sqlite3
import traceback
from contextlib import closing
from datetime import date

import duckdb
import psycopg
import pytest

from aavalid.errors import DataError
from aavalid.model.catalog import Catalog
from aavalid.model.source import Population
from aavalid.sources.query.timeline import Span
from aavalid.sources.warehouse.extract import ExperimentSource, extract

AS_OF = date(2024, 3, 1)


class Warehouse:
    def __init__(self, url):
        self.url = url
        self.kind, _, self.path = url.partition(":///")

    def connect(self):
        if self.kind == "duckdb":
            return duckdb.connect(self.path)
        if self.kind == "sqlite":
            return sqlite3.connect(self.path, isolation_level=None)
        return psycopg.connect(self.url, autocommit=True)

    def execute(self, *statements):
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def table(self, name, columns, rows):
        values = ", ".join("(" + ", ".join("NULL" if v is None else repr(v) for v in row) + ")" for row in rows)
        self.execute(
            f"DROP TABLE IF EXISTS {name}", f"CREATE TABLE {name} ({columns})", f"INSERT INTO {name} VALUES {values}"
        )

    def catalog(self, query, metrics=None, **source):
        return Catalog(
            path="aavalid.yaml",
            warehouse=self.url,
            sources={"s": {"query": query, "id": "id"} | source},
            metrics={name: {"source": "s"} | keys for name, keys in (metrics or {"x": {"column": "x"}}).items()},
        )

    def read(self, query, metrics=None, **source):
        return Reading(self.catalog(query, metrics, **source))

    def experiments(self, query, metrics, exposures, spans, **source):
        catalog = self.catalog(query, metrics, **source)
        found = ExperimentSource(
            catalog,
            "s",
            list(catalog.metrics.values()),
            Population(query=exposures),
            [Span(name, *days) for name, days in spans.items()],
        ).units()
        return {name: Reading(catalog, data) for name, data in found.items()}

    def fault(self, query, metrics=None, **source):
        """The whole source's error, with all that a logged traceback would show of what caused it."""
        catalog = self.catalog(query, metrics, **source)
        with pytest.raises(DataError) as caught:
            extract(catalog, "s", catalog.metrics, AS_OF)
        error, texts = caught.value, []
        while error:
            texts += traceback.format_exception_only(error)
            error = error.__cause__ or error.__context__
        return "".join(texts)


class Reading:
    def __init__(self, catalog, source=None):
        self.catalog, self.metrics = catalog, catalog.metrics
        self.source = source or extract(catalog, "s", catalog.metrics, AS_OF, keep_ids=True)

    def data(self, name="x"):
        return self.source.narrowed(self.metrics[name]).metric_data(self.metrics[name])

    def by_id(self, name="x", field="values"):
        ids = self.source.metric_ids(self.metrics[name]).to_pylist()
        return dict(zip(ids, getattr(self.data(name), field).tolist(), strict=True))

    def levels(self, name, segment):
        ids, factor = self.source.metric_ids(self.metrics[name]).to_pylist(), self.data(name).segments[segment]
        return dict(zip(ids, (factor.levels[code] for code in factor.codes), strict=True))

    def fault(self, name="x"):
        with pytest.raises(DataError) as caught:
            self.data(name)
        return str(caught.value)
