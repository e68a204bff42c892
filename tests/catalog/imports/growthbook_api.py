"""A stand-in for GrowthBook's REST API, on loopback. Its replies have every key that the API's spec requires."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "secret_readonly_s3cret"
DATES = {"dateCreated": "2024-01-01T00:00:00.000Z", "dateUpdated": "2024-01-02T00:00:00.000Z"}
LABELS = {"description": "", "owner": "", "projects": [], "tags": [], "managedBy": "", **DATES}
THRESHOLDS = {
    **{"riskThresholdSuccess": 0.0025, "riskThresholdDanger": 0.0125, "targetMDE": 0.1},
    **{"minPercentChange": 0.005, "maxPercentChange": 0.5, "minSampleSize": 150},
}
EXPOSURES_SQL = """SELECT user_id, entry_time AS timestamp, 'new_cart' AS experiment_id, user_id % 2 AS variation_id,
  region FROM entries WHERE 'new_cart' LIKE '{{experimentId}}'"""
LISTS = {
    "fact-tables": "factTables",
    "fact-metrics": "factMetrics",
    "metrics": "metrics",
    "data-sources": "dataSources",
    "experiments": "experiments",
}


def settings(**keys):
    return {
        **{"statsEngine": "bayesian", "confidenceLevel": 0.95, "pValueThreshold": 0.05},
        **{"regressionAdjustmentEnabled": False, "regressionAdjustmentDays": 14, "attributionModel": "firstExposure"},
        **{"sequentialTestingEnabled": False, "sequentialTestingTuningParameter": 5000, "metricDefaults": {}},
        **dict.fromkeys(("pastExperimentsMinLength", "metricAnalysisDays", "multipleExposureMinPercent"), 1),
        **dict.fromkeys(("targetMDE", "delayHours", "windowHours", "winRisk", "loseRisk"), 1),
        **dict.fromkeys(("banditScheduleValue", "banditBurnInValue", "experimentMinLengthDays"), 1),
        **dict.fromkeys(("windowType", "secureAttributeSalt", "featureKeyExample", "featureRegexValidator"), ""),
        **{"banditScheduleUnit": "days", "banditBurnInUnit": "days", "northStar": None, "updateSchedule": None},
        **{"defaultRole": {}, "killswitchConfirmation": False, "requireReviews": []},
        "approvalFlows": {"savedGroups": []},
    } | keys


def data_source(**keys):
    exposures = {"id": "by_user", "name": "Users", "description": "", "identifierType": "user_id"}
    exposures |= {"sql": EXPOSURES_SQL, "includesNameColumns": False, "dimensionColumns": ["region"]}
    return {
        **{"id": "ds_shop", "type": "postgres", "name": "Shop", "description": "", "projectIds": [], **DATES},
        **{"eventTracker": "custom", "identifierTypes": [{"id": "user_id", "description": ""}]},
        **{"assignmentQueries": [exposures], "identifierJoinQueries": []},
    } | keys


def fact_table(id, sql, types=(), **keys):
    columns = [{"column": name, "datatype": kind, "deleted": False, **DATES} for name, kind in dict(types).items()]
    own = {"id": id, "name": id, "datasource": "ds_shop", "userIdTypes": ["user_id"], "sql": sql, "columnsError": None}
    return LABELS | own | keys | {"columns": columns + keys.get("columns", [])}


def saved_filter(id, value):
    return {"id": id, "name": id, "description": "", "value": value, "managedBy": "", **DATES}


def fact_metric(id, column="amount", table="ftb_orders", where=(), **keys):
    return {
        **{"id": f"fact__{id}", "name": id, "datasource": "ds_shop", "metricType": "mean", **LABELS, **THRESHOLDS},
        "numerator": {"factTableId": table, "column": column, "filters": [], "rowFilters": list(where)},
        **{"cappingSettings": {"type": "none", "value": 0}, "windowSettings": {"type": "none"}, "inverse": False},
        "priorSettings": {"override": False, "proper": False, "mean": 0, "stddev": 0.3},
        "regressionAdjustmentSettings": {"override": False},
    } | keys


def legacy_metric(id, sql, aggregation="SUM(value)", denominator="", **keys):
    window = {"type": "conversion", "windowValue": 72, "windowUnit": "hours", "delayValue": 0, "delayUnit": "hours"}
    query = {"conversionSQL": sql, "userAggregationSQL": aggregation, "denominatorMetricId": denominator}
    return {
        **{"id": f"met_{id}", "name": id, "datasourceId": "ds_shop", "type": "revenue", "archived": False, **LABELS},
        "behavior": {"goal": "increase", "windowSettings": window, "cappingSettings": {"type": "none"}, **THRESHOLDS},
        "sql": {"identifierTypes": ["user_id"], **query},
    } | keys


def phase(started, ended="", weights=(0.5, 0.5)):
    split = [{"variationId": f"var_{place}", "weight": weight} for place, weight in enumerate(weights)]
    own = {"name": "Main", "reasonForStopping": "", "seed": "s", "coverage": 1, "targetingCondition": ""}
    return own | {"dateStarted": started, "dateEnded": ended, "trafficSplit": split}


def experiment(key, goals, analysis=(), **keys):
    variations = [
        {"variationId": f"var_{place}", "key": str(place), "name": name, "description": "", "screenshots": []}
        for place, name in enumerate(["Control", "New"])
    ]
    own_settings = {
        **{"datasourceId": "ds_shop", "assignmentQueryId": "by_user", "experimentId": key, "statsEngine": "bayesian"},
        **{"segmentId": "", "queryFilter": "", "inProgressConversions": "include", "attributionModel": "firstExposure"},
        **{"goals": [{"metricId": id, "overrides": {}} for id in goals], "secondaryMetrics": [], "guardrails": []},
    }
    return {
        **{"id": f"exp_{key}", "trackingKey": key, "name": key, "type": "standard", "status": "running", **DATES},
        **{"project": "", "hypothesis": "", "description": "", "tags": [], "owner": "", "archived": False},
        **{"autoRefresh": True, "hashAttribute": "id", "hashVersion": 2, "variations": variations},
        **{"phases": [phase("2024-02-01T09:00:00.000Z")], "settings": own_settings | dict(analysis)},
    } | keys


class GrowthBook:
    """`interfere` may change the organisation before a request, or return the status, headers and body to answer."""

    def __init__(self):
        self.url, self.requests, self.interfere = "", [], lambda path, query: None
        self.settings, self.filters, self.groups = settings(), {}, []
        self.lists = {key: [] for key in LISTS.values()} | {"dataSources": [data_source()]}

    def reply(self, path, query=()):
        if path in ("settings", "metric-groups"):
            return {"settings": self.settings} if path == "settings" else {"metricGroups": self.groups}
        key = LISTS.get(path, "factTableFilters")
        entries = self.lists[key] if path in LISTS else self.filters.get(path.split("/")[1], [])
        limit, offset = (int(dict(query).get(name, usual)) for name, usual in (("limit", 10), ("offset", 0)))
        assert 1 <= limit <= 100
        page, has_more = entries[offset : offset + limit], offset + limit < len(entries)
        paging = {"limit": limit, "offset": offset, "count": len(page), "total": len(entries), "hasMore": has_more}
        return {key: page, **paging, "nextOffset": offset + limit if has_more else None}

    def answer(self, target, authorization):
        address = urlsplit(target)
        path, query = address.path.removeprefix("/api/v1/"), dict(parse_qsl(address.query))
        self.requests.append(path)
        if authorization != f"Bearer {TOKEN}":
            return 401, {}, {"message": f"Invalid API key: {authorization}"}
        if path.startswith("/"):
            return 404, {}, {"message": "Unknown API endpoint"}
        return self.interfere(path, query) or (200, {}, self.reply(path, query))


@contextmanager
def serving():
    growthbook = GrowthBook()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = growthbook.answer(self.path, self.headers["Authorization"])
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        growthbook.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield growthbook
        finally:
            server.shutdown()
