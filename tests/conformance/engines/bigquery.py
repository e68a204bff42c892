"""BigQuery's SQL on its reference engine, ZetaSQL, behind stand-ins for its REST and Storage APIs."""

import json
import re
import threading
import time
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlsplit

import google.auth
import pytest
from google.api_core.exceptions import PermissionDenied
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, bigquery_storage
from google.oauth2 import service_account
from zetasql import types
from zetasql.api import CatalogBuilder
from zetasql.api.prepared_query import PreparedQuery

from tests.conformance.engines.base import TYPES, Engine, http_server

_REST_TYPES = {"INT64": "INTEGER", "DOUBLE": "FLOAT", "BOOL": "BOOLEAN"}
_LISTING = "`shop`.INFORMATION_SCHEMA.TABLES"
_SLOW = "never_ends"


class BigQuery(Engine):
    types = TYPES | {
        **dict.fromkeys(["small", "integer"], "INT64"),
        **dict.fromkeys(["single", "double"], "FLOAT64"),
        **{"decimal": "NUMERIC", "boolean": "BOOL", "text": "STRING", "time": "DATETIME", "zoned": "TIMESTAMP"},
    }
    slow_query = f"SELECT 1 AS id, 1 AS x, 1 AS {_SLOW}"  # ZetaSQL can't be stopped, so this job only waits

    def __init__(self):
        super().__init__("bigquery://project/shop")
        language = types.LanguageOptions.maximum_features()
        language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        self._catalog = CatalogBuilder("shop").with_builtin_functions(functions).build()
        self._options = types.AnalyzerOptions(language_options=language, default_timezone="UTC")
        self._tables, self._results, self._lock = {}, {}, threading.Lock()
        self.jobs, self.may_read_sessions, self.read_sessions = {}, True, 0

    def create(self, name, declared, values):
        self._tables[name] = f"{name} AS (SELECT * FROM UNNEST(ARRAY<STRUCT<{declared}>>[{values}]))"

    def is_busy(self):
        return any(job["status"]["state"] == "RUNNING" for job in self.jobs.values())

    def answer(self, request, body):
        kind, name, *rest = [*urlsplit(request.path).path.split("/")[5:], None]
        if (kind, name) == ("jobs", None):
            return 200, self._start(json.loads(body))
        if kind == "datasets":
            return 200, self._results[rest[1]]
        job = self.jobs[name]
        if rest[0] == "cancel":
            job["status"] = _failure("stopped", "Job execution was cancelled")
            return 200, {"job": job}
        if kind == "jobs":
            return 200, job
        if job["status"]["state"] == "RUNNING":
            time.sleep(0.1)
            return 200, {"jobReference": job["jobReference"], "jobComplete": False}
        result = {"jobReference": job["jobReference"], "jobComplete": True} | self._results.get(name, {})
        if "fields=" not in request.path:  # as with a large result, rows come only when a page is asked for
            result.pop("rows", None)
        return 200, result

    def storage_client(self, key=None):
        """Each session has one stream of one page."""
        self.storage_key = key

        def create_read_session(read_session, **_):
            if not self.may_read_sessions:
                raise PermissionDenied("the user does not have 'bigquery.readsessions.create' permission")
            self.read_sessions += 1
            name = read_session.table.rpartition("/")[2]
            return SimpleNamespace(name=name, streams=[SimpleNamespace(name=name)])

        def read_rows(name, **_):
            client = bigquery.Client("project", AnonymousCredentials())
            fields = list(map(bigquery.SchemaField.from_api_repr, self._results[name]["schema"]["fields"]))
            rows = client.list_rows(f"project.results.{name}", fields)
            pages = [SimpleNamespace(to_arrow=lambda b=batch: b) for batch in rows.to_arrow_iterable()]
            return SimpleNamespace(rows=lambda *_: SimpleNamespace(pages=pages))

        return nullcontext(SimpleNamespace(create_read_session=create_read_session, read_rows=read_rows))

    def _start(self, job):
        name, query = job["jobReference"]["jobId"], job["configuration"]["query"]
        query["destinationTable"] = {"projectId": "project", "datasetId": "results", "tableId": name}
        self.jobs[name], job["status"] = job, {"state": "DONE"}
        if _SLOW in query["query"] and not query["query"].endswith("LIMIT 0"):
            job["status"] = {"state": "RUNNING"}
            return job
        try:
            with self._lock:
                self._results[name] = self._run(query["query"])
        except Exception as error:
            print(f"ZetaSQL: {error}")  # aavalid withholds these words
            job["status"] = _failure("invalidQuery", str(error))
        return job

    def _run(self, sql):
        listing = f"(SELECT 'shop' AS table_schema, table_name FROM UNNEST({list(self._tables)}) AS table_name)"
        sql = sql.replace(_LISTING, listing).replace("`shop`.", "")
        tables = [table for name, table in self._tables.items() if re.search(rf"FROM `?{name}\b", sql)]
        steps = f"WITH {', '.join(tables)} " if tables else ""
        with self._prepared(f"{steps}({sql})") as query:
            kinds = {c.name: types.TypeKind(c.type.type_kind).name.removeprefix("TYPE_") for c in query.columns}
        # The REST API sends every cell as text, and a timestamp as microseconds.
        forms = {"TIMESTAMP": "UNIX_MICROS(`{}`)", "DATETIME": "FORMAT_DATETIME('%FT%H:%M:%E6S', `{}`)"}
        cells = ", ".join(f"CAST({forms.get(kind, '`{}`').format(name)} AS STRING)" for name, kind in kinds.items())
        rows = []
        if not sql.endswith("LIMIT 0"):
            with self._prepared(f"{steps}SELECT {cells} FROM ({sql})") as query:
                data = query.execute().content.table_data
                rows = data.row if data else []
        return {
            "schema": {"fields": [{"name": name, "type": _REST_TYPES.get(kind, kind)} for name, kind in kinds.items()]},
            "rows": [{"f": [{"v": _text(cell.to_proto())} for cell in row.cell]} for row in rows],
            "totalRows": str(len(rows)),
        }

    def _prepared(self, sql):
        return (
            PreparedQuery.builder()
            .set_sql(sql)
            .set_analyzer_options(self._options)
            .set_catalog(self._catalog)
            .prepare()
        )


def _text(cell):
    return cell.string_value if cell.HasField("string_value") else None


def _failure(reason, message):
    error = {"reason": reason, "message": message}
    return {"state": "DONE", "errorResult": error, "errors": [error]}


@contextmanager
def start(_):
    engine = BigQuery()
    anonymous = AnonymousCredentials()
    anonymous.project_id, anonymous.with_scopes = "project", lambda _: anonymous
    with http_server(engine.answer) as port, pytest.MonkeyPatch.context() as patch:
        create, loopback = bigquery.Client.__init__, {"client_options": {"api_endpoint": f"http://127.0.0.1:{port}"}}
        patch.setattr(bigquery.Client, "__init__", lambda *given, **keys: create(*given, **keys | loopback))
        patch.setattr(google.auth, "default", lambda **_: (AnonymousCredentials(), "project"))
        patch.setattr(service_account.Credentials, "from_service_account_info", lambda _: anonymous)
        patch.setattr(service_account.Credentials, "from_service_account_file", lambda _: anonymous)
        reader = Mock(side_effect=engine.storage_client, from_service_account_info=engine.storage_client)
        patch.setattr(bigquery_storage, "BigQueryReadClient", reader)
        yield engine
