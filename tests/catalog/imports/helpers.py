"""Values per ID, as aavalid reads them and as MetricFlow's own SQL gives them."""

from datetime import date, datetime, time, timedelta
from functools import cache
from types import SimpleNamespace

import duckdb
import pandas as pd

from aavalid.sources.warehouse.extract import extract

AS_OF = date(2024, 3, 1)


def read(catalog, name, as_of=AS_OF):
    """The metric's data, and a frame of it by ID."""
    assert name not in catalog.unsupported, catalog.unsupported[name]
    metric = catalog.metrics[name]
    source = extract(catalog, metric.source, [name], as_of, keep_ids=True)
    data = source.metric_data(metric)
    columns = {"value": data.values} | ({} if data.denominators is None else {"denominator": data.denominators})
    return data, pd.DataFrame(columns, index=source.metric_ids(metric).to_pylist()).sort_index()


def values(catalog, name, column="value"):
    return read(catalog, name)[1][column].to_dict()


def total(catalog, name, as_of=AS_OF):
    """The metric over all IDs, as a dashboard would show it."""
    data, _ = read(catalog, name, as_of)
    if quantile := catalog.metrics[name].quantile:
        return pd.Series(data.events.values).quantile(quantile)
    return data.values.sum() / (1 if data.denominators is None else data.denominators.sum())


@cache
def _engine(manifest_json):
    from metricflow.engine.metricflow_engine import MetricFlowEngine
    from metricflow.protocols.sql_client import SqlEngine
    from metricflow.sql.render.duckdb_renderer import DuckDbSqlPlanRenderer
    from metricflow_semantics.model.dbt_manifest_parser import parse_manifest_from_dbt_generated_manifest
    from metricflow_semantics.model.semantic_manifest_lookup import SemanticManifestLookup

    client = SimpleNamespace(sql_engine_type=SqlEngine.DUCKDB, sql_plan_renderer=DuckDbSqlPlanRenderer())
    return MetricFlowEngine(SemanticManifestLookup(parse_manifest_from_dbt_generated_manifest(manifest_json)), client)


def metricflow(manifest_json, database, name, as_of, days, entity="customer", group_by=()):
    """What `mf query` gives for the rows that have the entity, by `group_by` or as one number."""
    from metricflow.engine.metricflow_engine import MetricFlowQueryRequest

    end = datetime.combine(as_of, time()) - timedelta(days=1)  # MetricFlow's end is inclusive
    request = MetricFlowQueryRequest.create(
        metric_names=[name],
        group_by_names=list(group_by),
        where_constraints=[f"{{{{ Entity('{entity}') }}}} IS NOT NULL"],
        time_constraint_start=end - timedelta(days=days - 1),
        time_constraint_end=end,
    )
    with duckdb.connect(database, read_only=True) as connection:
        rows = connection.sql(_engine(manifest_json).explain(request).sql_statement.sql).fetchall()
    return dict(rows) if group_by else rows[0][0]
